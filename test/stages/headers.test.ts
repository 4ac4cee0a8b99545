import cors from 'cors';
import { memoryStore, quotagate } from 'quotagate';
import { catchWarnings, clockAt, frameworks, send, serve } from '../support/http';

const { now } = clockAt('12:00:23');
const limits = { rate: { limit: 60, per: 'minute' }, daily: { limit: 100, per: 'day' } };
const usageHeaders = ({ headers }) =>
  Object.fromEntries(
    Object.entries(headers).filter(([name]) => /ratelimit|quota|retry|left/.test(name)),
  );

describe.each(frameworks)('headers on %s', (_name, framework) => {
  const get = async (options) =>
    usageHeaders(await (await serve(framework, quotagate({ limits, now, ...options }))).get('/'));

  test('both X- families are sent by default', async () => {
    expect(await get({})).toEqual({
      'x-ratelimit-limit': '60',
      'x-ratelimit-remaining': '59',
      'x-ratelimit-reset': '1798804860',
      'x-ratelimit-bucket': 'default',
      'x-quota-limit': '100',
      'x-quota-used': '1',
      'x-quota-reset': '2027-01-02T00:00:00Z',
    });
  });

  test('the IETF fields have an item for each limit', async () => {
    expect(await get({ headers: ['ietf-10'] })).toEqual({
      'ratelimit-policy': '"rate";q=60;w=60, "daily";q=100;w=86400',
      ratelimit: '"rate";r=59;t=37, "daily";r=99;t=43177',
    });
  });

  test.each([
    [{ algorithm: 'token-bucket', limit: 60, burst: 1 }, '1', '"default";r=0;t=1'],
    [{ algorithm: 'token-bucket', limit: 60, cost: 60 }, '60', '"default";r=0;t=1'],
  ])('the IETF t of %p is the time to more quota', async (options, retryAfter, field) => {
    const api = await serve(
      framework,
      quotagate({ ...options, per: 'minute', headers: 'ietf-10', now }),
    );
    await api.get('/').expect(200).expect('RateLimit', field);
    await api.get('/').expect(429).expect('RateLimit', field).expect('Retry-After', retryAfter);
  });

  test('the IETF fields keep to the 15 digits of a structured integer', async () => {
    const limits = { big: { limit: Number.MAX_SAFE_INTEGER, per: 'minute' } };
    expect(await get({ limits, headers: 'ietf-10' })).toEqual({
      'ratelimit-policy': '"big";q=999999999999999;w=60',
      ratelimit: '"big";r=999999999999999;t=37',
    });
  });

  test("'ietf-10' puts only a registered unit in qu", async () => {
    const limits = {
      tokens: { limit: 9, per: 'minute', unit: 'tokens' },
      bytes: { limit: 9, per: 'minute', unit: 'content-bytes' },
      slots: { concurrent: 2 },
    };
    expect((await get({ limits, headers: 'ietf-10' }))['ratelimit-policy'].split(', ')).toEqual([
      '"tokens";q=9;quotagate-unit="tokens";w=60',
      '"bytes";q=9;qu="content-bytes";w=60',
      '"slots";q=2;qu="concurrent-requests"',
    ]);
  });

  test.each([
    [{ rate: 1, daily: 5 }, '95', '100;w=86400, 500;w=3600'],
    [{ rate: 7, daily: 5 }, '93', '100;w=60, 500;w=3600'],
  ])(
    "'ietf-6' gives the tighter of two policies of one size, at %j",
    async (cost, left, policy) => {
      const hourly = { limit: 500, per: 'hour' };
      const same = { ...limits, rate: { limit: 100, per: 'minute' }, hourly };
      expect(await get({ limits: same, cost, headers: 'ietf-6' })).toMatchObject({
        'ratelimit-remaining': left,
        'ratelimit-policy': policy,
      });
    },
  );

  test("'ietf-6' leaves out a lifetime limit, which has no reset", async () => {
    const credits = { limit: 5, per: 'lifetime' };
    const headersOf = (limits) => get({ limits, headers: 'ietf-6', store: memoryStore() });
    expect(await headersOf({ credits })).toEqual({});
    expect(await headersOf({ credits, rate: limits.rate })).toEqual({
      'ratelimit-limit': '60',
      'ratelimit-remaining': '59',
      'ratelimit-reset': '37',
      'ratelimit-policy': '60;w=60',
    });
  });

  test('headers can be one family, a function, or none', async () => {
    expect(Object.keys(await get({ headers: 'x-quota' }))).toEqual([
      'x-quota-limit',
      'x-quota-used',
      'x-quota-reset',
    ]);
    expect(
      await get({ headers: (usage) => ({ Left: usage.daily.remaining, Quota: undefined }) }),
    ).toEqual({ left: '99' });
    expect(await get({ headers: false })).toEqual({});
    expect(await get({ skip: true })).toEqual({});
  });

  test('a headers function cannot break a response', async () => {
    const warnings = catchWarnings();
    expect(await get({ headers: () => ({ Left: 'a\r\nX-Quota-Used: 0' }) })).toEqual({});
    expect(warnings).toHaveLength(1);
  });

  test.each([[[1, 99]], [[99, 1]]])(
    'of gates with limits %p, the one with least room is shown',
    async (sizes) => {
      const gates = sizes.map((limit) =>
        quotagate({ limit, per: 'minute', buckets: { [`of-${limit}`]: ['default'] }, now }),
      );
      const api = await serve(framework, ...gates);
      await api
        .get('/')
        .expect(200)
        .expect('X-RateLimit-Remaining', '0')
        .expect('X-RateLimit-Bucket', 'of-1');
      await api.get('/').expect(429).expect('X-RateLimit-Remaining', '0');
    },
  );

  test("one gate's refusal leaves another gate's charge", async () => {
    const api = await serve(
      framework,
      quotagate({ limit: 9, per: 'day', now }),
      quotagate({ limit: 1, per: 'minute', now }),
    );
    await api.get('/');
    await api.get('/').expect(429).expect('X-Quota-Used', '2');
  });

  test('a free refusal shows the limits whose keys can be worked out', async () => {
    const keyed = { ...limits, daily: { ...limits.daily, key: (req) => req.body.id } };
    const api = await serve(
      framework,
      quotagate({ limits: keyed, maxBody: 1, cost: (req) => req.body.n, now }),
    );
    const refused = await api
      .post('/')
      .send('too long')
      .expect(413)
      .expect('X-RateLimit-Remaining', '60');
    expect(refused.headers).not.toHaveProperty('x-quota-used');
    expect(refused.headers).not.toHaveProperty('retry-after');
  });

  test('after cors(), a preflight is free and a browser can read the 429', async () => {
    const api = await serve(
      framework,
      cors({ exposedHeaders: ['ETag', 'retry-after'] }),
      quotagate({ limit: 1, per: 'minute', now }),
    );
    await api
      .options('/')
      .set({ Origin: 'https://app.example', 'Access-Control-Request-Method': 'POST' })
      .expect(204);
    await api.post('/').set('Origin', 'https://app.example').expect(200);
    const { headers } = await api.post('/').set('Origin', 'https://app.example').expect(429);
    expect(headers['access-control-expose-headers']).toBe(
      'ETag, retry-after, X-RateLimit-Limit, X-RateLimit-Remaining, X-RateLimit-Reset, X-RateLimit-Bucket',
    );
  });

  test('headers are exposed when CORS comes later, and never without it', async () => {
    const expose = async (...stages) =>
      (
        await (
          await serve(framework, quotagate({ limits, now }), ...stages)
        )
          .get('/')
          .set('Origin', 'https://app.example')
      ).headers['access-control-expose-headers'];
    expect(await expose(cors())).toContain('X-Quota-Used');
    expect(await expose()).toBeUndefined();
  });
});

