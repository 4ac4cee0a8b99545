import connect from 'connect';
import fc from 'fast-check';
import { addressFromHeader, clientAddress, fromAddresses, quotagate } from 'quotagate';
import {
  catchWarnings,
  clockAt,
  expresses,
  frameworks,
  later,
  send,
  serve,
  statuses,
} from '../support/http';

const once = { limit: 1, per: 'minute', now: clockAt().now };

describe.each(frameworks)('keys on %s', (_name, framework) => {
  test.each([undefined, null, '', {}, ['a'], true, NaN])(
    'a key of %p is an error that names the order',
    async (key) => {
      const api = await serve(framework, quotagate({ ...once, key: () => key }));
      for (let i = 0; i < 2; i++) {
        const { body } = await api.get('/').expect(500);
        expect(body).toEqual({
          fault: 'QUOTAGATE_NO_KEY',
          message: expect.stringContaining('after authentication'),
        });
      }
    },
  );

  test.each([
    { key: (req) => req.auth.id },
    { key: async ({ auth: { id } }) => id },
    { shardBy: (req) => req.auth.id },
    { plans: ['free'], plan: (req) => req.auth.plan, limit: { free: 1 } },
  ])('%p, which throws before authentication, names the order too', async (options) => {
    const api = await serve(framework, quotagate({ ...once, ...options }));
    expect((await api.get('/').expect(500)).body.message).toContain('after authentication');
  });

  test("a key's own error goes to next as it is", async () => {
    const key = () => Promise.reject(Object.assign(new Error('Who are you?'), { status: 401 }));
    const api = await serve(framework, quotagate({ ...once, key }));
    await api.get('/').expect(401, { message: 'Who are you?' });
  });

  test('callbacks and stages may give a thenable whose then gives nothing', async () => {
    const thenable = (work) => ({
      then: (resolve, reject) =>
        void setImmediate(() => {
          try {
            resolve(work());
          } catch (error) {
            reject(error);
          }
        }),
    });
    const failure = Object.assign(new Error('down'), { code: 'LOOKUP_FAILED' });
    const keyIn = ({ url }) => {
      if (url === '/?fail') throw failure;
      return url;
    };
    const options: any = {
      ...once,
      anonymous: 'address',
      key: (req) => thenable(() => keyIn(req)),
      stages: [(_req, _res, next) => thenable(next)],
    };
    const api = await serve(framework, quotagate(options));
    const seen = [];
    for (const path of ['/?a', '/?b', '/?a']) seen.push((await api.get(path)).status);
    expect(seen).toEqual([200, 200, 429]);
    expect((await api.get('/?fail').expect(500)).body.fault).toBe('LOOKUP_FAILED');
  });

  test('no two keys share a counter', async () => {
    const long = 'k'.repeat(10_000);
    const keys = [
      0,
      'a',
      'A',
      'a ',
      'a:b',
      '{a}',
      'a\0',
      '__proto__',
      '#',
      '😀',
      `${long}1`,
      `${long}2`,
      `${long}\ud800`,
      `${long}\ud801`,
    ];
    const api = await serve(
      framework,
      quotagate({ ...once, key: (req) => keys[req.url.slice(1)] }),
    );
    expect(await statuses(keys.length, (i) => api.get(`/${i}`))).toEqual(keys.map(() => 200));
    expect(await statuses(keys.length, (i) => api.get(`/${i}`))).toEqual(keys.map(() => 429));
  });

  test('anonymous callers are counted by address, apart from a key that looks like one', async () => {
    const gate = quotagate({
      ...once,
      key: (req) => req.headers['x-key'],
      anonymous: 'address',
      shardBy: (req) => req.headers['x-key'].trim(),
    });
    const api = await serve(framework, gate);
    expect(await statuses(2, () => api.get('/'))).toEqual([200, 429]);
    await api.get('/').set('X-Key', '127.0.0.1').expect(200);
    await gate.reset('default', '::ffff:127.0.0.1');
    await api.get('/').expect(200);
  });

  test("X-Forwarded-For is ignored with 'trust proxy' off, with one warning", async () => {
    const warnings = catchWarnings();
    const api = await serve(framework, quotagate(once));
    expect(await statuses(3, (i) => api.get('/').set('X-Forwarded-For', `203.0.113.${i}`))).toEqual(
      [200, 429, 429],
    );
    expect(warnings).toEqual([expect.stringContaining("'trust proxy' is off")]);
  });
});

