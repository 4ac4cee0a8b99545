import { setTimeout as sleep } from 'node:timers/promises';
import { expectEqual, type Checks } from './trial';

const STRANGE_KEYS = [
  ...['a', 'A', 'a ', ' a', 'a:b', 'a%3Ab', '{a}', '{a}b', '{}'],
  ...['a\0', 'a\0b', 'a\n', '*', "'", '"', '__proto__', 'constructor', '0', '00'],
  ...['é', 'e', '😀', '😁', '\ud800', '\ud801', '\ufffd'],
  ...['a', 'b'].map((last) => '界'.repeat(99) + last),
];

const SHORT_LIFE_MS = 1000;
const EXPIRY_PATIENCE_MS = 4000;

export const calendarChecks: Checks = {
  async 'counts up to the limit and no further'(trial) {
    await trial.expectHeld([trial.counter()], [0]);
    await trial.expectCharge([trial.counter({ cost: 9 })], true, [9]);
    await trial.expectCharge([trial.counter()], true, [10]);
    await trial.expectCharge([trial.counter()], false, [10]);
  },

  async 'does not charge a refusal'(trial) {
    await trial.expectCharge([trial.counter({ cost: 8 })], true, [8]);
    await trial.expectCharge([trial.counter({ cost: 5 })], false, [8]);
    await trial.expectCharge([trial.counter({ cost: 1 })], true, [9]);
  },

  async 'charges all counters or none'(trial) {
    const counters = [10, 1, 10].map((limit, i) => trial.counter({ limit, key: `${i}` }, `l${i}`));
    await trial.expectCharge(counters, true, [1, 1, 1]);
    await trial.expectCharge(counters, false, [1, 1, 1]);
    await trial.expectHeld(counters, [1, 1, 1]);
  },

  async 'is atomic when charges race'(trial) {
    const counters = [trial.counter({ limit: 1000 }, 'wide'), trial.counter({ limit: 25 })];
    expectEqual('100 charges at once', await trial.race(Array(100).fill(counters)), 25);
    await trial.expectHeld(counters, [25, 25]);
  },

  async 'keeps the count when the limit changes'(trial) {
    await trial.expectCharge([trial.counter({ cost: 10 })], true, [10]);
    await trial.expectCharge([trial.counter({ limit: 5 })], false, [10]);
    await trial.expectCharge([trial.counter({ cost: 0, limit: Infinity })], true, [10]);
    await trial.expectCharge([trial.counter({ cost: 1e9, limit: Infinity })], true, [1e9 + 10]);
  },

  async 'refunds, but not below zero'(trial) {
    const refund = (cost: number): unknown =>
      trial.store.refund([trial.counter({ cost })], trial.nowMs);
    await refund(1);
    await trial.expectCharge([trial.counter({ cost: 5 })], true, [5]);
    await refund(2);
    await trial.expectHeld([trial.counter()], [3]);
    await refund(7);
    await trial.expectCharge([trial.counter({ cost: 10 })], true, [10]);
  },

  async 'keeps windows and limits apart'(trial) {
    const earlier = trial.counter({ cost: 4 });
    await trial.expectCharge([earlier], true, [4]);
    await trial.expectHeld([trial.counter({}, 'other')], [0]);
    trial.nowMs += 61_000;
    await trial.expectCharge([trial.counter({ cost: 6 })], true, [6]);
    await trial.store.refund([{ ...earlier, cost: 1 }], trial.nowMs);
    await trial.expectHeld([earlier, trial.counter()], [3, 6]);
  },

  async 'keeps strange keys apart'(trial) {
    const counters = STRANGE_KEYS.map((key, i) => trial.counter({ key, cost: i + 1, limit: 100 }));
    for (const counter of counters) await trial.expectCharge([counter], true, [counter.cost]);
    await trial.expectHeld(
      counters,
      counters.map(({ cost }) => cost),
    );
  },

  async 'resets one counter'(trial) {
    const counters = [trial.counter(), trial.counter({ key: 'another' })];
    await trial.expectCharge(counters, true, [1, 1]);
    await trial.store.reset([counters[0]], trial.nowMs);
    await trial.expectHeld(counters, [0, 1]);
  },

  async 'expires a counter, and not before its time'(trial) {
    const lasting = trial.counter({}, 'lasting');
    const { window } = trial.counter();
    const brief = trial.counter({ window: { ...window, expiresMs: trial.nowMs + SHORT_LIFE_MS } });
    await trial.expectCharge([brief, lasting], true, [1, 1]);
    await trial.expectHeld([brief], [1]);
    // A store may expire by the gate's clock or by its own, so both move.
    for (let waitedMs = 0; waitedMs < SHORT_LIFE_MS + EXPIRY_PATIENCE_MS; waitedMs += 100) {
      await sleep(100);
      trial.nowMs += 100;
      if ((await trial.store.read([brief], trial.nowMs))[0] === 0) break;
    }
    await trial.expectHeld([brief, lasting], [0, 1]);
  },
};
