import { Readable } from 'node:stream';
import { gzipSync } from 'node:zlib';
import { createClient } from 'quotagate/client';
import { listen, until } from '../support/http';

/** A client that never sleeps, of a server that runs `handlers` in turn and then answers `1`. */
async function answering(handlers, options = {}) {
  const seen = { sent: 0, closed: 0, reasons: [] };
  const { url } = await listen((_req, res) => {
    res.on('close', () => seen.closed++);
    (handlers[seen.sent++] ?? (() => res.end('1')))(res);
  });
  const api = createClient({
    baseUrl: url,
    clock: { now: Date.now, sleep: async () => {} },
    onWait: ({ reason }) => seen.reasons.push(reason),
    ...options,
  });
  return { api, seen };
}

const hang = () => {};
const stall = (status) => (res) => res.writeHead(status).write('[');
const cutOff =
  (status, headers = {}) =>
  (res) =>
    res.writeHead(status, headers).write('[', () => res.destroy());
const endless = (status) => (res) => {
  const chunk = Buffer.alloc(2 ** 16, ' ');
  new Readable({
    read() {
      this.push(chunk);
    },
  }).pipe(res.writeHead(status));
};
const LENGTH = { 'Content-Length': 100 };

describe('an answer that is cut off', () => {
  test.each([
    ['json', {}, {}],
    ['json', LENGTH, { method: 'POST', headers: { 'Idempotency-Key': 'k' } }],
    ['fetch', LENGTH, {}],
  ])('is asked for again by %s, given %p and %p', async (method, headers, init) => {
    const { api, seen } = await answering([cutOff(200, headers)]);
    const result = await api[method]('/', init);
    expect(method === 'json' ? result : await result.json()).toBe(1);
    expect(seen.reasons).toEqual(['network_error']);
  });

  test('is an error after a POST, and once the retries are used up', async () => {
    const { api, seen } = await answering(Array(9).fill(cutOff(200, LENGTH)));
    await expect(api.json('/', { method: 'POST' })).rejects.toThrow('terminated');
    expect(seen.sent).toBe(1);
    await expect(api.json('/')).rejects.toThrow('terminated');
    await expect((await api.fetch('/')).text()).rejects.toThrow('terminated');
    expect(seen.sent).toBe(9);
  });

  test('is judged by its status if it is a refusal', async () => {
    const { api, seen } = await answering([cutOff(429), cutOff(402)]);
    await expect(api.json('/')).rejects.toMatchObject({ status: 402, body: '[' });
    expect(seen.reasons).toEqual(['rate_limited']);
  });
});

describe('a body that never ends', () => {
  test.each([
    ['fetch', 503],
    ['fetch', 429],
    ['fetch', 500],
    ['json', 503],
  ])('is dropped by %s with its %d, for a retry', async (method, status) => {
    const { api, seen } = await answering([endless(status)]);
    await api[method]('/');
    await until(() => seen.closed === 2);
    expect(seen.sent).toBe(2);
  });

  test('is dropped with a redirect', async () => {
    const { api, seen } = await answering([(res) => endless(302)(res.setHeader('Location', '/b'))]);
    expect((await api.fetch('/')).redirected).toBe(true);
    await until(() => seen.closed === 2);
  });

  test('is not waited for if it falls silent', async () => {
    const { api } = await answering([stall(503)]);
    expect(await (await api.fetch('/')).json()).toBe(1);
  });

  test('gives an ApiError its first megabyte', async () => {
    const { api, seen } = await answering([endless(404)]);
    const error = await api.json('/').catch((thrown) => thrown);
    expect([error.status, error.body.length <= 2 ** 20]).toEqual([404, true]);
    await until(() => seen.closed === 1);
  });

  test('is still whole for the caller of fetch', async () => {
    const { api } = await answering([endless(503)], { retries: 0 });
    let bytes = 0;
    for await (const chunk of (await api.fetch('/')).body) {
      if ((bytes += chunk.length) > 2 ** 22) break;
    }
    expect(bytes).toBeGreaterThan(2 ** 22);
  });

  test('is an error from json at 64 MB', async () => {
    const { api, seen } = await answering([endless(200)]);
    await expect(api.json('/')).rejects.toThrow(/maxJsonBytes, 67108864/);
    expect(seen.sent).toBe(1);
  });
});

test('maxJsonBytes counts inflated bytes, exactly', async () => {
  const zipped = (bytes) => (res) =>
    res.writeHead(200, { 'Content-Encoding': 'gzip' }).end(gzipSync('1'.padEnd(bytes)));
  const { api } = await answering([zipped(5000), zipped(5001)], { maxJsonBytes: 5000 });
  expect(await api.json('/')).toBe(1);
  await expect(api.json('/')).rejects.toThrow(/maxJsonBytes/);
});

describe('timeouts', () => {
  test.each([
    ['no answer', hang],
    ['half an answer', stall(200)],
  ])('%s is retried if that is safe, and is otherwise a TimeoutError', async (_what, handler) => {
    const { api, seen } = await answering([handler, handler], { timeoutMs: 700 });
    await expect(api.json('/?key=secret', { method: 'POST' })).rejects.toMatchObject({
      name: 'TimeoutError',
      message: expect.stringMatching(/POST http:\S+\/ took over 700 ms/),
    });
    expect([await api.json('/'), seen.reasons[0]]).toEqual([1, 'network_error']);
  });

  test("a call's own timeout replaces the client's", async () => {
    const { api } = await answering([hang], { retries: 0 });
    await expect(api.fetch('/', { timeoutMs: 20 })).rejects.toThrow(/over 20 ms/);
  });

  test("a caller's timeout is final", async () => {
    const { api, seen } = await answering([hang]);
    const signal = AbortSignal.timeout(20);
    await expect(api.json('/', { signal })).rejects.toMatchObject({ name: 'TimeoutError' });
    expect(seen.reasons).toEqual([]);
  });

  test('a stream from fetch may outlast the timeout', async () => {
    let stream;
    const { api } = await answering([(res) => (stream = res).write('a'), hang], { timeoutMs: 700 });
    const response = await api.fetch('/');
    await expect(api.fetch('/', { method: 'POST' })).rejects.toThrow(/took over/);
    stream.end('b');
    expect(await response.text()).toBe('ab');
  });

  test('a token function that hangs fails its callers, and is tried again for the next', async () => {
    const token = jest.fn(async () => ({ token: 't' })).mockReturnValueOnce(new Promise(hang));
    const { api } = await answering([], { token, timeoutMs: 20, maxWaitSec: 0 });
    await expect(api.json('/')).rejects.toThrow(/token function took over/);
    expect(await api.json('/', { timeoutMs: Infinity })).toBe(1);
  });
});
