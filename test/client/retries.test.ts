import { Readable } from 'node:stream';
import { ApiError, createClient } from 'quotagate/client';
import { listen, until } from '../support/http';
import { always, scripted } from './scripted-api';

const NOON_SEC = Date.UTC(2027, 0, 1, 12) / 1000;

describe('waiting as told', () => {
  test.each([
    [{ 'Retry-After': '30' }, {}],
    [{ 'Retry-After': 'Fri, 01 Jan 2027 12:00:30 GMT' }, {}],
    [{ 'Retry-After': 'Fri Jan  1 12:00:30 2027' }, {}],
    [{}, { retry_after_sec: 30 }],
    [{}, { reset: '2027-01-01T12:00:30Z' }],
    [{ 'X-RateLimit-Remaining': 0, 'X-RateLimit-Reset': NOON_SEC + 30 }, {}],
    [{ 'X-RateLimit-Remaining': 0, 'X-RateLimit-Reset': 30 }, {}],
    [{ 'X-Quota-Limit': 5, 'X-Quota-Used': 5, 'X-Quota-Reset': '2027-01-01T12:00:30Z' }, {}],
    [{ RateLimit: '"a,;t=1";r=0;t=30, "day";r=7;t=9000' }, {}],
    [{ RateLimit: '"a";a=0;w=30' }, {}],
    [{ RateLimit: 'limit=5, remaining=0, reset=30' }, {}],
    [{ 'RateLimit-Remaining': 0, 'RateLimit-Reset': 30 }, {}],
    [{ 'Content-Type': 'application/problem+json' }, { detail: 'Slow down', retry_after_sec: 30 }],
    [{ 'Retry-After': 'soon' }, { retry_after_sec: 30 }],
  ])('%p %p means 30 s and up to 2 s more', async (headers, body) => {
    const { api, url, waits } = await scripted([[429, headers, body]]);
    expect((await api.fetch('/a', { method: 'POST' })).status).toBe(200);
    expect(waits).toEqual([
      { reason: 'rate_limited', waitMs: expect.any(Number), url: `${url}/a`, retry: 1 },
    ]);
    expect(waits[0].waitMs).toBeGreaterThanOrEqual(30_000);
    expect(waits[0].waitMs).toBeLessThanOrEqual(32_000);
  });

  test.each([
    [{ 'Retry-After': '-5' }, null],
    [{ 'Retry-After': '1e9' }, { retry_after_sec: -1, reset: 'tomorrow 5', details: null }],
    [{ 'Retry-After': '' }, { retry_after_sec: [900] }],
    [{ 'X-RateLimit-Remaining': 'none', 'X-RateLimit-Reset': 99 }, 'text'],
    [{ 'X-RateLimit-Remaining': 0, 'X-RateLimit-Reset': NOON_SEC - 99, RateLimit: '";r=;t=x' }, {}],
  ])('%p %p is nonsense, and gets the first short gap', async (headers, body) => {
    const { api, waits } = await scripted([[429, headers, body]]);
    await api.json('/');
    expect(waits.map(({ waitMs }) => waitMs >= 500 && waitMs <= 750)).toEqual([true]);
  });

  test('jitter differs from call to call', async () => {
    const { api, waits } = await scripted(always([429, { 'Retry-After': '30' }]), { retries: 6 });
    await api.fetch('/');
    expect(new Set(waits.map(({ waitMs }) => waitMs)).size).toBeGreaterThan(1);
  });

  test('after three retries the refusal is thrown', async () => {
    const body = { error: 'rate_limited', message: 'Slow down' };
    const { api, requests } = await scripted(always([429, { 'Retry-After': '2' }, body]));
    const error = await api.json('/').catch((thrown) => thrown);
    expect(error).toBeInstanceOf(ApiError);
    expect(error).toMatchObject({
      status: 429,
      code: 'rate_limited',
      body,
      retryAfterSec: 2,
      message: '429 rate_limited: Slow down',
    });
    expect(requests).toHaveLength(4);
  });

  test.each([
    ['a wait over maxWaitSec', { 'Retry-After': '121' }, {}, 121],
    ['a lockout', {}, { error: 'api_key_locked', details: { retry_after_sec: 5 } }, 5],
    [
      'a lockout with its own code',
      {},
      { error: 'account_locked', details: { retry_after_sec: 5 } },
      5,
    ],
  ])('%s is returned at once', async (_what, headers, body, retryAfterSec) => {
    const { api, waits } = await scripted([[429, headers, body]]);
    await expect(api.json('/')).rejects.toMatchObject({ status: 429, retryAfterSec });
    expect(waits).toEqual([]);
  });

  test.each([
    [{ title: 'Too Many Requests', detail: 'Back tomorrow' }, 'Back tomorrow'],
    [{ title: 'Too Many Requests' }, 'Too Many Requests'],
  ])('problem details %p are read as any refusal', async (problem, text) => {
    const [error, reset] = ['daily_quota_exceeded', '2027-01-02T00:00:00Z'];
    const { api } = await scripted([[429, {}, { ...problem, status: 429, error, reset }]]);
    await expect(api.json('/')).rejects.toMatchObject({
      code: error,
      reset,
      retryAfterSec: 43_200,
      message: `429 ${error}: ${text}`,
    });
  });

  test('a 402 is never retried, whatever it says', async () => {
    const body = { error: 'credits_exhausted', limit_name: 'credits', retry_after_sec: 1 };
    const { api, requests } = await scripted(always([402, { 'Retry-After': '1' }, body]));
    await expect(api.json('/')).rejects.toMatchObject({ status: 402, code: 'credits_exhausted' });
    expect(requests).toHaveLength(1);
  });

  test('a signal ends the wait, on the real clock', async () => {
    const controller = new AbortController();
    const { api, requests } = await scripted([[429, { 'Retry-After': '100' }]], {
      clock: undefined,
      onWait: () => setTimeout(() => controller.abort('enough'), 1),
    });
    await expect(api.fetch('/', { signal: controller.signal })).rejects.toBe('enough');
    await expect(api.fetch('/', { signal: controller.signal })).rejects.toBe('enough');
    expect(requests).toHaveLength(1);
  });
});

