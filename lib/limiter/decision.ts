import type { OutageRules, Tally, Window } from '../counters/counter';
import type { Series } from '../counters/series';
import type { TimeZone } from '../counters/time-zone';
import type { StoreDecision } from '../stores/gate-store';

/** What is the same for all callers of a limit. */
export interface Limit {
  readonly name: string;
  /** The name under which its counts and overrides are stored. */
  readonly storedAs: string;
  /** A quota is per day or longer, and a rate is per anything shorter. */
  readonly kind: 'rate' | 'quota' | 'lifetime' | 'concurrent';
  /** Counts as if enforced, but refuses nobody. */
  readonly isShadow: boolean;
  /** The `error` of its refusal. */
  readonly code: string;
  /** What it counts, if not requests. */
  readonly unit: string | undefined;
  /** How long after its end a window can be read. */
  readonly keepMs: number;
  /** The limit that takes what this one has no room for. In a charge, it is the next input. */
  readonly spillTo: string | undefined;
  /** Which of its counters get a period record: all, only those with a hashed key, or none. */
  readonly records: 'all' | 'hashed' | 'none';
  readonly outage: OutageRules;
  /** The percentages at which `threshold` is emitted. */
  readonly thresholds: readonly number[];
  /** Whether the app is known to reserve room on it, so that its usage always shows `reserved`. */
  showsReserved: boolean;
}

/** What one caller asks of one limit. The first input of a chain has the chain's amounts. */
export interface LimitInput {
  readonly limit: Limit;
  /** The limit's windows, or those of its callers who have no key. */
  series: Series;
  key: string;
  /** What places the counter in a partitioned store, if not the key. In a reset, `null` is unknown. */
  shard: string | null | undefined;
  timeZone: TimeZone | undefined;
  anchorMs: number | undefined;
  /** Names the request's slot, or its hold. */
  holder: string | undefined;
  /** What the caller may spend in a window. */
  max: number;
  /** What the caller may spend at once, if that differs. */
  burst: number | undefined;
  /** How much more than that is admitted. */
  overage: number | undefined;
  cost: number;
  /** How much room to hold, besides the cost. */
  reserve: number;
  /** Set if an override blocks the caller. May be `Infinity`. */
  blockedUntilMs: number | undefined;
}

/** What one step of a charge added to one window. It links to the steps before it. */
export interface Part {
  readonly window: Window;
  readonly amount: number;
  /** What the store needs to take it back. */
  readonly receipt: unknown;
  readonly earlier: Part | undefined;
}

/** What one charge has of one limit. */
export interface Share {
  /** The sum of `parts`. */
  readonly held: number;
  /** The latest part. */
  readonly parts: Part | undefined;
  /** On the first limit of a chain: the room that the charge has reserved. */
  readonly weight: number;
  /** A shadow limit would have refused the charge, and so holds none of it. */
  readonly wouldRefuse: boolean;
}

/** How one caller stands with one limit. */
export interface LimitResult extends Share {
  readonly input: LimitInput;
  readonly window: Window;
  readonly tally: Tally;
  /** False if the store is down and the real usage is unknown. The figures must then not be shown. */
  readonly isKnown: boolean;
  /** The most that can be in use. */
  readonly capacity: number;
  readonly used: number;
  /** The room that all requests hold. */
  readonly reserved: number;
  readonly remaining: number;
  /** When all of the capacity is back. Slots and lifetimes have no such time to show. */
  readonly resetMs: number;
  /** The highest limit that the period was charged under, if that is recorded. */
  readonly allowance: number | undefined;
}

/** Why a charge was refused. `index` is the place of the limit that refused it. */
export type Denial =
  | {
      /** `'reserved'`: it would fit, but for others' holds. */
      readonly reason: 'exhausted' | 'reserved' | 'too-costly';
      readonly index: number;
      /** What was asked of the limit, or of its chain. */
      readonly cost: number;
      /** Until there is room. 0 if that depends on other requests, and `Infinity` for never. */
      readonly waitMs: number;
    }
  | { readonly reason: 'blocked'; readonly index: number }
  | { readonly reason: 'unavailable'; readonly index?: undefined; readonly waitMs: number };

/** What came of a charge, a change to one, or a read. */
export interface Decision {
  readonly nowMs: number;
  /** One for each input, in order. */
  readonly results: readonly LimitResult[];
  readonly denial: Denial | undefined;
  /** The store's answer to the first charge. A read has none. */
  readonly stored: StoreDecision | undefined;
  /** Pending while the store is taking back what the results already leave out. Never rejects. */
  readonly refunding: PromiseLike<unknown> | undefined;
}
