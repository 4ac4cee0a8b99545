import express from 'express';
import { quotagate } from 'quotagate';
import { createClient } from 'quotagate/client';
import { createPlansApi } from '../../docs/examples/plans/plans-api';
import { createWorkspaceApi } from '../../docs/examples/workspace/workspace-api';
import { clockAt, listen, tally, until } from '../support/http';
import { virtualTime } from '../support/virtual-time';
import { always, scripted, times } from './scripted-api';

const stoppedClock = { now: () => 0, sleep: () => new Promise<void>(() => {}) };
const statusesOf = (time) => tally(time.sent.map(({ status }) => status));

function workspaceClient(baseUrl, id, options) {
  const login = createClient({ baseUrl, ...options });
  const token = async () => {
    const grant: any = await login.json('/v1/token', {
      method: 'POST',
      json: { key_id: id, key_secret: `${id}-secret` },
    });
    return { token: grant.token, expiresIn: grant.expires_in };
  };
  return createClient({ baseUrl, token, ...options });
}
const createPage = (api) => (i) =>
  api.json('/v1/pages', { method: 'POST', json: { title: `${i}` } });

test('three times the budget, started at once, needs one exchange and meets no 429', async () => {
  const time = virtualTime('12:00:23.300');
  const { url } = await time.listen(createWorkspaceApi({ now: time.now, per: '10s' }).app);
  const waits = [];
  const api = workspaceClient(url, 'acme-import', {
    ...time.client(),
    onWait: (wait) => waits.push(wait),
  });
  await times(1800, createPage(api));
  expect(statusesOf(time)).toEqual({ 200: 1, 201: 1800 });
  expect(waits).toMatchObject([
    { reason: 'pacing', queued: 1200 },
    { reason: 'pacing', queued: 600 },
  ]);
  // The third window opens at 12:00:40.
  expect(time.ms).toBeLessThanOrEqual(Date.UTC(2027, 0, 1, 12, 0, 41));
}, 60_000);

test('two clients that share a budget both finish', async () => {
  const time = virtualTime();
  const { url } = await time.listen(createWorkspaceApi({ now: time.now, per: '10s' }).app);
  const clients = ['acme-import', 'acme-sync'].map((id) => workspaceClient(url, id, time.client()));
  await Promise.all(clients.map((api) => times(1000, createPage(api))));
  expect(statusesOf(time)[201]).toBe(2000);
}, 60_000);

test('a spent day comes back at once, with its reset time', async () => {
  const time = virtualTime('12:00:00');
  const { url } = await time.listen(createPlansApi({ now: time.now }).app);
  const api = createClient({
    baseUrl: url,
    headers: { 'X-Api-Key': 'free-key-1' },
    ...time.client(),
  });
  await api.json('/spam/batch', {
    method: 'POST',
    json: { items: Array(100).fill({ text: 'hi' }) },
  });
  await expect(
    api.json('/spam/check', { method: 'POST', json: { text: 'hi' } }),
  ).rejects.toMatchObject({
    name: 'ApiError',
    code: 'daily_quota_exceeded',
    reset: '2027-01-02T00:00:00Z',
    retryAfterSec: 43_200,
  });
  expect(time.ms).toBe(time.startMs);
});

test("a plan's rate meets no 429", async () => {
  const time = virtualTime();
  const { url } = await time.listen(createPlansApi({ now: time.now }).app);
  const api = createClient({
    baseUrl: url,
    headers: { 'X-Api-Key': 'basic-key-1' },
    ...time.client(),
  });
  await times(150, () => api.json('/spam/check', { method: 'POST', json: { text: 'hi' } }));
  expect(statusesOf(time)).toEqual({ 200: 150 });
  expect(time.ms).toBeLessThan(Date.UTC(2027, 0, 1, 12, 3));
});

async function limited(options, skewMs = 0) {
  const time = virtualTime();
  const gate = quotagate({ now: time.now, ...options });
  const { url } = await time.listen(
    express().use(gate, (_req, res) => setTimeout(() => res.json({}), Math.random() * 3)),
  );
  const client = () => createClient({ baseUrl: url, ...time.client(skewMs) });
  return { time, client, api: client() };
}

test.each([
  ['the IETF fields', { headers: 'ietf-10' }, 0],
  ['a clock that is an hour fast', {}, 3_600_000],
  ['a clock that is a little fast', {}, 900],
  ['a clock that is slow', {}, -45_000],
  ['a sliding limit', { algorithm: 'sliding' }, 0],
  ['a token bucket', { algorithm: 'token-bucket' }, 0],
])('pacing works with %s', async (_what, options, skewMs) => {
  const { api, time } = await limited({ limit: 20, per: '30s', ...options }, skewMs);
  await times(70, (i) => api.json(`/items/${i}`));
  expect(statusesOf(time)).toEqual({ 200: 70 });
  expect(time.ms - time.startMs).toBeLessThan(options.algorithm === 'sliding' ? 180_000 : 120_000);
});

test('a spent bucket holds back neither another bucket nor a free route', async () => {
  const { api, time } = await limited({
    limits: { few: { limit: 2, per: 'minute' }, many: { limit: 50, per: 'minute' } },
    buckets: { few: ['few'], many: ['many'] },
    bucket: 'many',
    routes: { '/exports': { bucket: 'few' }, '/health': { skip: true } },
  });
  for (const path of ['/health', '/exports', '/pages']) await api.json(path);
  await Promise.all(
    ['/exports', '/pages', '/health'].map((path) => times(5, () => api.json(path))),
  );
  expect(statusesOf(time)).toEqual({ 200: 18 });
  expect(
    tally(time.sent.filter(({ atMs }) => atMs > time.startMs).map(({ path }) => path)),
  ).toEqual({ '/exports': 4 });
});

