import { type Counter, type CounterChain, type OutagePolicy } from '../../counters/counter';
import { joined } from '../../support/lists';
import type { StoreDecision, StoreReading } from '../gate-store';
import type { LocalFallback } from './local-fallback';
import { isBilled } from './outage-table';
import { withoutLimit } from './pending-write';

/** Of a quota whose usage is unknown, a process admits this share, or this amount if that is more. */
const UNKNOWN_SHARE = 0.1;
const UNKNOWN_AMOUNT = 100;

export const UNAVAILABLE: StoreDecision = { charged: false, used: [], isUnavailable: true };

export type PolicyOf = (counter: Counter) => OutagePolicy;

/** Whether a chain's usage is counted in an outage. Under `'allow'`, only billed usage is. */
export function isCounted(chain: CounterChain, policyOf: PolicyOf): boolean {
  return policyOf(chain[0]) !== 'allow' || isBilled(chain);
}

/**
 * Decides a charge without the store, by each counter's policy. Gives `'wait'` if only the store can
 * decide it, and the request may wait for that.
 */
export function chargeLocally(
  local: LocalFallback,
  chains: readonly CounterChain[],
  policyOf: PolicyOf,
  nowMs: number,
): StoreDecision | 'wait' {
  const counters = joined(chains);
  if (chains.some((chain) => chain.every((it) => policyOf(it) === 'deny'))) return UNAVAILABLE;
  const needsStore = (counter: Counter): boolean => ['deny', 'wait'].includes(policyOf(counter));
  const unknown = unknownOf(local, counters, policyOf, nowMs);
  const ask = (limitOf: (counter: Counter, i: number) => number): Counter[] =>
    chains
      .flatMap((chain) => (isCounted(chain, policyOf) ? chain : chain.map(askingNothing)))
      .map((counter, i) => ({ ...counter, limit: limitOf(counter, i) }));

  if (!chains.some((chain) => chain.every(needsStore))) {
    const sureToFit = ask((counter, i) => {
      if (counter.limit === Infinity || policyOf(counter) === 'allow') return Infinity;
      if (needsStore(counter)) return 0;
      return unknown[i] ? shareOf(counter) : counter.limit;
    });
    const decision = withUnknown(local, sureToFit, nowMs, unknown, 'charge');
    if (decision.charged || decision.full) return decision;
  }

  // The refusal is certain only if the charge does not fit even the whole of each limit.
  const mayFit = ask((counter) => (policyOf(counter) === 'local' ? counter.limit : Infinity));
  if (local.fits(mayFit, nowMs)) {
    return counters.some((counter) => policyOf(counter) === 'wait') ? 'wait' : UNAVAILABLE;
  }
  return { charged: false, ...readLocally(local, counters, policyOf, nowMs) };
}

/** Counts usage that has already happened, whatever the policy. */
export function addLocally(
  local: LocalFallback,
  chains: readonly CounterChain[],
  nowMs: number,
): StoreDecision {
  const counters = chains.flatMap((chain) => withoutLimit(chain, ({ cost }) => cost));
  const unknown = unknownOf(local, counters, () => 'local', nowMs);
  return withUnknown(local, counters, nowMs, unknown, 'add');
}

/** Only a `'local'` counter has figures. The others are given as empty, and as unknown. */
export function readLocally(
  local: LocalFallback,
  counters: readonly Counter[],
  policyOf: PolicyOf,
  nowMs: number,
): StoreReading {
  const reading = local.inspect(counters, nowMs);
  return {
    ...reading,
    used: reading.used.map((tally, i) => (policyOf(counters[i]) === 'local' ? tally : 0)),
    unknown: unknownOf(local, counters, policyOf, nowMs),
  };
}

function unknownOf(
  local: LocalFallback,
  counters: readonly Counter[],
  policyOf: PolicyOf,
  nowMs: number,
): boolean[] {
  return counters.map(
    (counter) => policyOf(counter) !== 'local' || !local.isUsageKnown(counter, nowMs),
  );
}

/** Charges the local counts, and keeps track of those that start from an unknown usage. */
function withUnknown(
  local: LocalFallback,
  counters: readonly Counter[],
  nowMs: number,
  unknown: readonly boolean[],
  method: 'charge' | 'add',
): StoreDecision {
  const unseen = counters.filter((counter) => !local.isUsageKnown(counter, nowMs));
  const result = local[method](counters, nowMs);
  for (const counter of unseen) local.markUnseen(counter, nowMs);
  return { ...result, unknown };
}

function shareOf({ limit, period }: Counter): number {
  const share = Math.floor((period?.limit ?? limit) * UNKNOWN_SHARE);
  return Math.min(limit, Math.max(UNKNOWN_AMOUNT, share));
}

function askingNothing(counter: Counter): Counter {
  return { ...counter, cost: 0, hold: undefined };
}
