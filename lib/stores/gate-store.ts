import type { Counter, Tally } from '../counters/counter';
import type { MaybePromise } from '../support/async';
import type { ChargeResult } from './store';

/**
 * A store as the gate uses it. No call waits for long, and an outage fails only `reset`. All but
 * `refund` reject with what the store says of one counter, or of an app that it never let in.
 */
export interface GateStore {
  charge(counters: readonly Counter[], nowMs: number): MaybePromise<StoreDecision>;
  /** Records usage that has already happened. Whatever the outage policy, it is kept. */
  add(counters: readonly Counter[], nowMs: number): MaybePromise<StoreDecision>;
  /** `decision` is that of the first charge, of which this may hand back any part. */
  refund(counters: readonly Counter[], nowMs: number, decision: StoreDecision): MaybePromise<void>;
  /** Gives nothing while the store is down, unless the process limits by itself. */
  read(counters: readonly Counter[], nowMs: number): MaybePromise<readonly Tally[] | undefined>;
  reset(counters: readonly Counter[], nowMs: number): MaybePromise<void>;
}

export interface StoreDecision extends ChargeResult {
  /** The store is down or overloaded, and nothing was counted: `used` is empty. */
  readonly uncounted?: boolean;
  /** Those of its counters that were let through uncounted, as their partition is down. */
  readonly unwritten?: readonly Counter[];
}
