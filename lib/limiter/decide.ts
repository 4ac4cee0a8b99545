import type { Counter, Tally } from '../counters/counter';
import type { StoreDecision } from '../stores/gate-store';
import type { Decision, LimitInput, LimitResult } from './decision';
import { denialOf } from './denial';
import { partsOf } from './held';
import { resultOf } from './results';

/** The store's answer to a charge of `counters`, as a decision. */
export function decide(
  inputs: readonly LimitInput[],
  counters: readonly Counter[],
  stored: StoreDecision,
  nowMs: number,
): Decision {
  const isKnown = !stored.uncounted;
  const results = new Array<LimitResult>(counters.length);
  for (let i = 0; i < counters.length; i++) {
    const counter = counters[i];
    const isHeld = isKnown && stored.charged && !stored.unwritten?.includes(counter);
    const tally = isKnown ? stored.used[i] : 0;
    results[i] = resultOf(inputs[i], counter.window, tally, nowMs, isHeld ? counter.cost : 0);
  }
  const denial = stored.charged ? undefined : denialOf(results, counters, stored, nowMs);
  return { nowMs, results, isKnown, denial, stored, refunding: undefined };
}

/** The same for a later step of a charge, on top of what it held `before`. */
export function decideAgain(
  before: Decision,
  inputs: readonly LimitInput[],
  counters: readonly Counter[],
  stored: StoreDecision,
  nowMs: number,
): Decision {
  const step = decide(inputs, counters, stored, nowMs);
  const results = step.results.map(({ input, window, tally, held }, i) => {
    const prior = before.results[i];
    if (!step.isKnown) return prior;
    const result =
      prior.window.id === window.id
        ? resultOf(input, window, tally, nowMs, prior.held + held, prior.earlier)
        : resultOf(input, window, tally, nowMs, held, partsOf(prior, nowMs));
    return prior.wouldRefuse && counters[i].cost === 0 ? { ...result, wouldRefuse: true } : result;
  });
  return { ...step, results, stored: before.stored };
}

/** The store's answer to a read, as a decision that holds nothing. */
export function readingOf(
  inputs: readonly LimitInput[],
  counters: readonly Counter[],
  used: readonly Tally[] | undefined,
  nowMs: number,
): Decision {
  const results = inputs.map((input, i) =>
    resultOf(input, counters[i].window, used?.[i] ?? 0, nowMs, 0),
  );
  const isKnown = used !== undefined;
  return { nowMs, results, isKnown, denial: undefined, stored: undefined, refunding: undefined };
}

/** Whether a shadow limit holds a charge that has taken it past what it would admit. */
export function overruns({ input, held, used, capacity }: LimitResult): boolean {
  return input.limit.isShadow && held > 0 && used > capacity + (input.overage ?? 0);
}

/** Marks the shadow limits that would have refused what `counters` have just added. */
export function judgeShadows(decision: Decision, counters: readonly Counter[]): Decision {
  const results = decision.results.map((result, i) =>
    counters[i].cost > 0 && overruns(result) ? { ...result, wouldRefuse: true } : result,
  );
  return { ...decision, results };
}