describe('retrying only where it is safe', () => {
  test.each([
    [500, {}, 4],
    [503, { method: 'put', body: 'a' }, 4],
    [502, { method: 'POST', headers: { 'Idempotency-Key': 'k' } }, 4],
    [500, { method: 'POST' }, 1],
    [500, { method: 'PATCH' }, 1],
    ...[400, 401, 403, 404, 408, 413, 422].map((status) => [status, {}, 1]),
  ])('a %d to %p is sent %d times', async (status, init, times) => {
    const { api, requests } = await scripted(always([status]));
    expect([(await api.fetch('/', init)).status, requests.length]).toEqual([status, times]);
  });

  test('gaps grow, and a broken connection is treated as a 5xx', async () => {
    const { api, waits } = await scripted([[500], ['drop'], [500], [200], ['drop']]);
    await api.json('/');
    expect(
      waits.map(({ reason, waitMs }) => [reason, Math.floor(Math.log2(waitMs / 500))]),
    ).toEqual([
      ['server_error', 0],
      ['network_error', 1],
      ['server_error', 2],
    ]);
    await expect(api.fetch('/', { method: 'POST' })).rejects.toThrow('fetch failed');
  });

  test.each([() => new Blob(['a']).stream(), () => Readable.from(['a'])])(
    'a body from %s is sent once',
    async (body) => {
      for (const status of [429, 500, 401]) {
        const { api, requests } = await scripted([[status, { 'Retry-After': '1' }]], {
          token: () => ({ token: 't' }),
        });
        expect((await api.fetch('/', { method: 'PUT', body: body(), duplex: 'half' })).status).toBe(
          status,
        );
        expect(requests).toHaveLength(1);
      }
    },
  );

  test.each([{ json: 1 }, { body: '1' }, { body: Buffer.from('1') }, { body: new Blob(['1']) }])(
    '%p is sent again whole',
    async (init) => {
      const { api, requests } = await scripted([[429]]);
      await api.json('/', { method: 'POST', ...init });
      expect(requests.map(({ body }) => body)).toEqual(['1', '1']);
    },
  );
});

