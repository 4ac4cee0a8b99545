import { createHook } from 'node:async_hooks';
import { memoryStore, quotagate, quotaOf, refund, uncounted } from 'quotagate';
import {
  byKey,
  catchWarnings,
  clockAt,
  frameworks,
  rawRequest,
  send,
  serve,
  statuses,
  until,
} from '../support/http';

const cost = (req) => JSON.parse(req.headers['x-cost']);

describe.each(frameworks)('counting on %s', (_name, framework) => {
  test('a request refused by one limit is charged to none', async () => {
    const limits = { rate: { limit: 2, per: 'minute' }, daily: { limit: 100, per: 'day' } };
    const api = await serve(framework, quotagate({ limits, now: clockAt().now }));
    expect(await statuses(10, () => api.get('/'))).toEqual([200, 200, ...Array(8).fill(429)]);
    await api.get('/').expect('X-Quota-Used', '2');
  });

  test('a refused cost leaves room for a smaller one', async () => {
    const api = await serve(
      framework,
      quotagate({ limit: 10, per: 'day', cost, now: clockAt().now }),
    );
    await api.get('/').set('X-Cost', '8').expect(200);
    await api.get('/').set('X-Cost', '5').expect(429);
    await api.get('/').set('X-Cost', '1').expect(200).expect('X-Quota-Used', '9');
  });

  test.each([NaN, -1, 1.5, '2', Infinity, undefined, null])(
    'a cost of %p is an error, and charges nothing',
    async (bad) => {
      const gate = quotagate({
        limit: 1,
        per: 'day',
        now: clockAt().now,
        cost: (req) => (req.url === '/bad' ? bad : 1),
      });
      const api = await serve(framework, gate);
      expect((await api.get('/bad').expect(500)).body.fault).toBe('QUOTAGATE_BAD_COST');
      expect(await statuses(2, () => api.get('/'))).toEqual([200, 429]);
    },
  );

  test('a cost map leaves the other limits at 1, and 0 passes a spent limit', async () => {
    const limits = { rate: { limit: 9, per: 'minute' }, daily: { limit: 5, per: 'day' } };
    const api = await serve(
      framework,
      quotagate({ limits, cost: { daily: cost }, now: clockAt().now }),
    );
    await api.get('/').set('X-Cost', '5').expect('X-RateLimit-Remaining', '8');
    await api.get('/').set('X-Cost', '0').expect(200).expect('X-Quota-Used', '5');
  });

  test('a cost over the whole limit is a 403 with no Retry-After', async () => {
    const api = await serve(
      framework,
      quotagate({ limit: 10, per: 'day', code: 'own', cost, now: clockAt().now }),
    );
    const { body, headers } = await api
      .get('/')
      .set('X-Cost', '11')
      .expect(403)
      .expect('X-Quota-Used', '0');
    expect(body).toMatchObject({ error: 'cost_exceeds_limit', limit: 10, cost: 11 });
    expect(headers['retry-after']).toBeUndefined();
  });

  test('clients that hang up stay charged', async () => {
    let arrived = 0;
    let running = 0;
    const gate = quotagate({ limit: 5, per: 'minute', now: clockAt().now });
    const api = await serve(
      framework,
      (_req, _res, next) => (arrived++, next()),
      gate,
      () => running++,
    );
    for (let i = 1; i <= 20; i++) {
      const { socket } = await rawRequest(api, 'GET /');
      await until(() => arrived === i);
      socket.destroy();
    }
    expect(running).toBe(5);
  });

  test("a handler's error counts, and carries the headers", async () => {
    const gate = quotagate({ limit: 2, per: 'minute', now: clockAt().now });
    const api = await serve(framework, gate, (_req, _res, next) => next(new Error('broken')));
    await api.get('/').expect(500).expect('X-RateLimit-Remaining', '1');
  });

  test('OPTIONS counts, and a gate met twice charges once', async () => {
    const gate = quotagate({ limit: 2, per: 'minute', now: clockAt().now });
    const api = await serve(framework, gate, gate, gate.route());
    expect(await statuses(3, () => api.options('/'))).toEqual([200, 200, 429]);
  });

  test('a refund happens once, and never touches a later window', async () => {
    const clock = clockAt('12:00:59');
    let slow;
    const api = await serve(
      framework,
      quotagate({ limit: 2, per: 'minute', now: clock.now }),
      (req, _res, next) => {
        slow ??= req;
        next();
      },
    );
    await api.get('/').expect(200);
    clock.set('12:01:01');
    await api.get('/').expect(200);
    await refund(slow);
    await refund(slow);
    expect(await statuses(2, () => api.get('/'))).toEqual([200, 429]);
  });

  test('two refunds in one window hand back one charge, and correct the headers', async () => {
    const gate = quotagate({ limit: 5, per: 'day', now: clockAt().now });
    const api = await serve(framework, gate, async (req, res) => {
      if (req.url === '/free') await Promise.all([refund(req), refund(req)]);
      send(res, 200, quotaOf(req));
    });
    await api.get('/');
    await api
      .get('/free')
      .expect('X-Quota-Used', '1')
      .expect({ limit: 5, used: 1, reset: '2027-01-02T00:00:00Z' });
    await api.get('/').expect('X-Quota-Used', '2');
  });

  test.each([
    ['answers', (_req, res) => send(res, 403, {}), 403],
    ['answers through writeHead', (_req, res) => res.writeHead(401).end(), 401],
    ['answers later', (_req, res) => setTimeout(() => send(res, 403, {}), 5), 403],
    ['passes an error', (_req, _res, next) => next(new Error('no')), 500],
    ['throws', () => JSON.parse('{'), 500],
    ['rejects with nothing', () => Promise.reject(), 500],
  ])('uncounted hands the charge back when its middleware %s', async (_how, middleware, status) => {
    const gate = quotagate({ limit: 1, per: 'minute', now: clockAt().now });
    const api = await serve(framework, gate, uncounted(middleware));
    await api.get('/').expect(status).expect('X-RateLimit-Remaining', '1');
    await api.get('/').expect(status);
  });

  test('uncounted keeps the charge of a request that it lets through', async () => {
    const gate = quotagate({ limit: 1, per: 'minute', now: clockAt().now });
    const api = await serve(
      framework,
      gate,
      uncounted((_req, _res, next) => next()),
      (_req, res) => send(res, 403, {}),
    );
    expect(await statuses(2, () => api.get('/'))).toEqual([403, 429]);
  });

  test('a limit in two buckets is one counter, and a request is in one bucket', async () => {
    const gate = quotagate({
      limits: { shared: { limit: 3, per: 'minute' }, own: { limit: 1, per: 'minute' } },
      buckets: { a: ['shared'], b: ['shared', 'own'] },
      bucket: async (req) => req.url.slice(1),
      now: clockAt().now,
    });
    const api = await serve(framework, gate);
    await api.get('/b').expect(200).expect('X-RateLimit-Bucket', 'b');
    await api.get('/b').expect(429);
    expect(await statuses(3, () => api.get('/a'))).toEqual([200, 200, 429]);
    for (const path of ['/c', '/', '/constructor']) {
      expect((await api.get(path)).body.fault).toBe('QUOTAGATE_UNKNOWN_BUCKET');
    }
  });

  test('every callback may be async', async () => {
    const gate = quotagate({
      plans: ['free', 'pro'],
      plan: async () => 'pro',
      limits: {
        rate: { limit: async () => 7, per: 'minute', key: async () => 1 },
        daily: { limit: { free: 1, pro: 9 }, per: 'day', key: async () => 'a' },
      },
      cost: async () => 2,
      skip: async (req) => req.url === '/skip',
      now: clockAt().now,
    });
    const api = await serve(framework, gate);
    expect((await api.get('/skip')).body.usage).toEqual({});
    expect((await api.get('/')).body.usage).toEqual({
      rate: { limit: 7, used: 2, remaining: 5, reset: '2027-01-01T12:01:00Z' },
      daily: { limit: 9, used: 2, remaining: 7, reset: '2027-01-02T00:00:00Z' },
    });
  });

  test.each([undefined, 'route', null])(
    'a callback that fails with %p lets nobody through',
    async (thrown) => {
      const api = await serve(
        framework,
        quotagate({ limit: 1, per: 'minute', key: () => Promise.reject(thrown) }),
      );
      await api.get('/').expect(500);
      expect(api.handled).toBe(0);
    },
  );

  test('synchronous callbacks and store make no promise, admitted or refused', async () => {
    const gate = quotagate({
      plans: ['a'],
      plan: () => 'a',
      limit: { a: 1 },
      per: 'day',
      key: byKey,
      cost: () => 1,
      skip: () => false,
      now: clockAt().now,
      routes: { '/': { schema: { query: { type: 'object' } } } },
    });
    let promises = 0;
    const hook = createHook({ init: (_id, type) => void (promises += Number(type === 'PROMISE')) });
    const ended = [];
    const api = await serve(framework, (req, res, next) => {
      hook.enable();
      gate(req, res, next);
      hook.disable();
      ended.push(res.writableEnded);
    });
    expect(await statuses(2, () => api.get('/'))).toEqual([200, 429]);
    expect({ promises, ended }).toEqual({ promises: 0, ended: [true, true] });
  });

  test('a ceiling counts what the gate does not, silently, and is never handed back', async () => {
    const gate = quotagate({ limit: 100, per: 'minute', maxBody: 1, now: clockAt().now });
    const api = await serve(
      framework,
      gate.ceiling({ name: 'flood', limit: 3, per: 'minute' }),
      gate,
      async (req, res) => {
        await refund(req);
        send(res, 200, {});
      },
    );
    await api.get('/').expect(200).expect('X-RateLimit-Limit', '100');
    expect(await statuses(2, () => api.post('/').send('too long'))).toEqual([413, 413]);
    await api
      .get('/')
      .expect(429)
      .expect('X-RateLimit-Limit', '3')
      .expect('X-RateLimit-Bucket', 'flood')
      .expect('Retry-After', '60');
    await gate.reset({ ceiling: 'flood' }, '127.0.0.1');
    await api.get('/').expect(200);
  });

  test('gate.usage spends nothing, and gate.reset clears one caller', async () => {
    const gate = quotagate({
      limits: {
        daily: { limit: 1, per: 'day', key: byKey },
        other: { limit: 1, per: 'day', key: (req) => req.absent.id },
      },
      buckets: { main: ['daily'] },
      routes: { '/usage': { skip: true } },
      now: clockAt().now,
    });
    const api = await serve(framework, gate, async (req, res) =>
      send(res, 200, await gate.usage(req)),
    );
    const usage = async (key) => (await api.get('/usage').set('X-Key', key)).body;
    for (const key of ['7', 'b']) await api.get('/').set('X-Key', key).expect(200);
    await gate.reset('daily', 7);
    expect(await usage('7')).toEqual({
      daily: { limit: 1, used: 0, remaining: 1, reset: '2027-01-02T00:00:00Z' },
    });
    expect([(await usage('7')).daily.used, (await usage('b')).daily.used]).toEqual([0, 1]);
    await expect(gate.reset('dayly', 'b')).rejects.toThrow(/'daily'/);
  });

  test('gate.usage fails with a lookup that fails, and leaves nothing out in silence', async () => {
    const failing = { limit: () => Promise.reject(new TypeError('fetch failed')), per: 'day' };
    const gate = quotagate({ limits: { failing, rate: { limit: 1, per: 'minute' } } });
    const api = await serve(framework, (req, _res, next) =>
      gate.usage(req).then(() => next(), next),
    );
    await api.get('/').expect(500, { message: 'fetch failed' });
  });

  test("whenFull: 'deny' refuses new callers only, until the window ends", async () => {
    const warnings = catchWarnings();
    const clock = clockAt('12:00:30');
    const api = await serve(
      framework,
      quotagate({
        limit: 2,
        per: 'minute',
        key: byKey,
        store: memoryStore({ maxKeys: 2, whenFull: 'deny' }),
        now: clock.now,
      }),
    );
    const as = (key) => api.get('/').set('X-Key', key);
    expect(await statuses(7, (i) => as('abcdaab'[i]))).toEqual([200, 200, 503, 503, 200, 429, 200]);
    expect((await as('c').expect('Retry-After', '30')).body.error).toBe('limiter_unavailable');
    expect(warnings).toEqual([expect.stringContaining('maxKeys')]);
    clock.set('12:01:00');
    await as('c').expect(200);
  });

  test("whenFull: 'allow' admits new callers, still held to the limits that know them", async () => {
    catchWarnings();
    const limits = {
      each: { limit: 1, per: 'minute', key: byKey },
      all: { limit: 4, per: 'minute' },
    };
    const store = memoryStore({ maxKeys: 1, whenFull: 'allow' });
    const api = await serve(framework, quotagate({ limits, store, now: clockAt().now }));
    expect(await statuses(6, (i) => api.get('/').set('X-Key', 'aabbbb'[i]))).toEqual([
      200, 429, 200, 200, 200, 429,
    ]);
  });

  test('unnamed gates on one memory store keep their own counters; gates of one name share', async () => {
    const options = { limit: 1, per: 'minute', store: memoryStore(), now: clockAt().now };
    await (await serve(framework, quotagate(options), quotagate(options))).get('/').expect(200);
    const named = { ...options, name: 'api' };
    await (await serve(framework, quotagate(named), quotagate(named))).get('/').expect(429);
  });
});
