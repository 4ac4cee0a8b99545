import express from 'express';
import { memoryStore, quotagate } from 'quotagate';
import { flexibleStore } from 'quotagate/flexible';
import { RateLimiterMemory } from 'rate-limiter-flexible';
import { clockAt, later, listen, statuses } from '../support/http';
import { runRecipe } from '../support/recipes';

const key = (req) => req.id;
const ann: any = { id: 'ann' };

/** A limiter of 10 a minute, and the gate that replaces it. */
function pair(options = {}) {
  const limiter = new RateLimiterMemory({ points: 10, duration: 60 });
  const now = clockAt('12:00:20').now;
  const gate = quotagate({
    limit: 10,
    per: '60s',
    key,
    now,
    name: 'api',
    store: memoryStore(),
    ...options,
  });
  later(() => gate.close());
  const used = async () => [
    (await limiter.get('ann'))?.consumedPoints ?? 0,
    (await gate.usage(ann)).default.used,
  ];
  return { limiter, gate, used };
}

test.each(['Before', 'After'])('%s: each account gets five requests', async (heading) => {
  jest.spyOn(Date, 'now').mockImplementation(clockAt().now);
  const app = express().use((req: any, _res, next) => {
    req.account = { id: req.get('X-Account') };
    next();
  });
  await runRecipe('from-rate-limiter-flexible.md', heading, { app });
  const api = await listen(app.use((_req, res) => res.end()));
  for (const id of ['ann', 'bob']) {
    const seen = await statuses(6, () => api.get('/').set('X-Account', id));
    expect(seen).toEqual([200, 200, 200, 200, 200, 429]);
  }
});

test('each call in the table leaves the same count as the one that it replaces', async () => {
  const { limiter, gate, used } = pair();
  await Promise.all([limiter.consume('ann', 3), gate.charge(ann, { cost: 3 })]);
  expect(await used()).toEqual([3, 3]);
  await Promise.all([limiter.penalty('ann', 9), gate.adjust('default', 'ann', 9)]);
  expect(await used()).toEqual([12, 12]);
  await Promise.all([limiter.reward('ann', 4), gate.adjust('default', 'ann', -4)]);
  expect(await used()).toEqual([8, 8]);
  await Promise.all([limiter.delete('ann'), gate.reset('default', 'ann')]);
  expect(await used()).toEqual([0, 0]);
});

test('an override blocks for as long as block does', async () => {
  const { limiter, gate } = pair({ overrides: true });
  expect((await limiter.block('ann', 600)).msBeforeNext).toBe(600_000);
  await gate.override('default', 'ann', { block: true, for: '600s' });
  expect((await gate.charge(ann)).refusal.until).toBe('2027-01-01T12:10:20Z');
});

test('only the limiter starts its window at the first request, and counts a refusal', async () => {
  const { limiter, gate, used } = pair();
  expect((await limiter.consume('ann', 8)).msBeforeNext).toBe(60_000);
  await gate.charge(ann, { cost: 8 });
  await expect(limiter.consume('ann', 3)).rejects.toMatchObject({ remainingPoints: 0 });
  const refused = await gate.charge(ann, { cost: 3 });
  expect(refused).toMatchObject({ ok: false, refusal: { retry_after_sec: 40 } });
  expect(await used()).toEqual([11, 8]);
});

test("a shadow gate on the limiter's own backend keeps counts of its own", async () => {
  const { limiter } = pair();
  await limiter.consume('ann', 7);
  const store = flexibleStore(limiter);
  await pair({ store, shadow: true }).gate.charge(ann, { cost: 2 });
  expect((await pair({ store }).gate.usage(ann)).default.used).toBe(2);
  expect((await limiter.get('ann')).consumedPoints).toBe(7);
});
