import type { Reading } from '../counters/charge-rules';
import type { AlgorithmName, Counter, PeriodRecord, Tally } from '../counters/counter';
import type { MaybePromise } from '../support/async';

/** One caller's count in one window, and what a request asks of it. Exported as `Counter`. */
export type PublicCounter = Pick<
  Counter,
  'window' | 'key' | 'cost' | 'limit' | 'refill' | 'shard' | 'holder'
>;

/** `used` has what each counter holds afterwards, in order. Exported as `ChargeResult`. */
export type PublicChargeResult = Pick<ChargeResult, 'charged' | 'used' | 'full'>;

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
  charge(counters: readonly PublicCounter[], nowMs: number): MaybePromise<PublicChargeResult>;

  /** Takes each counter's `cost` off it, stopping at 0. */
  refund(counters: readonly PublicCounter[], nowMs: number): MaybePromise<unknown>;

  /** What each counter holds, in order. */
  read(counters: readonly PublicCounter[], nowMs: number): MaybePromise<readonly Tally[]>;

  /** Sets each counter back to 0. */
  reset(counters: readonly PublicCounter[], nowMs: number): MaybePromise<void>;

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
  partitionOf?(counter: PublicCounter): string | number;

  /** Names the server that holds a partition, if known. When it falls silent, all of them are down. */
  serverOf?(partition: string | number): string | undefined;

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

/**
 * What the gate may find in a store, beyond the public interface. Only the bundled stores have these
 * methods, and a custom store gets them from `rowStore`.
 */
export interface InternalStore extends Store {
  /** Set if a charge takes its counters one after another, so that separate charges are quicker. */
  readonly chargesInTurn?: boolean;

  charge(counters: readonly Counter[], nowMs: number): MaybePromise<ChargeResult>;

  /** A store that gives `receipts` answers with a `RefundResult`. */
  refund(counters: readonly Counter[], nowMs: number): MaybePromise<unknown>;

  /**
   * `read`, with each counter's reserved room and period record. A store that has this method also
   * follows a counter's `spills`, `hold` and `period`, by the rules in counters/charge-rules.ts. Other
   * stores are never given those fields.
   */
  inspect?(counters: readonly Counter[], nowMs: number): MaybePromise<Reading>;

  /**
   * Gives each counter that matches once, in any order. Each page, which may be empty, takes a
   * short time and little memory. `read` and `reset` must accept the counters that were listed.
   */
  list?(query: ListQuery, nowMs: number): AsyncIterable<readonly ListedCounter[]>;

  /** Sets or removes one override. Gives false, and changes nothing, if there is no room for it. */
  writeOverride?(gate: string, change: StoredOverrideChange, nowMs: number): MaybePromise<boolean>;

  /** A gate's overrides. `texts` may be left out if `version` is the one that the gate knows. */
  readOverrides?(
    gate: string,
    knownVersion: string | undefined,
    nowMs: number,
  ): MaybePromise<StoredOverrides>;
}

/** For an error that says a store lacks a feature. */
export const USE_A_FULL_STORE =
  'use memoryStore, sqliteStore, redisStore, postgresStore or rowStore';

/** Each list has one item for each counter, in order. */
export interface ChargeResult extends Reading {
  /** Whether the costs were added. */
  readonly charged: boolean;
  /** How much was added to each counter. Needed only if the charge was made and has a chain. */
  readonly added?: readonly number[];
  /**
   * For a store that can lose a write which it has confirmed, as in a failover to a replica: any
   * values from which it can later tell whether it still has this charge.
   */
  readonly receipts?: readonly unknown[];
  /** The store had no room for a new counter. If not `charged`, the caller gets a 503. */
  readonly full?: boolean;
}

export interface RefundResult {
  /** For each counter, whether the charge of its `receipt` is lost, so that nothing was taken off. */
  readonly lost?: readonly boolean[];
}

export interface ListQuery {
  /** The counters whose ids start with one of these. None reaches into the key, and none overlap. */
  readonly prefixes: readonly string[];
  /** Only to save work: a counter may be left out unless its key is this, or ends in `:` and this. */
  readonly key?: string;
  /** Only to save work: a counter may be left out if its `count` is less. It grows between pages. */
  readonly least: number;
}

/** `parseCounterId` gives the first three fields. */
export interface ListedCounter {
  readonly windowId: string;
  readonly key: string;
  readonly isHashed: boolean;
  /** What a calendar or sliding counter holds. For the other algorithms, 0. */
  readonly count: number;
  readonly period?: PeriodRecord;
  readonly partition?: string | number;
}

/** The most overrides that one gate may have in force. */
export const MAX_OVERRIDES = 10_000;

export interface StoredOverrideChange {
  /** Printable ASCII without spaces. */
  readonly id: string;
  /** JSON in ASCII, or `undefined` to remove the override. */
  readonly text: string | undefined;
  /** From then on, by the gate's clock, it takes no room and may be dropped. May be `Infinity`. */
  readonly untilMs: number;
}

export interface StoredOverrides {
  /** Differs after every change. */
  readonly version: string;
  /** In any order. Those that have ended may be among them. */
  readonly texts?: readonly string[];
}

/**
 * A failure that is no outage: the store answered, and changed nothing. `'counter'` concerns this
 * call's counters alone, as an overflow does. `'access'` means that the store turned the app away,
 * as for a wrong password or a missing permission. `'busy'` means that one of this call's counters
 * is locked by someone else: the request gets a 503, and usage is written later.
 */
export interface RejectionError extends Error {
  readonly rejected: 'counter' | 'access' | 'busy';
}

/**
 * A failed call may or may not have reached the store, so the gate never repeats one by itself. A
 * store that can finish it with no risk of counting twice fails with an error of this shape.
 */
export interface RetryableError<T = unknown> extends Error {
  /** Called when the store answers again. Gives the call's result, or fails as the call did. */
  retry(): PromiseLike<T>;
}
