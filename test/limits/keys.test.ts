import connect from 'connect';
import { clientAddress, quotagate } from 'quotagate';
import {
  catchWarnings,
  clockAt,
  expresses,
  frameworks,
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