describe.each(expresses)('addresses behind a proxy on %s', (_name, express) => {
  async function behindProxy(stage, trust: any = 1) {
    const api = await serve(express, stage);
    api.app.set('trust proxy', trust);
    return (address) => api.get('/').set('X-Forwarded-For', address);
  }

  test.each([
    [
      [
        '203.0.113.7:5001',
        '203.0.113.7:5002',
        '::ffff:203.0.113.7',
        '::FFFF:cb00:7107',
        '[::ffff:203.0.113.7]:9',
        '1.1.1.1, 203.0.113.7',
        '64:ff9b::203.0.113.7',
        '[64:FF9B::cb00:7107]:443',
        '64:ff9b:1::203.0.113.7',
        '::ffff:0:203.0.113.7',
        '2002:cb00:7107:1234::1',
        '2001:0:4136:e378:8000:63bf:34ff:8ef8',
      ],
      '203.0.113.7',
    ],
    [
      [
        '2001:db8:0:1ff::1',
        '2001:DB8:0:100:a::',
        '[2001:db8:0:123::9]:443',
        '2001:db8:0:100::1%eth0',
      ],
      '2001:db8:0:100::/56',
    ],
    [
      [
        'unknown',
        '_hidden',
        '999.1.1.1',
        '1.2.3',
        '[]',
        `${'['.repeat(20_000)}::1${']'.repeat(20_000)}`,
      ],
      '127.0.0.1',
    ],
  ])('%p are all %s', async (spellings, expected) => {
    const from = await behindProxy((req, res) => send(res, 200, clientAddress(req)));
    for (const spelling of spellings) expect((await from(spelling)).body).toBe(expected);
  });

  test('different clients have different counters', async () => {
    const from = await behindProxy(quotagate(once));
    const clients = [
      '::ffff:192.0.2.1',
      '::ffff:192.0.2.2',
      '2001:db8:0:100::1',
      '2001:db8:0:200::1',
    ];
    expect(await statuses(4, (i) => from(clients[i]))).toEqual([200, 200, 200, 200]);
    expect(await statuses(2, (i) => from(['192.0.2.1:80', '2001:db8:0:1aa::2'][i]))).toEqual([
      429, 429,
    ]);
  });

  test.each([
    ['64:ff9b::203.0.113.7', '64:ff9b::198.51.100.9'],
    ['64:ff9b:1:fffe::203.0.113.7', '64:ff9b:1:fffe::198.51.100.9'],
    ['2002:cb00:7107::1', '2002:cb00:7108::1'],
    ['2001:0:4136:e378:8000:63bf:34ff:8ef8', '2001:0:4136:e378:8000:63bf:39cc:9bf6'],
  ])('the IPv4 clients behind %s and %s have a counter each', async (...clients: any[]) => {
    const from = await behindProxy(quotagate(once));
    expect(await statuses(4, (i) => from(clients[i % 2]))).toEqual([200, 200, 429, 429]);
  });

  test('with ipv6Subnet: false, each address counts alone', async () => {
    const from = await behindProxy(quotagate({ ...once, ipv6Subnet: false }));
    const clients = ['2001:db8::1', '2001:db8::2', '[2001:DB8:0::1]:80'];
    expect(await statuses(3, (i) => from(clients[i]))).toEqual([200, 200, 429]);
  });

  test('the address is req.ip under every setting', async () => {
    const api = await serve(express, (req, res) => send(res, 200, [clientAddress(req), req.ip]));
    catchWarnings();
    const trust = fc.constantFrom<any>(
      false,
      true,
      0,
      1,
      2,
      'loopback',
      ['10.0.0.0/8'],
      () => true,
    );
    const hops = fc.option(fc.array(fc.constantFrom('10.0.0.1', '127.0.0.2', '203.0.113.7')));
    const property = fc.asyncProperty(trust, hops, async (setting, forwarded) => {
      api.app.set('trust proxy', setting);
      const { body } = await api
        .get('/')
        .set(forwarded ? { 'X-Forwarded-For': `${forwarded}` } : {});
      expect(body[0]).toBe(body[1]);
    });
    await fc.assert(property, { seed: 3, numRuns: 100 });
  });

  test('an app that overrides req.ip is followed, from whenever it does', async () => {
    const api = await serve(express, (req, res) => {
      if (req.url === '/own') Object.defineProperty(req, 'ip', { value: '192.0.2.1' });
      send(res, 200, clientAddress(req));
    });
    const seen = async (path) => (await api.get(path)).body;
    expect([await seen('/'), await seen('/own')]).toEqual(['127.0.0.1', '192.0.2.1']);
    const shared = Object.getOwnPropertyDescriptor(express.request, 'ip');
    later(() => Object.defineProperty(express.request, 'ip', shared));
    Object.defineProperty(express.request, 'ip', { get: () => '192.0.2.2' });
    expect(await seen('/')).toBe('192.0.2.2');
    Object.defineProperty(api.app.request, 'ip', { get: () => '192.0.2.3' });
    expect(await seen('/')).toBe('192.0.2.3');
  });

  test('fromAddresses exempts whole addresses and ranges, however they are spelt', async () => {
    const ranges = ['10.0.0.0/8', '203.0.113.7', '2001:db8::/126', '::ffff:192.0.2.0/120'];
    const from = await behindProxy(quotagate({ ...once, skip: fromAddresses(ranges) }));
    const isExempt = async (address) => !('x-ratelimit-limit' in (await from(address)).headers);
    const inside = [
      '10.9.8.7:80',
      '::ffff:10.0.0.1',
      '203.0.113.7',
      '[2001:DB8::3]:1',
      '192.0.2.9',
    ];
    const outside = ['11.0.0.1', '203.0.113.8', '2001:db8::4', '2002:a00:1::', '10.0.0.1, 1.1.1.1'];
    expect(await Promise.all(inside.map(isExempt))).toEqual(inside.map(() => true));
    expect(await Promise.all(outside.map(isExempt))).toEqual(outside.map(() => false));
  });

  test.each([
    [false, '203.0.113.7'],
    [true, '127.0.0.1'],
    [1, 'unknown'],
  ])("a proxy's exemption is not its clients', with 'trust proxy': %p", async (trust, claim) => {
    catchWarnings();
    const skip = fromAddresses(['127.0.0.0/8']);
    const from = await behindProxy(quotagate({ ...once, skip }), trust);
    expect(await statuses(2, () => from(claim))).toEqual([200, 429]);
  });

  test("a CDN's header is believed through a load balancer, from the CDN alone", async () => {
    const fromCdn = addressFromHeader('CF-Connecting-IP', ['198.51.100.0/24']);
    const from = await behindProxy([fromCdn, (req, res) => send(res, 200, clientAddress(req))]);
    const via = async (hop) => (await from(hop).set('CF-Connecting-IP', '203.0.113.7')).body;
    expect([await via('198.51.100.1'), await via('192.0.2.1')]).toEqual([
      '203.0.113.7',
      '192.0.2.1',
    ]);
  });

  test('ipv6Subnet changes the grouping, also for reset', async () => {
    const gate = quotagate({ ...once, key: clientAddress, ipv6Subnet: 64 });
    const from = await behindProxy(gate);
    const clients = ['2001:db8:0:1::1', '2001:db8:0:2::1', '2001:db8:0:1::2'];
    expect(await statuses(3, (i) => from(clients[i]))).toEqual([200, 200, 429]);
    await gate.reset('default', '2001:db8:0:1::99');
    await from(clients[0]).expect(200);
  });

  test("'trust proxy': true is warned of once", async () => {
    const warnings = catchWarnings();
    const from = await behindProxy(quotagate(once), true);
    await statuses(2, () => from('203.0.113.7'));
    expect(warnings).toEqual([expect.stringContaining("'trust proxy' is true")]);
  });
});

