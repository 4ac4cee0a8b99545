import type { GateStore } from './gate-store';
import { memoryStore, MemoryStore } from './memory';
import { Guard, type GuardOptions } from './outage/guard';
import type { Store } from './store';
import { StoreClock } from './store-clock';
import { optionError, show, warn } from '../support/errors';
import {
  checkCallbacks,
  checkChoice,
  checkName,
  checkPositive,
  assertOption,
} from '../support/options';
import type { Emitter } from '../support/emitter';
import type { StoreEvents } from './store-events';
import type { OutagePolicy, StoreOptions } from './store-options';

const FULL_QUIET_MS = 60_000;

const DURING_OUTAGE: Record<OutagePolicy, string> = {
  local: 'each process limits by itself',
  allow: 'requests are not limited',
  deny: 'requests get 503',
};

let unnamedGates = 0;

/** A gate's store and clock, and the reporting of the store's trouble. */
export class StoreAccess {
  readonly gateName: string;
  readonly store: Store;
  readonly now: () => number;
  readonly counters: GateStore;
  /** Goes on counting in an outage even where the gate's policy is to let all in. */
  readonly strictCounters: GateStore;
  private readonly guard: Guard | undefined;
  private readonly hasOwnClock: boolean;
  private storeClock: StoreClock | undefined;
  private lastFullMs = -Infinity;

  constructor(
    options: StoreOptions,
    private readonly events: Pick<Emitter<StoreEvents>, 'emit' | 'listeners'>,
  ) {
    const { store = memoryStore(), name, now, whenStoreFails: policy = 'local' } = options;
    const { storeTimeoutMs = 250, maxLocalKeys = 250_000 } = options;
    checkStoreShape(store);
    checkChoice(policy, Object.keys(DURING_OUTAGE), 'whenStoreFails');
    checkPositive(storeTimeoutMs, 'storeTimeoutMs');
    checkPositive(maxLocalKeys, 'maxLocalKeys');
    checkCallbacks({ now });
    if (now) assertOption(Number.isFinite(now()), 'the result of now', 'epoch milliseconds', now());
    if (name !== undefined) checkName(name, 'name');

    this.store = store;
    this.hasOwnClock = now !== undefined;
    this.now = now ? () => Math.floor(now()) : () => this.storeClock?.now() ?? Date.now();
    // No name can hold this character, so an unnamed gate shares counters with no other.
    this.gateName = name ?? `\t${++unnamedGates}`;
    if (store instanceof MemoryStore) {
      this.counters = this.strictCounters = store;
      return;
    }
    if (name === undefined) {
      throw optionError("this store needs the gate to have a name, such as name: 'api'");
    }
    const sizes = { timeoutMs: storeTimeoutMs, maxLocalKeys, now: this.now };
    this.guard = new Guard(store, { ...sizes, ...this.reporting(policy) });
    this.counters = this.guard.ledger(policy);
    this.strictCounters = this.guard.ledger(policy === 'deny' ? policy : 'local');
  }

  /** Pending while `now` has yet to learn the shared store's time. It never rejects. */
  get clockSync(): PromiseLike<void> | undefined {
    return this.storeClock?.sync();
  }

  /** Makes `now` the shared store's time, unless the app gave a clock or the store has none. */
  followStoreClock(): void {
    const time = this.store.time?.bind(this.store);
    if (time && !this.hasOwnClock) this.storeClock ??= new StoreClock(time);
  }

  /** Ends the connections that the store opened. */
  async close(): Promise<void> {
    await this.store.close?.();
  }

  get isDown(): boolean {
    return this.guard?.isDown ?? false;
  }

  reportFull(bucket: string, nowMs: number): void {
    const isNews = nowMs - this.lastFullMs > FULL_QUIET_MS;
    this.lastFullMs = nowMs;
    if (!isNews || this.events.emit('storeFull', { bucket })) return;
    const option = this.guard ? 'maxLocalKeys' : "memoryStore's maxKeys";
    warn('QUOTAGATE_STORE_FULL', `no room for new callers in ${show(bucket)}; raise ${option}`);
  }

  private reporting(policy: OutagePolicy): Pick<GuardOptions, 'onDown' | 'onUp' | 'time'> {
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

function checkStoreShape(store: Store): void {
  const methods = ['charge', 'refund', 'read', 'reset'] as const;
  const missing = methods.find((method) => typeof store?.[method] !== 'function');
  if (missing === undefined) return;
  throw optionError(
    `store has no ${missing} method; pass memoryStore(), redisStore(client) or another Store`,
  );
}