describe('tokens', () => {
  function issuer(expiresIn = 900) {
    const token = jest.fn(async () => ({ token: `t${token.mock.calls.length}`, expiresIn }));
    return token;
  }
  const many = (api, count = 30) =>
    Promise.allSettled(Array.from({ length: count }, () => api.json('/')));

  test('one exchange serves every caller, until 60 s before it expires', async () => {
    const token = issuer();
    const { api, requests, time } = await scripted([], { token });
    await many(api);
    time.advance(839_999);
    await api.json('/');
    expect(token).toHaveBeenCalledTimes(1);
    time.advance(1);
    await many(api);
    expect([token.mock.calls.length, requests.at(-1).headers.authorization]).toEqual([
      2,
      'Bearer t2',
    ]);
  });

  test('a short-lived token is still shared', async () => {
    const token = issuer(30);
    await many((await scripted([], { token })).api);
    expect(token).toHaveBeenCalledTimes(1);
  });

  test('a 401 renews it once for all callers', async () => {
    const token = issuer();
    const { api } = await scripted(
      (req) => [req.headers.authorization === 'Bearer t2' ? 200 : 401],
      { token },
    );
    expect((await many(api)).map(({ status }) => status)).toEqual(Array(30).fill('fulfilled'));
    expect(token).toHaveBeenCalledTimes(2);
  });

  test('a renewal that does not help is not repeated by the queue', async () => {
    const token = issuer();
    const { api } = await scripted(always([401]), { token });
    expect((await many(api)).map((result: any) => result.reason.status)).toEqual(
      Array(30).fill(401),
    );
    expect(token).toHaveBeenCalledTimes(2);
  });

  test('a failed exchange fails its callers together, and is tried again for the next', async () => {
    const token = issuer().mockRejectedValueOnce('bad secret');
    const { api, requests } = await scripted([], { token });
    expect((await many(api)).map((result: any) => result.reason)).toEqual(
      Array(30).fill('bad secret'),
    );
    await api.json('/');
    expect([token.mock.calls.length, requests.length]).toEqual([2, 1]);
  });

  test("it goes to the API's origin only", async () => {
    const elsewhere = [];
    const other = await listen((req, res) => (elsewhere.push(req.headers), res.end()));
    const { api, requests } = await scripted([[200], [302, { Location: other.url }]], {
      token: issuer(),
      headers: { 'X-App': 'a' },
    });
    await api.fetch(other.url);
    await api.fetch(other.url.replace('http:', ''));
    await api.fetch('/redirect');
    expect(elsewhere.map(({ authorization }) => authorization)).toEqual([undefined, undefined]);
    expect(elsewhere[0]).not.toHaveProperty('x-app');
    expect(requests.map(({ headers }) => headers.authorization)).toEqual([
      'Bearer t1',
      'Bearer t1',
    ]);
  });

  test("one caller's abort leaves the exchange to the others", async () => {
    let grant;
    const { api } = await scripted([], {
      token: () => new Promise((resolve) => (grant = resolve)),
    });
    const controller = new AbortController();
    const [leaving, staying] = [api.json('/', { signal: controller.signal }), api.json('/')];
    await until(() => grant);
    controller.abort('gone');
    await expect(leaving).rejects.toBe('gone');
    grant({ token: 't' });
    expect(await staying).toEqual({});
  });
});

test("paths are added to baseUrl's, and an empty success is undefined", async () => {
  const seen = [];
  const { url } = await listen((req, res) => (seen.push(req.url), res.writeHead(204).end()));
  const api = createClient({ baseUrl: `${url}/api/` });
  expect([await api.json('/v1/a?b=1'), await api.json('v1/a')]).toEqual([undefined, undefined]);
  expect(seen).toEqual(['/api/v1/a?b=1', '/api/v1/a']);
});

test.each([
  [{ baseUrl: '/api' }, /baseUrl/],
  [{ retry: 1 }, /'retry'/],
  [{ retries: -1 }, /retries/],
  [{ token: 'abc' }, /token/],
  [{ timeoutMs: 0 }, /timeoutMs/],
  [{ maxJsonBytes: '1mb' }, /maxJsonBytes/],
])('%p throws', (options, fix) => {
  expect(() => createClient({ baseUrl: 'https://api.example', ...options })).toThrow(fix);
});