test('a request whose address is gone is an error, not a shared counter', async () => {
  const errors = [];
  const gate = quotagate(once);
  const api = await serve(connect, (req, res) =>
    req.socket.destroy().on('close', () => gate(req, res, (error) => errors.push(error))),
  );
  await expect(api.get('/')).rejects.toThrow();
  expect(errors).toEqual([expect.objectContaining({ code: 'QUOTAGATE_NO_ADDRESS' })]);
});

test('under Connect, an app that sets req.ip is followed', async () => {
  const setIp = (req, _res, next) => ((req.ip = req.headers['x-forwarded-for']), next());
  const api = await serve(connect, setIp, quotagate(once));
  const from = (i) => api.get('/').set('X-Forwarded-For', `203.0.113.${i % 2}`);
  expect(await statuses(3, from)).toEqual([200, 200, 429]);
});

describe.each(frameworks)('address ranges on %s', (_name, framework) => {
  test('a ceiling can exempt them', async () => {
    const skip = fromAddresses(['127.0.0.1']);
    const api = await serve(
      framework,
      quotagate(once).ceiling({ name: 'all', limit: 1, per: 'day', skip }),
    );
    expect(await statuses(2, () => api.get('/'))).toEqual([200, 200]);
  });

  test("a CDN's header gives the address, grouped by subnet, with no warning", async () => {
    const warnings = catchWarnings();
    const fromCdn = addressFromHeader('CF-Connecting-IP', ['127.0.0.1']);
    const api = await serve(framework, fromCdn, quotagate(once));
    const clients = ['203.0.113.7', '2001:db8::1', '203.0.113.8', '2001:db8::2', '203.0.113.7'];
    const from = (i) =>
      api.get('/').set({ 'CF-Connecting-IP': clients[i], 'X-Forwarded-For': clients[i] });
    expect(await statuses(5, from)).toEqual([200, 200, 200, 429, 429]);
    expect(warnings).toEqual([]);
  });

  test.each([
    ['from elsewhere', '198.51.100.0/24', (i) => `203.0.113.${i}`],
    ['that is no address', '127.0.0.1', (i) => `203.0.113.${i}, 1.1.1.1`],
  ])('a header %s gives no fresh counter', async (_what, range, claim) => {
    const api = await serve(framework, addressFromHeader('X-Real-IP', [range]), quotagate(once));
    expect(await statuses(2, (i) => api.get('/').set('X-Real-IP', claim(i)))).toEqual([200, 429]);
  });

  test.each([
    ['127.0.0.0/8', 200],
    ['::/0', 429],
  ])('a direct IPv4 client, with %s exempt, gets %d', async (range, status) => {
    const api = await serve(framework, quotagate({ ...once, skip: fromAddresses([range]) }));
    expect(await statuses(2, () => api.get('/'))).toEqual([200, status]);
  });
});

test.each(['10.0.0.0/33', '10.0.0', '10.0.0.0/', 'localhost', '::/129', '', 7])(
  'the range %p is an error at set-up',
  (range: any) => {
    expect(() => fromAddresses([range])).toThrow(/must be an address, or a range/);
  },
);
