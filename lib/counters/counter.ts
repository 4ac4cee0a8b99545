import { createHash } from 'node:crypto';

export type AlgorithmName = 'calendar' | 'sliding' | 'token-bucket' | 'concurrent';

/** One window of one limit. Its bounds can differ between callers who keep their own time. */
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
  /** It means nothing if added to another's, so a full memory store refuses it. */
  readonly isUnshareable?: boolean;
}

/**
 * What a counter holds. A calendar counter holds a number, and a concurrency limit's the number of
 * slots in use; `algorithms.ts` defines the lists that the smooth ones hold.
 */
export type Tally = number | readonly number[];

/** How long counters outlive their use, so that a slower clock reopens nothing. */
export const GRACE_MS = 60_000;

const PLAIN_KEY = /^[\w.@:/#-]+$/;

/** The counter's name in a shared store: unique, case-sensitive ASCII with no braces or spaces. */
export function counterId({ window, key }: Counter): string {
  return `${window.id}:${plainKey(key)}`;
}

export function plainKey(key: string): string {
  return PLAIN_KEY.test(key) ? key : `~${digest(key)}`;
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

/** The same counter and cost, held to no limit. */
export function unlimited(counter: Counter): Counter {
  return withCost(counter, counter.cost);
}
