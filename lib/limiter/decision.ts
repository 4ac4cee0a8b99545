import type { Tally, Window } from '../counters/counter';
import type { Series } from '../counters/series';
import type { TimeZone } from '../counters/time-zone';
import type { StoreDecision } from '../stores/gate-store';

/** What is the same for all callers of a limit. */
export interface Limit {
  readonly name: string;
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
}

/** What one caller asks of one limit. */
export interface LimitInput {
  readonly limit: Limit;
  /** The limit's windows, or those of its callers who have no key. */
  series: Series;
  key: string;
  /** What places the counter in a partitioned store, if not the key. In a reset, `null` is unknown. */
  shard: string | null | undefined;
  timeZone: TimeZone | undefined;
  anchorMs: number | undefined;
  /** Names the slot that a concurrency limit is asked for. */
  readonly holder: string | undefined;
  /** What the caller may spend in a window. */
  max: number;
  /** What the caller may spend at once, if that differs. */
  burst: number | undefined;
  /** How much more than that is admitted. */
  overage: number | undefined;
  cost: number;
}

/** What a charge holds in one window. */
export interface Held {
  readonly window: Window;
  readonly held: number;
}

/** How one caller stands with one limit. */
export interface LimitResult {
  readonly input: LimitInput;
  readonly window: Window;
  readonly tally: Tally;
  /** The most that can be in use. */
  readonly capacity: number;
  readonly used: number;
  readonly remaining: number;
  /** When all of the capacity is back. Slots and lifetimes have no such time to show. */
  readonly resetMs: number;
  /** How much of `used` is this charge's. */
  readonly held: number;
  /** The charge's parts in earlier windows, oldest first. */
  readonly earlier: readonly Held[];
  /** A shadow limit would have refused the charge, and so holds none of it. */
  readonly wouldRefuse: boolean;
}

/** Why a charge was refused. `index` is the place of the limit that refused it. */
export type Denial =
  | { readonly reason: 'exhausted'; readonly index: number; readonly waitSec: number }
  | { readonly reason: 'too-costly'; readonly index: number }
  | { readonly reason: 'unavailable'; readonly index?: undefined; readonly waitSec: number };

/** What came of a charge, a change to one, or a read. */
export interface Decision {
  readonly nowMs: number;
  /** One for each input, in order. */
  readonly results: readonly LimitResult[];
  /** Whether the results hold real usage. They do not while nothing counts for a store that is down. */
  readonly isKnown: boolean;
  readonly denial: Denial | undefined;
  /** The store's answer to the first charge. A read has none. */
  readonly stored: StoreDecision | undefined;
  /** Pending while the store is taking back what the results already leave out. Never rejects. */
  readonly refunding: PromiseLike<unknown> | undefined;
}
