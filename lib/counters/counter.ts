import { createHash } from 'node:crypto';

export type AlgorithmName = 'calendar' | 'sliding' | 'token-bucket' | 'concurrent';

/** One window of one limit. With a time zone or an anchor, its bounds differ between callers. */
export interface Window {
  /** Names the format version, gate, limit, period, algorithm and start. Printable ASCII. */
  readonly id: string;
  /** The `id` of the window before, which a sliding limit also reads. */
  readonly previousId: string;
  readonly algorithm: AlgorithmName;
  readonly startMs: number;
  /** A concurrency limit has no windows: `endMs - startMs` is the length of a slot's lease. */
  readonly endMs: number;
  /** The end of the window after, which differs in length when windows are months. */
  readonly nextEndMs: number;
  /** When a store may drop the window's counters, by the gate's clock. */
  readonly expiresMs: number;
}

/** One caller's count in one window, and what a request asks of it. */
export interface Counter {
  readonly window: Window;
  /** The caller. Short, but it may hold any character: `counterId` gives a safe name. */
  readonly key: string;
  /** What to add or hand back. Whole, except that a token bucket may get a fraction. */
  readonly cost: number;
  /** The most that the counter may hold after the charge. May be `Infinity`. */
  readonly limit: number;
  /** Token buckets only: the tokens that come back in one window's length. */
  readonly refill: number;
  /** Counters with one shard belong together in a partitioned store. Unknown only in `reset`. */
  readonly shard: string | undefined;
  /** Concurrency limits only: names the request that takes, renews or frees a slot. */
  readonly holder?: string;
  /** Its count must not be mixed with another caller's, so a full memory store refuses it. */
  readonly isUnshareable?: boolean;
  /**
   * How a store is told of a `CounterChain`: what this counter has no room for goes to the next one in
   * the list. A `cost` or a `hold.weight` enters the chain at its own counter.
   */
  readonly spills?: boolean;
  /** Set if room that requests have reserved counts against this counter's limit. */
  readonly hold?: Hold;
  /** What to record beside the count, if the charge adds to it. */
  readonly period?: PeriodRecord;
  /** Refunds only: what the store's `receipts` gave for the charge that is handed back. */
  readonly receipt?: unknown;
  /** From `Store.list`: `key` is the hash that `counterId` makes of an unusual key. */
  readonly isHashed?: boolean;
  /** From `Store.list`: the partition in which the counter was found, which replaces `shard`. */
  readonly partition?: string | number;
  /** The gate's own: how to treat the counter while the store is down. */
  readonly outage?: OutageRules;
  /** The gate's own: the caller's key as the app knows it, for reporting usage that was not written. */
  readonly owner?: string;
}

/** The counters that one cost fills in order. A counter that stands alone is a chain of one. */
export type CounterChain = readonly Counter[];

/** `'wait'` is `'deny'` after a short wait for the store to come back. */
export type OutagePolicy = 'local' | 'allow' | 'deny' | 'wait';

export interface OutageRules {
  /** The limit's name. */
  readonly limit: string;
  readonly policy: OutagePolicy;
  readonly isQuota: boolean;
  readonly isBilled: boolean;
}

/** A counter's reserved room: a set of leases like a concurrency limit's, each with a weight. */
export interface Hold {
  /** With the counter's key, this names the set. `endMs - startMs` is the length of a lease. */
  readonly window: Window;
  /** The request whose lease a charge sets, or a refund ends. Without one, the set is only read. */
  readonly holder: string | undefined;
  /** How much room the request is to hold after the charge. */
  readonly weight: number;
}

/** What a store keeps beside a count, for as long as it keeps the count. */
export interface PeriodRecord {
  /**
   * Billed limits only, and may be `Infinity`. In a charge, the limit that is in force. As stored,
   * the usage that is included, so that the overage is `max(0, used - limit)`.
   */
  readonly limit?: number;
  /** In a charge only: the most overage that the limit allows. Default: 0. */
  readonly cap?: number;
  /**
   * Chosen by the store when it makes a billed record, and so different after a reset. A refund
   * brings the stamp that its charge saw, and takes nothing off a count that has another.
   */
  readonly stamp?: number;
  readonly startMs: number;
  readonly endMs: number;
  /** The caller's key as the app gave it, where the counter's id holds only a hash of it. */
  readonly key?: string;
}