describe.each(frameworks)('refusals on %s', (_name, framework) => {
  async function spent(options, ...before) {
    const api = await serve(
      framework,
      ...before,
      quotagate({ limit: 1, per: 'minute', now, ...options }),
    );
    await api.get('/').expect(200);
    return api;
  }

  test("a rate's refusal is uncached JSON, and `code` replaces its error", async () => {
    const api = await spent({ code: 'slow_down' });
    await api
      .get('/')
      .set('X-Request-Id', 'abc-123')
      .expect(429)
      .expect('Cache-Control', 'no-store')
      .expect('Content-Type', 'application/json; charset=utf-8')
      .expect({
        error: 'slow_down',
        message: 'Too many requests. Try again in 37 seconds.',
        retry_after_sec: 37,
        limit_name: 'default',
        request_id: 'abc-123',
      });
  });

  test.each(['<script>', 'a b', 'x'.repeat(129), 'caf\xe9', '"', ''])(
    'the request id %p is replaced by a UUID',
    async (id) => {
      const { body } = await (await spent({})).get('/').set('X-Request-Id', id);
      expect(body.request_id).toMatch(/^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$/);
    },
  );

  test('requestId comes before req.id, and that before the header', async () => {
    const setId = (req, _res, next) => ((req.id = 42), next());
    const idWith = async (options) =>
      (await (await spent(options, setId)).get('/').set('X-Request-Id', 'sent')).body.request_id;
    expect([await idWith({}), await idWith({ requestId: () => 'own' })]).toEqual(['42', 'own']);
  });

  test('message translates; nothing, or a failure, keeps the English', async () => {
    const warnings = catchWarnings();
    const messageWith = async (message) =>
      (await (await spent({ message })).get('/').expect(429)).body.message;
    expect(await messageWith(async (refusal) => `נסו שוב בעוד ${refusal.retry_after_sec}`)).toBe(
      'נסו שוב בעוד 37',
    );
    expect(await messageWith(() => undefined)).toMatch(/^Too many/);
    expect(await messageWith((_refusal, req) => req.account.language)).toMatch(/^Too many/);
    expect(warnings).toHaveLength(1);
  });

  test("onRefuse can answer, or use the app's error handler", async () => {
    const own = await spent({
      onRefuse: (refusal, _req, res) => send(res, 418, { why: refusal.error }),
    });
    await own.get('/').expect(418, { why: 'rate_limited' }).expect('Retry-After', '37');
    const handed = await spent({ onRefuse: (refusal, _req, _res, next) => next(refusal) });
    expect((await handed.get('/').expect(429)).body.fault).toBe('rate_limited');
    const broken = await spent({ onRefuse: () => Promise.reject(new Error('broken')) });
    await broken.get('/').expect(500);
    expect(own.handled + handed.handled + broken.handled).toBe(3);
  });
});
