import type { Counter, Tally } from '../counters/counter';
import type { MaybePromise } from '../support/async';
import type { ChargeResult } from './store';

/** A store as the gate uses it: only `reset` can fail, and no call waits for long. */
export interface GateStore {
  charge(counters: readonly Counter[], nowMs: number): MaybePromise<StoreDecision>;
  /** Records usage that has already happened. Whatever the outage policy, it is kept. */
  add(counters: readonly Counter[], nowMs: number): MaybePromise<StoreDecision>;
  /** `receipt` is that of the charge being handed back. */
  refund(counters: readonly Counter[], nowMs: number, receipt: StoreDecision): MaybePromise<void>;
  /** Gives nothing while the store is down, unless the process limits by itself. */
  read(counters: readonly Counter[], nowMs: number): MaybePromise<readonly Tally[] | undefined>;
  reset(counters: readonly Counter[], nowMs: number): MaybePromise<void>;
}

export interface StoreDecision extends ChargeResult {
  /** The store is down and nothing was counted: `used` is empty, and `charged` is the policy's. */
  readonly uncounted?: boolean;
}
