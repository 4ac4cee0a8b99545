import { createClient } from 'quotagate/client';
import { listen, send, tally } from '../support/http';
import { virtualTime } from '../support/virtual-time';
import { always, scripted, times } from './scripted-api';

const BUSY = { error: 'too_many_concurrent', limit_name: 'streams' };
const busy = [429, { 'Retry-After': '1' }, BUSY];
const post = (api, json = {}) => api.json('/', { method: 'POST', json });
const statusesOf = (time) => tally(time.sent.map(({ status }) => status));

describe('too_many_concurrent', () => {
  test.each([
    ['no usage headers', {}],
    ['a rate as well', { 'X-RateLimit-Remaining': 999, 'X-RateLimit-Reset': 60 }],
  ])('a backlog keeps the slots full and is seldom refused, with %s', async (_what, headers) => {
    const seen = { running: 0, refused: 0, alongsideOthers: 0 };
    const { url } = await listen((_req, res) => {
      res.setHeaders(new Headers(headers));
      if (seen.running === 3) {
        return (seen.refused++, send(res.setHeader('Retry-After', 1), 429, BUSY));
      }
      if (seen.running++ > 0) seen.alongsideOthers++;
      setTimeout(() => (seen.running--, send(res, 200, {})), 25);
    });
    const api = createClient({ baseUrl: url, retries: 1, concurrency: 10 });
    await times(90, () => post(api));
    expect(seen.refused).toBeGreaterThan(0);
    expect(seen.refused).toBeLessThan(45);
    expect(seen.alongsideOthers).toBeGreaterThan(20);
  });

  test('slots that are held long cost one request a second, and no retries', async () => {
    let freeAtMs = 0;
    const { api, time } = await scripted(() => {
      if (time.ms < freeAtMs) return busy;
      freeAtMs = time.ms + 20_000;
      return [200];
    });
    await times(10, () => post(api));
    expect(statusesOf(time)[200]).toBe(10);
    expect(statusesOf(time)[429]).toBeLessThan(200);
    expect(time.ms - time.startMs).toBeLessThan(9 * 23_000);
  });

  test('a queue that stands still for maxWaitSec gives up, all of it', async () => {
    const { api, time } = await scripted(always(busy), { maxWaitSec: 30 });
    const codes = await times(40, () => post(api).catch(({ code }) => code));
    expect(tally(codes)).toEqual({ too_many_concurrent: 40 });
    expect(time.ms - time.startMs).toBeGreaterThanOrEqual(30_000);
    expect(time.ms - time.startMs).toBeLessThan(40_000);
  });

  test('retries: 0 sends nothing twice', async () => {
    const { api, requests } = await scripted(always(busy), { retries: 0 });
    await expect(post(api)).rejects.toMatchObject({ code: 'too_many_concurrent' });
    expect(requests).toHaveLength(1);
  });
});

describe('a limit in tokens', () => {
  /** 1,000 tokens a minute, beside a rate of requests that is never reached. */
  async function tokenApi() {
    const time = virtualTime('12:00:00');
    const usedByMinute = {};
    const { url } = await time.listen((req, res) => {
      const minute = Math.floor(time.ms / 60_000);
      const used = (usedByMinute[minute] ?? 0) + Number(req.headers['x-tokens']);
      if (used <= 1000) usedByMinute[minute] = used;
      res.setHeader('X-RateLimit-Remaining', 500).setHeader('X-RateLimit-Reset', (minute + 1) * 60);
      res.setHeader('X-RateLimit-Remaining-Tokens', 1000 - usedByMinute[minute]);
      if (used <= 1000) return send(res, 200, {});
      res.setHeader('Retry-After', Math.ceil((minute + 1) * 60 - time.ms / 1000));
      send(res, 429, { error: 'rate_limited' });
    });
    const api = createClient({ baseUrl: url, ...time.client() });
    return { time, spend: (tokens) => api.json('/', { headers: { 'X-Tokens': `${tokens}` } }) };
  }

  test('a backlog of many windows finishes in as many, without flooding the API', async () => {
    const { time, spend } = await tokenApi();
    await times(100, () => spend(100));
    expect(statusesOf(time)[200]).toBe(100);
    expect(statusesOf(time)[429]).toBeLessThan(150);
    expect(time.ms - time.startMs).toBeLessThan(10 * 60_000);
  });

  test('a large request is not starved by the small ones behind it', async () => {
    const { time, spend } = await tokenApi();
    await spend(1000);
    const large = spend(900).then(() => time.ms);
    await times(60, () => spend(100));
    expect((await large) - time.startMs).toBeLessThan(2 * 60_000);
  });
});
