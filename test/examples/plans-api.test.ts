import { createPlansApi } from '../../docs/examples/plans/plans-api';
import { clockAt, listen, statuses, tally } from '../support/http';
import { load } from '../support/shared';

async function start() {
  const clock = clockAt();
  const api = await listen(createPlansApi({ now: clock.now }).app);
  return {
    api,
    clock,
    check: (key, text: any = 'hello') =>
      api.post('/spam/check').set('X-Api-Key', key).send({ text }),
    batch: (key, count) =>
      api
        .post('/spam/batch')
        .set('X-Api-Key', key)
        .send({ items: Array(count).fill({ text: 'hi' }) }),
    usage: async (key) => (await api.get('/usage').set('X-Api-Key', key).expect(200)).body,
  };
}

test.each([
  ['free', 60, 100],
  ['basic', 60, 1000],
  ['pro', 600, 10_000],
  ['business', 1800, 50_000],
])('the %s account gets %d a minute and %d a day', async (account, rate, daily) => {
  const { check, usage } = await start();
  await check(`${account}-key-1`)
    .expect('X-RateLimit-Limit', `${rate}`)
    .expect('X-RateLimit-Remaining', `${rate - 1}`)
    .expect('X-Quota-Limit', `${daily}`);
  expect(await usage(`${account}-key-1`)).toMatchObject({
    rate: { limit: rate },
    daily: { limit: daily },
  });
});

test('a response echoes the quota, and neither bad requests nor /usage spend any', async () => {
  const { check, usage } = await start();
  await check('nobody').expect(401);
  await check('free-key-1', 42).expect(422);
  await usage('free-key-1');
  await check('free-key-1', 'Click here').expect({
    spam: true,
    quota: { limit: 100, used: 1, reset: '2027-01-02T00:00:00Z' },
  });
});

test("a batch costs its items against the account's day and one against the key's minute", async () => {
  const { batch, usage, clock } = await start();
  await batch('free-key-1', 60).expect(200);
  expect((await batch('free-key-2', 41).expect(429)).body).toMatchObject({
    error: 'daily_quota_exceeded',
    plan: 'free',
    limit: 100,
    used: 60,
  });
  expect((await batch('free-key-2', 100).expect(429)).body.error).toBe('daily_quota_exceeded');
  expect((await batch('pro-key-1', 101).expect(422)).body.details).toMatchObject({
    rule: 'maxItems',
    limit: 100,
  });
  await batch('free-key-2', 40).expect(200);
  expect(await usage('free-key-2')).toMatchObject({ rate: { used: 1 }, daily: { used: 100 } });
  clock.set('2027-01-02T00:00:00Z');
  await batch('free-key-2', 100).expect(200);
});

test('Basic gets 60 calls in a row on each key', async () => {
  const { check, clock } = await start();
  expect(tally(await statuses(60, () => check('basic-key-1')))).toEqual({ 200: 60 });
  clock.advance(30_000);
  expect((await check('basic-key-1').expect('Retry-After', '30')).body.error).toBe(
    'rate_limit_exceeded',
  );
  await check('basic-key-2').expect(200);
});

test('ceilings stop floods of free requests, by account and by address', async () => {
  const { api, check } = await start();
  const asFree = (req) => (req.headers['x-api-key'] = 'free-key-1');
  api.server.prependListener('request', asFree);
  expect(tally(await load(5001, 16, () => `${api.url}/usage`))).toEqual({ 200: 5000, 429: 1 });
  api.server.off('request', asFree);
  expect(tally(await load(1000, 16, () => `${api.url}/usage`))).toEqual({ 401: 999, 429: 1 });
  await check('pro-key-1').expect(429).expect('X-RateLimit-Bucket', 'address');
}, 60_000);

test('it publishes its limits', async () => {
  await (
    await start()
  ).api
    .get('/limits')
    .expect(/`daily` \| day \| 100 \| 1,000 \| 10,000 \| 50,000[^]*POST \/spam\/batch/);
});
