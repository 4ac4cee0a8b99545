import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import type { AlgorithmName, Counter, Tally, Window } from '../counters/counter';
import { DAY_MS } from '../counters/period';
import { Series } from '../counters/series';
import type { InternalStore } from '../stores/store';

/** On a minute, and far from the real time, which shows up a store that follows its own clock. */
const START_MS = Date.UTC(2001, 0, 1, 12);

const RACING_STORES = 4;
const SHORT_LIFE_MS = 1000;
const EXPIRY_PATIENCE_MS = 4000;

/** A check's store, clock and counters. No two checks share a counter. */
export class Fixture {
  nowMs = START_MS;
  readonly gateName = `check-${randomUUID()}`;

  /** @param open Gives another store object, as another process would have. */
  constructor(
    readonly store: InternalStore,
    private readonly open: () => Promise<InternalStore>,
  ) {}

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

  /** A window of the limit `name` that outlasts any check's clock. It expires after a day. */
  longWindow(name: string): Window {
    return new Series([this.gateName, name], DAY_MS).at(START_MS);
  }

  /** Names a set of slots or holds, whose leases last a minute. */
  leaseWindow(name: string): Window {
    return new Series([this.gateName, name], 60_000, 'concurrent').at(this.nowMs);
  }

  /** A counter of the limit `name` that expires in a moment. */
  briefCounter(name: string): Counter {
    const { window } = this.counter({}, name);
    return this.counter({ window: { ...window, expiresMs: this.nowMs + SHORT_LIFE_MS } });
  }

  /** Waits for a brief counter to expire, by the gate's clock or the store's own: both move. */
  async outlive(brief: Counter): Promise<void> {
    for (let waitedMs = 0; waitedMs < SHORT_LIFE_MS + EXPIRY_PATIENCE_MS; waitedMs += 100) {
      await sleep(100);
      this.nowMs += 100;
      if ((await this.store.read([brief], this.nowMs))[0] === 0) return;
    }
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
    const stores = await this.sharingStores();
    const results = charges.map(async (counters, i) =>
      stores[i % stores.length].charge(counters, this.nowMs),
    );
    return (await Promise.all(results)).filter(({ charged }) => charged).length;
  }

  /** Objects that hold the same counters. One alone may queue its calls, and so hide a race. */
  private async sharingStores(): Promise<InternalStore[]> {
    const marker = [this.counter({}, 'shared')];
    await this.store.charge(marker, this.nowMs);
    const stores = [this.store];
    while (stores.length < RACING_STORES) {
      const other = await this.open();
      const [seen] = await other.read(marker, this.nowMs);
      if (seen === 0) break;
      stores.push(other);
    }
    return stores;
  }
}

/** What a store must do, and the proof of it. */
export type Checks = Record<string, (fixture: Fixture) => Promise<void>>;

/** Gives the same run of whole numbers, each under `below`, every time. */
export function seededPicker(): (below: number) => number {
  let seed = 1;
  return (below) => (seed = (seed * 48_271) % 2_147_483_647) % below;
}

/** Compares as JSON, since a test runner's sandbox may have an `Array` of its own. */
export function expectEqual(what: string, actual: unknown, expected: unknown): void {
  const [got, wanted] = [JSON.stringify(actual), JSON.stringify(expected)];
  if (got !== wanted) throw new Error(`${what} gave ${got}; expected ${wanted}`);
}
