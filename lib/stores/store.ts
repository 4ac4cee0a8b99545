import type { AlgorithmName, Counter, Tally } from '../counters/counter';
import type { MaybePromise } from '../support/async';

/**
 * Where counters live. Each method may be synchronous or return a promise, and may fail: the gate
 * then follows `whenStoreFails`. `checkStore` from `quotagate/testing` proves all that is asked here.
 *
 * Name a counter with `counterId(counter)`. One that was never charged holds 0. `nowMs` is the
 * gate's clock, which may be far from the store's own: keep a counter for
 * `counter.window.expiresMs - nowMs` from now, or as long as an earlier charge asked if that is
 * longer, and then let it go.
 */
export interface Store {
  /**
   * Adds each counter's `cost` if every one then holds at most its `limit`; otherwise adds
   * nothing. Charges that race, from any process, must never take a counter past its limit.
   */
  charge(counters: readonly Counter[], nowMs: number): MaybePromise<ChargeResult>;

  /** Takes each counter's `cost` off it, stopping at 0. */
  refund(counters: readonly Counter[], nowMs: number): MaybePromise<void>;

  /** What each counter holds, in order. */
  read(counters: readonly Counter[], nowMs: number): MaybePromise<readonly Tally[]>;

  /** Sets each counter back to 0. */
  reset(counters: readonly Counter[], nowMs: number): MaybePromise<void>;

  /** The algorithms that the store offers besides `'calendar'`. Default: none. */
  readonly algorithms?: readonly AlgorithmName[];

  /** The longest that the store can keep a counter, in ms. Default: no bound. */
  readonly maxLifetimeMs?: number;

  /** The largest number that a counter can hold. Default: `Number.MAX_SAFE_INTEGER`. */
  readonly maxCount?: number;

  /** The default of the gate's `storeTimeoutMs`. Default: 250. */
  readonly timeoutMs?: number;

  /**
   * Names the part of the store that holds a counter, where one part can fail without the others.
   * It must be quick, and give a bounded number of names. Default: the store is one part.
   */
  partitionOf?(counter: Counter): string | number;

  /**
   * For a store whose calls take several round trips: how many replies it has had. While this
   * grows, a slow call is no outage.
   */
  readonly replyCount?: number;

  /** The store's own time, in epoch ms, by which processes with different clocks can agree. */
  time?(): PromiseLike<number>;

  /** Ends the connections that the store itself opened. A later call may open them again. */
  close?(): MaybePromise<void>;
}

export interface ChargeResult {
  /** Whether the costs were added. */
  readonly charged: boolean;
  /** What each counter holds now, in order. */
  readonly used: readonly Tally[];
  /** The store had no room for a new counter. If not `charged`, the caller gets a 503. */
  readonly full?: boolean;
}

/**
 * A failure that is no outage: the store answered, and changed nothing. `'counter'` concerns this
 * call's counters alone, as an overflow does. `'access'` means that the store turned the app away,
 * as for a wrong password or a missing permission.
 */
export interface RejectionError extends Error {
  readonly rejected: 'counter' | 'access';
}

/**
 * A failed call may or may not have reached the store, so the gate never repeats one by itself. A
 * store that can finish it with no risk of counting twice fails with an error of this shape.
 */
export interface RetryableError<T = unknown> extends Error {
  /** Called when the store answers again. Gives the call's result, or fails as the call did. */
  retry(): PromiseLike<T>;
}
