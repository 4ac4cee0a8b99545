import { memoryStore } from 'quotagate';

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