/**
 * What a counter holds. A calendar counter holds a number, and a concurrency limit's the number of
 * slots in use; `algorithms.ts` defines the lists that the smooth ones hold.
 */
export type Tally = number | readonly number[];

/**
 * How long a counter is kept after its window, so that a process with a slow clock still finds it.
 */
export const GRACE_MS = 60_000;

const PLAIN_KEY = /^[\w.@:/#-]+$/;
const WINDOW_ID = /^(?:[^:]*:){4}(?:(?:calendar|sliding):)?[^:]*:/;

/** The counter's name in a shared store: unique, case-sensitive ASCII with no braces or spaces. */
export function counterId(counter: Counter): string {
  return `${counter.window.id}:${storedKey(counter)}`;
}

/** The last part of a counter's id. */
export function storedKey({ key, isHashed }: Counter): string {
  return isHashed ? key : plainKey(key);
}

/** The reverse of `counterId`, for `Store.list`. */
export function parseCounterId(id: string): { windowId: string; key: string; isHashed: boolean } {
  const keyAt = (WINDOW_ID.exec(id)?.[0] ?? '').length;
  return { windowId: id.slice(0, keyAt - 1), key: id.slice(keyAt), isHashed: id[keyAt] === '~' };
}

export function isPlainKey(key: string): boolean {
  return PLAIN_KEY.test(key);
}

export function plainKey(key: string): string {
  return isPlainKey(key) ? key : `~${digest(key)}`;
}

/** Hashes UTF-16, because UTF-8 would make all lone surrogates one character. */
export function digest(text: string): string {
  return createHash('sha256').update(text, 'utf16le').digest('hex');
}

/** A counter that takes any cost, for reading, refunds and adding what is already spent. */
export function openCounter(window: Window, key: string, cost = 0): Counter {
  return { window, key, cost, limit: Infinity, refill: 0, shard: key };
}

/** The same counter, asked for another cost and held to no limit. */
export function withCost({ window, key, refill, shard, holder }: Counter, cost: number): Counter {
  return { window, key, cost, limit: Infinity, refill, shard, holder };
}

/** A copy that asks for something else. Each field is named, because a spread takes many times as long. */
export function asking(
  { window, key, refill, shard, holder, isUnshareable, spills, period, outage, owner }: Counter,
  cost: number,
  limit: number,
  hold?: Hold,
): Counter {
  return {
    window,
    key,
    cost,
    limit,
    refill,
    shard,
    holder,
    isUnshareable,
    spills,
    hold,
    period,
    outage,
    owner,
  };
}

/** The refund of `cost` from a counter, with the `receipt` and the record's `stamp` that its charge was given. */
export function handingBack(
  { window, key, refill, shard, holder, period }: Counter,
  cost: number,
  receipt?: unknown,
  stamp?: number,
): Counter {
  const stamped = period && stamp !== undefined ? { ...period, stamp } : period;
  return { window, key, cost, limit: Infinity, refill, shard, holder, period: stamped, receipt };
}

/** Counters that have nothing to do with each other, as chains. */
export function apart(counters: readonly Counter[]): CounterChain[] {
  return counters.map((counter) => [counter]);
}

/**
 * What the cost that entered a chain at `entry` added to each counter from there on. Costs that
 * entered earlier fill the counters first.
 *
 * @param added What the store added to each counter of the call, where the chain began at `at`.
 */
export function addedBy(
  entry: number,
  chain: CounterChain,
  added: readonly number[] | undefined,
  at: number,
): number[] {
  const amounts: number[] = [];
  let earlier = 0;
  let own = chain[entry].cost;
  for (let i = 0; i < chain.length; i++) {
    if (i < entry) earlier += chain[i].cost;
    const total = added?.[at + i] ?? chain[i].cost;
    const amount = Math.min(own, Math.max(0, total - earlier));
    earlier = Math.max(0, earlier - total);
    if (i < entry) continue;
    amounts.push(amount);
    own -= amount;
  }
  return amounts;
}
