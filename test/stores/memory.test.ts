import express from 'express';
import fc from 'fast-check';
import { memoryStore, quotagate } from 'quotagate';
import { byKey, catchWarnings, clockAt, serve, statuses } from '../support/http';

const windowOf = (algorithm, more = {}) => ({
  id: algorithm,
  previousId: `${algorithm} before`,
  algorithm,
  startMs: 0,
  endMs: 30_000,
  nextEndMs: 60_000,
  expiresMs: 90_000,
  ...more,
});

const counter = (window, key, more = {}) => ({
  window,
  key,
  shard: key,
  cost: 1,
  limit: 2,
  refill: 2,
  ...more,
});

describe('slots', () => {
  const slot = (holder, more = {}) => counter(windowOf('concurrent'), 'a', { holder, ...more });

  test('are held until they are freed, or their lease ends', () => {
    const store: any = memoryStore();
    const take = (holder, nowMs) => store.charge([slot(holder)], nowMs);
    expect(['x', 'y', 'z', 'x'].map((holder) => take(holder, 0).charged)).toEqual([
      true,
      true,
      false,
      true,
    ]);
    store.refund([slot('y')], 1);
    store.refund([slot('y')], 1);
    expect(take('z', 10_000)).toMatchObject({ charged: true, used: [2] });
    expect([29_999, 30_000, 40_000].map((ms) => store.read([slot('')], ms)[0])).toEqual([2, 1, 0]);
  });

  test('last as long as they are renewed, whatever the limit has become', () => {
    const store: any = memoryStore();
    store.charge([slot('x')], 0);
    for (let ms = 20_000; ms < 300_000; ms += 20_000) {
      expect(store.charge([slot('x', { limit: 0 })], ms)).toMatchObject({
        charged: true,
        used: [1],
      });
    }
    store.reset([slot('')], 300_000);
    expect(store.read([slot('')], 300_000)).toEqual([0]);
  });

  test('are not taken by a refused charge, or by one that costs nothing', () => {
    const store: any = memoryStore();
    const spent = counter(windowOf('calendar'), 'a', { limit: 0 });
    expect(store.charge([slot('x'), spent], 0)).toMatchObject({ charged: false, used: [0, 0] });
    expect(store.charge([slot('x', { cost: 0 })], 0)).toMatchObject({ charged: true, used: [0] });
  });
});

test('a window lasts until the latest expiry that it was given', () => {
  const store: any = memoryStore();
  const charge = (key, expiresMs) =>
    store.charge([counter(windowOf('calendar', { expiresMs }), key)], 0);
  charge('a', 90_000);
  charge('a', 500_000);
  charge('b', 90_000);
  const read = (nowMs) => store.read([counter(windowOf('calendar'), 'a')], nowMs);
  expect([read(499_999), read(500_000)]).toEqual([[2], [0]]);
});

describe('a full store', () => {
  const as = (key) => ({ headers: { 'x-key': `${key}` } });

  function fullGate(limit, storeOptions = {}) {
    catchWarnings();
    const clock = clockAt();
    const store = memoryStore({ maxKeys: 2, ...storeOptions });
    return {
      clock,
      gate: quotagate({ store, limits: { only: { key: byKey, ...limit } }, now: clock.now }),
    };
  }

  test.each(['calendar', 'sliding', 'token-bucket'])(
    'serves a newcomer to a %s limit after a flood, and limits it',
    async (algorithm) => {
      const { gate } = fullGate({ limit: 5, per: 'day', algorithm });
      for (let i = 0; i < 3000; i++) await gate.charge(as(i));
      const api = await serve(express, gate);
      expect(await statuses(5, () => api.get('/').set('X-Key', '0'))).toEqual([
        200, 200, 200, 200, 429,
      ]);
      const seen = await statuses(6, () => api.get('/').set('X-Key', 'newcomer'));
      expect([seen[0], seen[5]]).toEqual([200, 429]);
    },
  );

  test('gives a caller who shares no fresh count when room comes free', async () => {
    const { gate } = fullGate({ limit: 1, per: 'day' });
    const [first] = [
      await gate.charge(as('a')),
      await gate.charge(as('b')),
      await gate.charge(as('c')),
    ];
    await first.refund();
    expect((await gate.charge(as('c'))).ok).toBe(false);
    await gate.reset('only', 'c');
    expect([(await gate.charge(as('c'))).ok, (await gate.charge(as('c'))).ok]).toEqual([
      true,
      false,
    ]);
  });

  test.each(['share', 'deny', 'allow'])("keeps what is settled, under '%s'", async (whenFull) => {
    const { gate } = fullGate({ limit: 10, per: 'day' }, { whenFull });
    for (const key of 'ab') await gate.charge(as(key));
    await (await gate.charge(as('c'), { cost: 0 })).settle({ only: 10 });
    expect((await gate.charge(as('c'))).refusal.status).toBe(429);
  });

  test.each([
    { limit: 3, per: '10s' },
    { limit: 3, per: '10s', algorithm: 'sliding' },
    { limit: 3, per: '10s', algorithm: 'token-bucket' },
    { concurrent: 2 },
  ])('admits nothing that a roomy one would refuse, for %p', async (limit) => {
    const step = fc.record({ key: fc.nat(5), afterMs: fc.nat(1500), isRefunded: fc.boolean() });
    const property = fc.asyncProperty(
      fc.array(step, { minLength: 60, maxLength: 80 }),
      async (steps) => {
        const { gate, clock } = fullGate(limit);
        const roomy = quotagate({ limits: { only: { key: byKey, ...limit } }, now: clock.now });
        const held = [];
        for (const { key, afterMs, isRefunded } of steps) {
          clock.advance(afterMs);
          if (isRefunded && afterMs % 2) {
            for (const charge of held.shift() ?? []) await charge.refund();
          }
          const charge = await gate.charge(as(key));
          if (!charge.ok) continue;
          held.push([charge, await roomy.charge(as(key))]);
          expect(held.at(-1)[1].ok).toBe(true);
        }
        await Promise.all([gate.close(), roomy.close()]);
      },
    );
    await fc.assert(property, { seed: 3, numRuns: 30 });
  });
});
