import type { Reading } from '../counters/charge-rules';
import type { Counter, CounterChain, Tally } from '../counters/counter';
import type { ChargeResult } from '../stores/store';
import type { MaybePromise } from '../support/async';

/**
 * A store as the gate uses it. No call waits for long, and an outage fails only `reset`. All but
 * `refund` reject if the store rejects a counter, or has never let the app in.
 */
export interface GateStore {
  charge(chains: readonly CounterChain[], nowMs: number): MaybePromise<StoreDecision>;
  /** Records usage that has already happened. Whatever the outage policy, it is kept. */
  add(chains: readonly CounterChain[], nowMs: number): MaybePromise<StoreDecision>;
  /** Hands usage back, and ends the slots and holds of `leases`. Each refund carries its charge's receipt. */
  refund(
    refunds: readonly Counter[],
    nowMs: number,
    leases?: readonly CounterChain[],
  ): MaybePromise<unknown>;
  /**
   * Writes one request's usage again if the store has lost it, as in a failover to a replica. A store
   * loses its last writes first, so `all` of the request's receipts are checked only if `latest` is lost.
   */
  restore(latest: unknown, all: () => readonly unknown[]): MaybePromise<unknown>;
  /** Gives nothing unless every counter's usage is known. */
  read(counters: readonly Counter[], nowMs: number): MaybePromise<readonly Tally[] | undefined>;
  inspect(counters: readonly Counter[], nowMs: number): MaybePromise<StoreReading>;
  reset(counters: readonly Counter[], nowMs: number): MaybePromise<void>;
}

export interface StoreReading extends Reading {
  /** Set if the store gave no answer. True for each counter whose real usage is not known. */
  readonly unknown?: readonly boolean[];
}

/** Its lists have an item for each counter. A receipt is for the cost that entered at its counter. */
export interface StoreDecision extends ChargeResult, StoreReading {
  /** The charge needs the store, which is down or overloaded. `used` is empty. */
  readonly isUnavailable?: boolean;
  /** The charge waited for the store, which is back. It should now be made afresh. */
  readonly shouldRetry?: boolean;
}
