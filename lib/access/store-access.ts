import type { Counter, OutagePolicy } from '../counters/counter';
import { memoryStore, MemoryStore } from '../stores/memory';
import { faultOf, rejectionOf } from '../stores/rejection';
import { USE_A_FULL_STORE, type InternalStore } from '../stores/store';
import { attempt, type MaybePromise } from '../support/async';
import type { Emitter } from '../support/emitter';
import { codedError, optionError, show, warn } from '../support/errors';
import {
  checkCallbacks,
  checkChoice,
  checkName,
  checkPositive,
  assertOption,
} from '../support/options';
import { Failover, type FailoverOptions } from './failover/failover';
import { FailoverStore } from './failover/failover-store';
import { PartitionedStore } from './failover/partitioned-store';
import type { GateStore } from './gate-store';
import { memoryCounters } from './memory-counters';
import type { StoreEvents } from './store-events';
import { WHEN_STORE_FAILS, type StoreOptions, type WhenStoreFails } from './store-options';

const FULL_QUIET_MS = 60_000;

const DURING_OUTAGE: Record<WhenStoreFails, string> = {
  local: 'each process limits by itself',
  allow: 'requests are not limited',
  deny: 'requests get 503',
};

let unnamedGates = 0;

/** A gate's store and clock, and the reporting of the store's trouble. */
export class StoreAccess {
  readonly gateName: string;
  readonly store: InternalStore;
  readonly now: () => number;
  readonly counters: GateStore;
  readonly whenStoreFails: WhenStoreFails;
  /** The app named no store, so the counts are in memory without its having chosen that. */
  readonly isDefaultStore: boolean;
  /** A store in memory needs none. */
  private readonly failover: Failover | undefined;
  private readonly hasOwnClock: boolean;
  private lastFullMs = -Infinity;

  constructor(
    options: StoreOptions,
    private readonly events: Pick<Emitter<StoreEvents>, 'emit' | 'listeners'>,
  ) {
    const { store = memoryStore(), name, now, whenStoreFails: policy = 'local' } = options;
    checkStoreShape(store);
    const { storeTimeoutMs = store.timeoutMs ?? 250, maxLocalKeys = 250_000 } = options;
    checkChoice(policy, WHEN_STORE_FAILS, 'whenStoreFails');
    checkPositive(storeTimeoutMs, 'storeTimeoutMs');
    checkPositive(maxLocalKeys, 'maxLocalKeys');
    checkCallbacks({ now });
    if (now) assertOption(Number.isFinite(now()), 'the result of now', 'epoch milliseconds', now());
    if (name !== undefined) checkName(name, 'name');

    this.store = store;
    this.whenStoreFails = policy;
    this.isDefaultStore = options.store === undefined;
    this.hasOwnClock = now !== undefined;
    this.now = now ? () => Math.floor(now()) : () => this.failover?.clock?.now() ?? Date.now();
    // No name can hold this character, so an unnamed gate shares counters with no other.
    this.gateName = name ?? `\t${++unnamedGates}`;
    if (!(store instanceof MemoryStore)) {
      if (name === undefined) {
        throw optionError("this store needs the gate to have a name, such as name: 'api'");
      }
      const settings = { timeoutMs: storeTimeoutMs, maxLocalKeys, now: this.now };
      this.failover = new Failover(store, { ...settings, ...this.reporting(policy) });
    }
    this.counters = this.countersFor(policy);
  }

  /** The same counters with another outage policy, as a lockout needs. */
  countersFor(policy: OutagePolicy): GateStore {
    const { failover, store } = this;
    if (failover === undefined) return memoryCounters(store as MemoryStore);
    const counters = new FailoverStore(failover, policy);
    return store.partitionOf ? new PartitionedStore(store, counters) : counters;
  }

  /** Pending while `now` has yet to learn the shared store's time. It never rejects. */
  get clockSync(): PromiseLike<void> | undefined {
    return this.failover?.clock?.sync();
  }

  /** Makes `now` the shared store's time, unless the app gave a clock or the store has none. */
  followStoreClock(): void {
    const { failover, store } = this;
    const time = store.time?.bind(store);
    if (!failover || !time || this.hasOwnClock) return;
    failover.followStoreClock(time);
  }

  /** Writes what an outage left unwritten, and ends the connections that the store opened. */
  async close(timeoutMs: number): Promise<void> {
    await this.failover?.close(timeoutMs);
  }

  /** Makes a call about no counter, within a bounded time. Any failure becomes a coded error. */
  ask<T>(call: () => MaybePromise<T>): MaybePromise<T> {
    const { failover } = this;
    if (failover === undefined) return call();
    return attempt(
      () => failover.ask(call),
      (cause) => {
        if (rejectionOf(cause) === 'access') throw faultOf(cause);
        throw Object.assign(storeDown(), { cause });
      },
    );
  }

  /** Throws unless the store has the method that a feature needs. */
  assertHas(method: keyof InternalStore, feature: string): void {
    if (this.store[method] !== undefined) return;
    throw optionError(`${feature} needs a store that has every feature; ${USE_A_FULL_STORE}`);
  }

  /** Drops what this process remembers of counters that have been reset. */
  forget(counters: readonly Counter[]): void {
    this.failover?.forget(counters);
  }

  get isDown(): boolean {
    return this.failover?.isDown ?? false;
  }

  reportFull(bucket: string, nowMs: number): void {
    const isNews = nowMs - this.lastFullMs > FULL_QUIET_MS;
    this.lastFullMs = nowMs;
    if (!isNews || this.events.emit('storeFull', { bucket })) return;
    const option = this.failover ? 'maxLocalKeys' : "memoryStore's maxKeys";
    warn(
      'QUOTAGATE_STORE_FULL',
      `no room for a counter for each caller in ${show(bucket)}; raise ${option}`,
    );
  }

  private reporting(policy: WhenStoreFails): Pick<FailoverOptions, 'onDown' | 'onUp' | 'time'> {
    const { events } = this;
    return {
      onDown: (error) => {
        if (events.emit('storeDown', { error })) return;
        const problem = `the store of ${show(this.gateName)} failed with ${show(error.message)}`;
        warn('QUOTAGATE_STORE_DOWN', `${problem}; until it is back, ${DURING_OUTAGE[policy]}`);
      },
      onUp: (downMs) => void events.emit('storeUp', { downMs }),
      time(operation) {
        if (events.listeners.storeCall.length === 0) return undefined;
        const startMs = performance.now();
        return (failed) =>
          void events.emit('storeCall', {
            operation,
            durationMs: performance.now() - startMs,
            failed,
          });
      },
    };
  }
}

export function storeDown(): Error {
  return codedError('QUOTAGATE_STORE_DOWN', 'the store is down; try again when it is back');
}

function checkStoreShape(store: InternalStore): void {
  const methods = ['charge', 'refund', 'read', 'reset'] as const;
  const missing = methods.find((method) => typeof store?.[method] !== 'function');
  if (missing === undefined) return;
  throw optionError(
    `store has no ${missing} method; pass memoryStore(), redisStore(client) or another Store`,
  );
}
