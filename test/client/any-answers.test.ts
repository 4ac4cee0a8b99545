import fc from 'fast-check';
import { createClient } from 'quotagate/client';
import { clockAt } from '../support/http';

const BASE = 'http://127.0.0.1:1';
const ELSEWHERE = 'http://127.0.0.1:2';

const answer = fc.record({
  status: fc.constantFrom(200, 200, 302, 307, 401, 402, 404, 429, 429, 503, 'drop'),
  headers: fc.record(
    {
      Location: fc.constantFrom(BASE, ELSEWHERE, '/b'),
      'Retry-After': fc.constantFrom('0', '1', '30', '999', 'soon'),
      'X-RateLimit-Remaining': fc.constantFrom('0', '1', '50'),
      'X-RateLimit-Reset': fc.constantFrom('0', '5', '999'),
      'X-RateLimit-Bucket': fc.constantFrom('a', 'b'),
      'X-RateLimit-Remaining-Tokens': fc.constant('0'),
    },
    { requiredKeys: [] },
  ),
  body: fc.constantFrom('', '{"error":"too_many_concurrent"}', '{"limit_name":"a"}', 'null'),
});

const call = fc.record({
  path: fc.constantFrom('/a', '/b', '/c/1'),
  method: fc.constantFrom('GET', 'POST'),
});

/** Sends `calls` at once to a fetch that gives `answers` and then 200s. Gives what was sent. */
async function exchange(calls, answers) {
  const clock = clockAt();
  const sleep = async (ms, signal) => {
    const atMs = clock.ms + ms;
    await new Promise(setImmediate);
    signal?.throwIfAborted();
    clock.ms = Math.max(clock.ms, atMs);
  };
  const sent = [];
  async function fetch(url, { method, headers }) {
    const { status = 200, body = '', headers: given = {} } = answers[sent.length] ?? {};
    sent.push({ origin: url.origin, method, status, headers: Object.fromEntries(headers) });
    if (status === 'drop') throw new TypeError('fetch failed');
    return new Response(body, { status, headers: { ...given } });
  }
  const api = createClient({
    baseUrl: BASE,
    token: () => ({ token: 'secret' }),
    headers: { 'X-Api-Key': 'secret' },
    concurrency: 3,
    clock: { now: clock.now, sleep },
    fetch,
  });
  // The User-Agent names the call, because it survives every redirect.
  await Promise.allSettled(
    calls.map(({ path, method }, i) =>
      api.fetch(path, { method, headers: { 'User-Agent': `${i}` } }),
    ),
  );
  return sent;
}

test('whatever the answers, every call ends, no secret leaves, and no POST is done twice', async () => {
  const calls = fc.array(call, { minLength: 1, maxLength: 10 });
  const answers = fc.array(answer, { maxLength: 40, size: 'max' });
  const property = fc.asyncProperty(calls, answers, async (calls, answers) => {
    const sent = await exchange(calls, answers);
    expect(JSON.stringify(sent.filter(({ origin }) => origin !== BASE))).not.toContain('secret');
    for (const i of calls.keys()) {
      const attempts = sent.filter(({ headers }) => headers['user-agent'] === `${i}`);
      const done = attempts.filter(
        ({ method, status }) => method === 'POST' && ![307, 401, 429].includes(status),
      );
      expect(attempts.length).toBeGreaterThan(0);
      expect(done.length).toBeLessThanOrEqual(1);
      expect(attempts.slice(0, -1).map(({ status }) => status)).not.toContain(402);
    }
  });
  await fc.assert(property, { seed: 1, numRuns: 300 });
});
