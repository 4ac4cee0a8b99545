import { randomUUID } from 'node:crypto';
import type { AlgorithmName, Counter, Tally } from '../counters/counter';
import { Series } from '../counters/series';
import type { Store } from '../stores/store';

/** On a minute, and far from the real time, which shows up a store that follows its own clock. */
const START_MS = Date.UTC(2001, 0, 1, 12);

/** A check's store, clock and counters. No two checks share a counter. */
export class Trial {
  nowMs = START_MS;
  private readonly gateName = `check-${randomUUID()}`;

  constructor(readonly store: Store) {}

  /** A counter in the current minute of the limit `name`. */
  counter(
    fields: Partial<Counter> = {},
    name = 'limit',
    algorithm: AlgorithmName = 'calendar',
  ): Counter {
    const window = new Series([this.gateName, name], 60_000, algorithm).at(this.nowMs);
    const { key = 'caller' } = fields;
    return { window, key, cost: 1, limit: 10, refill: 0, shard: key, ...fields };
  }

  async expectCharge(counters: Counter[], charged: boolean, used: Tally[]): Promise<void> {
    const result = await this.store.charge(counters, this.nowMs);
    expectEqual('charge', { charged: result.charged, used: result.used }, { charged, used });
  }

  async expectHeld(counters: Counter[], used: readonly Tally[]): Promise<void> {
    expectEqual('read', await this.store.read(counters, this.nowMs), used);
  }

  /** Starts all the charges at once, and gives how many were made. */
  async race(charges: readonly Counter[][]): Promise<number> {
    const results = charges.map(async (counters) => this.store.charge(counters, this.nowMs));
    return (await Promise.all(results)).filter(({ charged }) => charged).length;
  }
}

/** What a store must do, and the proof of it. */
export type Checks = Record<string, (trial: Trial) => Promise<void>>;

/** Compares as JSON, since a test runner's sandbox may have an `Array` of its own. */
export function expectEqual(what: string, actual: unknown, expected: unknown): void {
  const [got, wanted] = [JSON.stringify(actual), JSON.stringify(expected)];
  if (got !== wanted) throw new Error(`${what} gave ${got}; expected ${wanted}`);
}
