import type { StoreDecision } from '../access/gate-store';
import { joined } from '../support/lists';
import type { Chain } from './chain';
import type { Limit, LimitResult } from './limit';

/** A refusal for lack of room. */
export interface Shortage {
  /** `'reserved'`: it would fit, but for others' holds. */
  readonly reason: 'exhausted' | 'reserved' | 'too-costly';
  readonly limit: Limit;
  /** The place in the limit's chain at which `cost` enters. */
  readonly entry: number;
  /** What was asked of the limit, or of its chain. */
  readonly cost: number;
  /** Until there is room. 0 if that depends on other requests, and `Infinity` for never. */
  readonly waitMs: number;
}

/** Why a charge was refused, and by which limit. */
export type Denial =
  | Shortage
  | { readonly reason: 'blocked'; readonly limit: Limit }
  | { readonly reason: 'duplicate'; readonly limit: Limit }
  | { readonly reason: 'bad-id'; readonly limit: Limit }
  | { readonly reason: 'unavailable'; readonly limit?: undefined; readonly waitMs: number };

/** What came of a charge, a change to one, or a read. */
export interface Decision {
  readonly nowMs: number;
  /** They go on changing with the charge. The other fields do not. */
  readonly chains: readonly Chain[];
  /** One for each limit, in order. */
  readonly results: readonly LimitResult[];
  readonly denial: Denial | undefined;
  /** The store's answer to the first charge. A read has none. */
  readonly stored: StoreDecision | undefined;
  /** Pending while the store is taking back what the results already leave out. Never rejects. */
  readonly refunding: PromiseLike<unknown> | undefined;
}

export function decisionOf(
  chains: readonly Chain[],
  nowMs: number,
  denial?: Denial,
  stored?: StoreDecision,
  refunding?: PromiseLike<unknown>,
): Decision {
  const results = chains.length === 1 ? chains[0].resultsByLimit : joined(chains.map(resultsOf));
  return { nowMs, chains, results, denial, stored, refunding };
}

function resultsOf({ resultsByLimit }: Chain): readonly LimitResult[] {
  return resultsByLimit;
}

/** The result of the limit that refused the charge, if one did. */
export function deniedResult({ results, denial }: Decision): LimitResult | undefined {
  return results.find(({ input }) => input.limit === denial?.limit);
}
