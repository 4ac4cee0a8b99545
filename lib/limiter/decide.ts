import type { Counter } from '../counters/counter';
import type { StoreDecision } from '../stores/gate-store';
import type { Decision, LimitInput } from './decision';
import { denialOf } from './denial';
import { NOTHING_EARLIER, partsOf } from './held';
import { resultOf } from './results';

/** The store's answer about `counters` as a decision, on top of the one that the charge had. */
export function decide(
  inputs: readonly LimitInput[],
  counters: readonly Counter[],
  stored: StoreDecision,
  nowMs: number,
  before: Decision | undefined,
): Decision {
  const isKnown = !stored.uncounted;
  const results = counters.map(({ window, cost }, i) => {
    const prior = before?.results[i];
    const input = inputs[i];
    if (!isKnown) return prior ?? resultOf(input, window, 0, nowMs, 0, NOTHING_EARLIER);
    const tally = stored.used[i];
    const added = stored.charged && !stored.unwritten?.includes(counters[i]) ? cost : 0;
    if (prior === undefined) return resultOf(input, window, tally, nowMs, added, NOTHING_EARLIER);
    const result =
      prior.window.id === window.id
        ? resultOf(input, window, tally, nowMs, prior.held + added, prior.earlier)
        : resultOf(input, window, tally, nowMs, added, partsOf(prior, nowMs));
    return prior.wouldRefuse && cost === 0 ? { ...result, wouldRefuse: true } : result;
  });
  const denial = stored.charged ? undefined : denialOf(results, counters, stored, nowMs);
  return { nowMs, results, isKnown, denial, stored: before?.stored ?? stored };
}

/** Marks the shadow limits that would have refused what `counters` have just added. */
export function judgeShadows(decision: Decision, counters: readonly Counter[]): Decision {
  const results = decision.results.map((result, i) => {
    const { input, used, capacity } = result;
    const isOver = input.limit.isShadow && used > capacity + (input.overage ?? 0);
    return isOver && counters[i].cost > 0 ? { ...result, wouldRefuse: true } : result;
  });
  return { ...decision, results };
}
