import express from 'express';
import { memoryStore, meter, quotagate } from 'quotagate';
import { clockAt, serve } from '../support/http';

const rate = { limit: 60, per: 'minute' };
const daily = { limit: 1000, per: 'day' };
const plans = { plans: ['free', 'pro'], plan: () => 'pro' };
const twoBuckets = { buckets: { small: ['rate'], large: ['daily'] }, bucket: 'small' };

/** A gate of 60 a minute and 1,000 a day, with `change` made to its rate. */
const gateWith = (change = {}, options = {}) =>
  quotagate({
    key: () => 'ann',
    store: memoryStore(),
    limits: { rate: { ...rate, ...change }, daily },
    now: clockAt().now,
    ...options,
  } as any);

test.each([
  ['', () => gateWith({}, { cost: 100 })],
  ["route 'POST /a': ", () => gateWith({}, { routes: { 'POST /a': { cost: 100 } } })],
  ['gate.route(): ', () => gateWith().route({ cost: 100 })],
  ['', () => meter({ limits: { rate, daily }, cost: 100 } as any)],
])('a cost that can never fit throws, with its place and the fix (%#)', (place, make) => {
  expect(make).toThrow(
    `quotagate: ${place}a cost of 100 can never fit limit 'rate', which allows at most 60; ` +
      'name the limits that should pay it, as in cost: { daily: 100 }',
  );
});

test.each([
  [{}, {}, { cost: { rate: 61 } }, /cost of 61 .* at most 60; lower it/],
  [{}, {}, { cost: 1001 }, /cost of 1001 .*; lower it/],
  [{}, {}, { reserve: { daily: 1001 } }, /reserve of 1001 .*'daily'/],
  [{}, {}, { cost: { rate: 30 }, reserve: { rate: 31 } }, /cost and reserve of 61/],
  [{}, {}, { cost: () => 0, reserve: { rate: 61 } }, /a reserve of 61/],
  [{ limit: { free: 0, pro: 90 } }, plans, { cost: 100 }, /at most 90/],
  [{ overage: 39 }, {}, { cost: 100 }, /at most 99/],
  [{ algorithm: 'token-bucket', burst: 5 }, {}, { cost: 6 }, /at most 5/],
  [{}, { overrides: true }, { cost: 100 }, /daily: 100/],
  [{}, twoBuckets, { cost: 100 }, /'rate'.*lower it/],
  [{}, twoBuckets, { cost: 1001, bucket: () => 'large' }, /can never fit/],
])('with the rate %j and %j, the route %j throws', (change, options, route, error) => {
  const gate = gateWith(change, options);
  expect(() => gate.route(route)).toThrow(error);
});

test('an amount reaches the other limits of its unit, so they are offered as no fix', () => {
  const limits = { rate: { ...rate, unit: 'tokens' }, daily: { ...daily, unit: 'tokens' } };
  for (const cost of [100, { daily: 100 }]) {
    expect(() => gateWith({}, { limits, cost })).toThrow(/'rate'.*lower it/);
  }
});

test.each([
  [{}, {}, { cost: 60 }],
  [{}, {}, { cost: { daily: 100 } }],
  [{}, {}, { cost: 100, skip: true }],
  [{ limit: { free: 1, pro: 100 } }, plans, { cost: 100 }],
  [{ limit: () => 100 }, {}, { cost: 100 }],
  [{ overage: 40 }, {}, { cost: 100 }],
  [{ overage: () => 40 }, {}, { cost: 100 }],
  [{ algorithm: 'token-bucket', burst: 100 }, {}, { cost: 100 }],
  [{ algorithm: 'token-bucket', limit: Infinity, burst: 1 }, {}, { cost: 100 }],
  [{ shadow: true }, {}, { cost: 100 }],
  [{ spillTo: 'daily' }, {}, { cost: 1060 }],
  [{ limit: undefined, per: undefined, concurrent: 1 }, {}, { cost: 100 }],
  [
    { limit: undefined, per: undefined, grants: () => [{ id: 'a', amount: 100 }] },
    {},
    { cost: 100 },
  ],
  [{ limit: undefined, per: undefined, once: () => 'id' }, {}, { cost: 100 }],
  [{}, twoBuckets, { cost: 100, bucket: 'large' }],
  [{}, twoBuckets, { cost: 100, bucket: () => 'large' }],
])('with the rate %j and %j, the route %j is served', async (change, options, route) => {
  const api = await serve(express, gateWith(change, options).route(route));
  await api.get('/').expect(200);
});

test('a cost by name is allowed where an override can make room for it', async () => {
  const gate = gateWith({}, { overrides: true });
  const api = await serve(express, gate.route({ cost: { rate: 100 } }));
  await api.get('/').expect(403);
  await gate.override('rate', 'ann', { limit: 100 });
  await api.get('/').expect(200);
});

test('a limit of 0, and gate.charge, refuse and do not throw', async () => {
  await (await serve(express, gateWith({ limit: 0 }, { cost: 5 }))).get('/').expect(403);
  expect((await gateWith().charge({}, { cost: 100 })).refusal.error).toBe('cost_exceeds_limit');
});
