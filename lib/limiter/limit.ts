import type { OutageRules, Tally, Window } from '../counters/counter';
import type { LiveGrant } from '../counters/grant';
import type { Series } from '../counters/series';
import type { TimeZone } from '../counters/time-zone';

/** What is the same for all callers of a limit. */
export interface Limit {
  readonly name: string;
  /** The name under which its counts and overrides are stored. */
  readonly storedAs: string;
  /** A quota is per day or longer, and a rate is per anything shorter. Grants are for a lifetime. */
  readonly kind: 'rate' | 'quota' | 'lifetime' | 'concurrent' | 'once';
  /** Counts as if enforced, but refuses nobody. */
  readonly isShadow: boolean;
  /** The `error` of its refusal. */
  readonly code: string;
  /** What it counts, if not requests. */
  readonly unit: string | undefined;
  /** How long after its end a window can be read. */
  readonly keepMs: number;
  /** The limit that takes what this one has no room for. */
  readonly spillTo: string | undefined;
  /** Which of its counters get a period record: all, only those with a hashed key, or none. */
  readonly records: 'all' | 'hashed' | 'none';
  /** Whether a key with unusual characters is stored as a hash. In memory most are kept as they are. */
  readonly hashesUnusualKeys: boolean;
  readonly outage: OutageRules;
  /** The percentages at which `threshold` is emitted. */
  readonly thresholds: readonly number[];
  /** Whether the app is known to reserve room on it, so that its usage always shows `reserved`. */
  showsReserved: boolean;
}

/** What one caller asks of one limit. */
export interface LimitInput {
  readonly limit: Limit;
  /** The limit's windows, or those of its callers who have no key. */
  series: Series;
  key: string;
  /** Sets the counter apart from the key's others. It names a grant, or the id of a `once` limit. */
  keyPrefix: string | undefined;
  /** A `once` limit was given an id that it cannot use. */
  hasBadId: boolean;
  /** Of a limit with `grants`: those that are live. As a member of a chain, it has only its own. */
  grants: readonly LiveGrant[] | undefined;
  /** What places the counter in a partitioned store, if not the key. In a reset, `null` is unknown. */
  shard: string | null | undefined;
  timeZone: TimeZone | undefined;
  anchorMs: number | undefined;
  /** What the caller may spend in a window. */
  max: number;
  /** What the caller may spend at once, if that differs. */
  burst: number | undefined;
  /** How much more than that is admitted. */
  overage: number | undefined;
  /** The cost that enters the chain at this limit. */
  cost: number;
  /** The weight of the lease that enters here: the room to hold, or 1 for a slot. */
  reserve: number;
  /** Set if an override blocks the caller. May be `Infinity`. */
  blockedUntilMs: number | undefined;
}

/** How one caller stands with one limit. */
export interface LimitResult {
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
  /** How much usage the period includes before overage begins, if that is recorded. */
  readonly included: number | undefined;
  /** What this charge has cost the limit so far. */
  readonly cost: number;
  /** What the charge's last call to the store added to this window. */
  readonly gained: number;
  /** A shadow limit would have refused the charge, and so counts none of it. */
  readonly wouldRefuse: boolean;
  /** Of a limit with `grants`: the results of which this is the sum. */
  readonly grants?: readonly LimitResult[];
}
