import type { Counter } from '../counters/counter';
import { expectEqual, type Checks } from './fixture';

const STRANGE_KEYS = [
  ...['a', 'A', 'a ', ' a', 'a:b', 'a%3Ab', '{a}', '{a}b', '{}'],
  ...['a\0', 'a\0b', 'a\n', '*', "'", '"', '__proto__', 'constructor', '0', '00'],
  ...['é', 'e', '😀', '😁', '\ud800', '\ud801', '\ufffd'],
  ...['a', 'b'].map((last) => '界'.repeat(99) + last),
];

export const calendarChecks: Checks = {
  async 'counts up to the limit and no further'(fixture) {
    await fixture.expectHeld([fixture.counter()], [0]);
    await fixture.expectCharge([fixture.counter({ cost: 9 })], true, [9]);
    await fixture.expectCharge([fixture.counter()], true, [10]);
    await fixture.expectCharge([fixture.counter()], false, [10]);
  },

  async 'does not charge a refusal'(fixture) {
    await fixture.expectCharge([fixture.counter({ cost: 8 })], true, [8]);
    await fixture.expectCharge([fixture.counter({ cost: 5 })], false, [8]);
    await fixture.expectCharge([fixture.counter({ cost: 1 })], true, [9]);
  },

  async 'charges all counters or none'(fixture) {
    const counters = [10, 1, 10].map((limit, i) =>
      fixture.counter({ limit, key: `${i}` }, `l${i}`),
    );
    await fixture.expectCharge(counters, true, [1, 1, 1]);
    await fixture.expectCharge(counters, false, [1, 1, 1]);
    await fixture.expectHeld(counters, [1, 1, 1]);
  },

  async 'is atomic when charges race'(fixture) {
    const counters = [fixture.counter({ limit: 1000 }, 'wide'), fixture.counter({ limit: 25 })];
    expectEqual('100 charges at once', await fixture.race(Array(100).fill(counters)), 25);
    await fixture.expectHeld(counters, [25, 25]);
  },

  async 'keeps the count when the limit changes'(fixture) {
    await fixture.expectCharge([fixture.counter({ cost: 10 })], true, [10]);
    await fixture.expectCharge([fixture.counter({ limit: 5 })], false, [10]);
    await fixture.expectCharge([fixture.counter({ cost: 0, limit: Infinity })], true, [10]);
    await fixture.expectCharge([fixture.counter({ cost: 1e9, limit: Infinity })], true, [1e9 + 10]);
  },

  async 'refunds, but not below zero'(fixture) {
    const refund = (cost: number): unknown =>
      fixture.store.refund([fixture.counter({ cost })], fixture.nowMs);
    await refund(1);
    await fixture.expectCharge([fixture.counter({ cost: 5 })], true, [5]);
    await refund(2);
    await fixture.expectHeld([fixture.counter()], [3]);
    await refund(7);
    await fixture.expectCharge([fixture.counter({ cost: 10 })], true, [10]);
  },

  async 'keeps windows and limits apart'(fixture) {
    const earlier = fixture.counter({ cost: 4 });
    await fixture.expectCharge([earlier], true, [4]);
    await fixture.expectHeld([fixture.counter({}, 'other')], [0]);
    fixture.nowMs += 61_000;
    await fixture.expectCharge([fixture.counter({ cost: 6 })], true, [6]);
    await fixture.store.refund([{ ...earlier, cost: 1 }], fixture.nowMs);
    await fixture.expectHeld([earlier, fixture.counter()], [3, 6]);
  },

  async 'keeps strange keys apart'(fixture) {
    const counters = STRANGE_KEYS.map((key, i) =>
      fixture.counter({ key, cost: i + 1, limit: 100 }),
    );
    for (const counter of counters) await fixture.expectCharge([counter], true, [counter.cost]);
    await fixture.expectHeld(
      counters,
      counters.map(({ cost }) => cost),
    );
  },

  async 'resets one counter'(fixture) {
    const counters = [fixture.counter(), fixture.counter({ key: 'another' })];
    await fixture.expectCharge(counters, true, [1, 1]);
    await fixture.store.reset([counters[0]], fixture.nowMs);
    await fixture.expectHeld(counters, [0, 1]);
  },

  async 'expires a counter, and not before its time'(fixture) {
    const lasting = fixture.counter({}, 'lasting');
    const brief = fixture.briefCounter('brief');
    await fixture.expectCharge([brief, lasting], true, [1, 1]);
    await fixture.expectHeld([brief], [1]);
    await fixture.outlive(brief);
    await fixture.expectHeld([brief, lasting], [0, 1]);
  },
};

/** For a store that says how far it counts, or that offers the whole interface. */
export const largeCountChecks: Checks = {
  async 'counts exactly up to its largest number'(fixture) {
    const limit = fixture.store.maxCount ?? Number.MAX_SAFE_INTEGER;
    const counter = (cost: number): Counter[] => [fixture.counter({ cost, limit })];
    await fixture.expectCharge(counter(limit - 2), true, [limit - 2]);
    await fixture.expectCharge(counter(limit), false, [limit - 2]);
    await fixture.expectCharge(counter(2), true, [limit]);
    await fixture.expectCharge(counter(1), false, [limit]);
    await fixture.store.refund(counter(1), fixture.nowMs);
    await fixture.expectHeld(counter(0), [limit - 1]);
  },
};

/** For a store that offers the whole interface. */
export const longLifeChecks: Checks = {
  async "extends a counter's life, and never shortens it"(fixture) {
    const [raised, lowered] = ['raised', 'lowered'].map((name) => fixture.counter({}, name));
    const brief = fixture.briefCounter('brief');
    await fixture.expectCharge([fixture.briefCounter('raised'), lowered], true, [1, 1]);
    await fixture.expectCharge([raised, fixture.briefCounter('lowered'), brief], true, [2, 2, 1]);
    await fixture.outlive(brief);
    await fixture.expectHeld([raised, lowered], [2, 2]);
  },

  async 'keeps a counter for thousands of years'(fixture) {
    const endMs = Date.UTC(9000, 0);
    const window = { ...fixture.counter().window, endMs, expiresMs: endMs };
    await fixture.expectCharge([fixture.counter({ window })], true, [1]);
    await fixture.expectCharge([fixture.counter({ window })], true, [2]);
  },
};
