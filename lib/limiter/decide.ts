import type { Counter } from '../counters/counter';
import type { StoreDecision } from '../stores/gate-store';
import type { Decision, LimitInput } from './decision';
import { denialOf } from './denial';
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
    if (!isKnown) return prior ?? resultOf(inputs[i], window, 0, nowMs, 0, undefined);
    const isSame = prior?.window.id === window.id;
    const held = (isSame ? prior.held : 0) + (stored.charged ? cost : 0);
    const earlier = isSame ? prior.earlier : prior;
    const result = resultOf(inputs[i], window, stored.used[i], nowMs, held, earlier);
    return prior?.wouldRefuse && cost === 0 ? { ...result, wouldRefuse: true } : result;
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
