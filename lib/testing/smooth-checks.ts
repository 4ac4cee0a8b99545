import type { AlgorithmName, Counter } from '../counters/counter';
import { memoryStore } from '../stores/memory';
import { expectEqual, type Checks, type Trial } from './trial';

export const smoothChecks: Record<Exclude<AlgorithmName, 'calendar'>, Checks> = {
  sliding: {
    async 'weighs the window before'(trial) {
      const sliding = (cost: number): Counter => trial.counter({ cost }, 'limit', 'sliding');
      await trial.expectCharge([sliding(10)], true, [[10, 0]]);
      trial.nowMs += 89_999;
      await trial.expectCharge([sliding(5)], false, [[0, 10]]);
      trial.nowMs += 1;
      await trial.expectCharge([sliding(5)], true, [[5, 10]]);
      await trial.store.reset([sliding(0)], trial.nowMs);
      await trial.expectHeld([sliding(0)], [[0, 0]]);
    },
    'is atomic when charges race': (trial) => race(trial, 'sliding'),
    'agrees with the reference': (trial) => compare(trial, 'sliding'),
  },
  'token-bucket': {
    async 'refills steadily'(trial) {
      const bucket = (cost: number): Counter =>
        trial.counter({ cost, refill: 60 }, 'limit', 'token-bucket');
      await trial.expectCharge([bucket(10)], true, [[600_000, 60, trial.nowMs]]);
      trial.nowMs += 999;
      await trial.expectCharge([bucket(1)], false, [[540_060, 60, trial.nowMs]]);
      trial.nowMs += 1;
      await trial.expectCharge([bucket(1)], true, [[600_000, 60, trial.nowMs]]);
      await trial.store.refund([bucket(0.5)], trial.nowMs);
      await trial.expectHeld([bucket(0)], [[570_000, 60, trial.nowMs]]);
    },
    'is atomic when charges race': (trial) => race(trial, 'token-bucket'),
    'agrees with the reference': (trial) => compare(trial, 'token-bucket'),
  },
};

async function race(trial: Trial, algorithm: AlgorithmName): Promise<void> {
  const calendar = trial.counter({ limit: 1000 }, 'calendar');
  const counters = [calendar, trial.counter({ limit: 25, refill: 25 }, 'smooth', algorithm)];
  expectEqual('100 charges at once', await trial.race(Array(100).fill(counters)), 25);
  await trial.expectHeld([calendar], [25]);
}

/** The same run of charges, refunds, plan changes and waits, beside a calendar limit, on both. */
async function compare(trial: Trial, algorithm: AlgorithmName): Promise<void> {
  const reference = memoryStore();
  let seed = 1;
  const pick = (below: number): number => (seed = (seed * 48_271) % 2_147_483_647) % below;
  for (let step = 0; step < 200; step++) {
    trial.nowMs += pick(3) * pick(4000);
    const limit = [7, 20][pick(2)];
    const counters = [
      trial.counter({ cost: 1 + pick(4), limit, refill: limit }, 'smooth', algorithm),
      trial.counter({ limit: 8 }, 'calendar'),
    ];
    if (pick(6) === 0) {
      await reference.refund(counters, trial.nowMs);
      await trial.store.refund(counters, trial.nowMs);
    } else {
      const { charged, used } = await reference.charge(counters, trial.nowMs);
      await trial.expectCharge(counters, charged, [...used]);
    }
  }
}