test('a token bucket and a rate together meet no 429', async () => {
  const spike = { algorithm: 'token-bucket', limit: 10, burst: 20, per: 'second' };
  const { api, time } = await limited({ limits: { rate: { limit: 60, per: 'minute' }, spike } });
  await times(150, () => api.json('/'));
  expect(statusesOf(time)).toEqual({ 200: 150 });
  expect(time.ms).toBeLessThan(Date.UTC(2027, 0, 1, 12, 3));
});

test('clients on a small shared budget starve none of their requests', async () => {
  const { client, time } = await limited({ limit: 10, per: 'minute' });
  await Promise.all(
    [60, 25, 1].map((count) => ((api) => times(count, () => api.json('/')))(client())),
  );
  expect(statusesOf(time)[200]).toBe(86);
});

test('an API with no limits is not called one request at a time', async () => {
  const held = [];
  let calls = 0;
  const { url } = await listen((_req, res) => (++calls <= 2 ? res.end() : held.push(res)));
  const api = createClient({ baseUrl: url, concurrency: 8 });
  const all = times(10, () => api.fetch('/'));
  await until(() => held.length === 8);
  for (const res of held) res.end();
  expect(await all).toHaveLength(10);
});

test.each([200, 302, 401, 404, 500])(
  'after one %d with no usage headers, requests go `concurrency` at a time',
  async (status) => {
    const held = [];
    let calls = 0;
    const { url } = await listen((_req, res) => {
      res.statusCode = status;
      return ++calls === 1 ? res.end() : held.push(res);
    });
    const api = createClient({ baseUrl: url, concurrency: 8, retries: 0, clock: stoppedClock });
    const all = times(9, (i) => api.fetch(`/items/${i}`));
    await until(() => held.length === 8);
    for (const res of held) res.end();
    expect(tally((await all).map((response) => response.status))).toEqual({ [status]: 9 });
  },
);

test.each([
  ['no usage headers', {}],
  ['a budget', { 'X-RateLimit-Remaining': 50, 'X-RateLimit-Reset': 60 }],
])('a first request that hangs holds back no others, with %s', async (_what, headers) => {
  let hung;
  const { url } = await listen((req, res) =>
    req.url === '/hang' ? (hung = res) : res.writeHead(200, headers).end('1'),
  );
  const api = createClient({ baseUrl: url });
  const first = api.json('/hang');
  expect(await times(3, () => api.json('/'))).toEqual([1, 1, 1]);
  hung.end('0');
  expect(await first).toBe(0);
});

test('a hung request that took the last of a budget holds others only until the reset', async () => {
  const arrivalsMs = [];
  const { url } = await listen((req, res) => {
    arrivalsMs.push(clock.ms);
    const headers = { 'X-RateLimit-Remaining': 1, 'X-RateLimit-Reset': 30 };
    if (req.url !== '/hang') res.writeHead(200, headers).end();
  });
  const sleep = async (ms) => (await until(() => arrivalsMs.length === 2), clock.advance(ms));
  const clock = clockAt();
  const api = createClient({ baseUrl: url, clock: { now: clock.now, sleep }, retries: 0 });
  await api.fetch('/');
  api.fetch('/hang').catch(() => {});
  await api.fetch('/');
  expect(arrivalsMs[2] - arrivalsMs[0]).toBe(30_000);
});

test.each([
  [{ RateLimit: '"a";a=0;w=1' }, 1000],
  [{ RateLimit: '"a";r=0;t=2', 'RateLimit-Policy': '"a";q=5;qu="requests"' }, 2000],
  [{ RateLimit: 'limit=5, remaining=0, reset=3' }, 3000],
  [{ 'RateLimit-Remaining': 0, 'RateLimit-Reset': 4 }, 4000],
  [{ RateLimit: '"a";r=0;t=2', 'RateLimit-Policy': '"a";q=5;qu="tokens"' }, 0],
  [{ RateLimit: '"a";r=0;t=2', 'RateLimit-Policy': '"a";q=5;quotagate-unit="tokens"' }, 0],
  [{ 'X-RateLimit-Remaining-Tokens': 0, 'X-RateLimit-Reset-Tokens': 30 }, 0],
])('after a success with %p, the next request waits %d ms', async (headers, waitMs) => {
  const { api, time } = await scripted(always([200, headers]));
  await times(2, () => api.json('/'));
  expect(time.sent[1].atMs - time.startMs).toBe(waitMs);
});

test('a signal takes a request out of the queue, and its timer with it', async () => {
  const headers = { 'X-RateLimit-Remaining': 0, 'X-RateLimit-Reset': 100 };
  const { url } = await listen((_req, res) => res.writeHead(200, headers).end());
  const sleeps = [];
  const clock = {
    now: Date.now,
    sleep: (_ms, signal) => new Promise<void>(() => sleeps.push(signal)),
  };
  const api = createClient({ baseUrl: url, clock });
  await api.fetch('/');
  const controller = new AbortController();
  const queued = api.fetch('/', { signal: controller.signal });
  await until(() => sleeps.length === 1);
  controller.abort('enough');
  await expect(queued).rejects.toBe('enough');
  expect(sleeps[0].aborted).toBe(true);
});
