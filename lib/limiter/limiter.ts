import type { Counter, Window } from '../counters/counter';
import type { StoreDecision } from '../stores/gate-store';
import type { StoreAccess } from '../stores/store-access';
import { after, isThenable, type MaybePromise } from '../support/async';
import type { Decision, LimitInput, LimitResult } from './decision';
import { denialOf } from './denial';
import { capacityOf, counterOf, lowered, resultOf } from './results';

/** Keys, amounts and costs go in, and a decision comes out: at once, if the store is synchronous. */
export class Limiter {
  constructor(private readonly store: StoreAccess) {}

  /**
   * Charges every input, or none. To change a charge, pass its decision as `before`: only the
   * differences move, except that a cost which rises after its window has ended moves whole.
   */
  charge(inputs: readonly LimitInput[], before?: Decision): MaybePromise<Decision> {
    const { store } = this;
    if (store.clockSync) return store.clockSync.then(() => this.charge(inputs, before));
    const nowMs = store.now();
    const index = inputs.findIndex(isTooCostly);
    const counters = inputs.map((input, i) => {
      const window = input.series.at(nowMs);
      return counterOf(input, window, index < 0 ? increase(input, window, before?.results[i]) : 0);
    });
    if (index >= 0) {
      const reading = this.readCounters(inputs, counters, nowMs, before);
      return after(reading, (read) => ({ ...read, denial: { reason: 'too-costly', index } }));
    }
    if (before && counters.every(({ cost }) => cost === 0)) return this.lower(before, inputs);
    return after(store.counters.charge(counters, nowMs), (stored) => {
      const decision = decide(inputs, counters, stored, nowMs, before);
      const holdsTooMuch =
        before !== undefined || decision.results.some(({ wouldRefuse }) => wouldRefuse);
      return stored.charged && holdsTooMuch ? this.lower(decision, inputs) : decision;
    });
  }

  /** The inputs' usage, at no cost. */
  read(inputs: readonly LimitInput[]): MaybePromise<Decision> {
    const { store } = this;
    if (store.clockSync) return store.clockSync.then(() => this.read(inputs));
    const nowMs = store.now();
    return this.readCounters(inputs, countersAt(inputs, nowMs), nowMs, undefined);
  }

  /** Hands back all that a charge holds, to the windows that it came from. */
  refund(decision: Decision): Decision {
    return this.lower(decision, []);
  }

  /** Sets the inputs' counters back to 0. */
  async reset(inputs: readonly LimitInput[]): Promise<void> {
    await this.store.clockSync;
    const nowMs = this.store.now();
    await this.store.counters.reset(countersAt(inputs, nowMs), nowMs);
  }

  private readCounters(
    inputs: readonly LimitInput[],
    counters: readonly Counter[],
    nowMs: number,
    before: Decision | undefined,
  ): MaybePromise<Decision> {
    return after(this.store.counters.read(counters, nowMs), (used) => {
      const answer = { charged: true, used: used ?? [], uncounted: used === undefined };
      return { ...decide(inputs, counters, answer, nowMs, before), stored: before?.stored };
    });
  }

  /**
   * The one place where anything is handed back. Each limit keeps its input's cost. One with no
   * input keeps nothing, and nor does a shadow limit that would have refused.
   */
  private lower(decision: Decision, inputs: readonly LimitInput[]): Decision {
    const { stored } = decision;
    const lowering = { nowMs: this.store.now(), shownMs: decision.nowMs, refunds: [] };
    const results = decision.results.map((result, i) =>
      lowered(result, result.wouldRefuse ? 0 : (inputs[i]?.cost ?? 0), lowering),
    );
    if (stored === undefined || lowering.refunds.length === 0) return { ...decision, results };
    const sent = this.store.counters.refund(lowering.refunds, lowering.nowMs, stored);
    return { ...decision, results, refunding: isThenable(sent) ? sent : undefined };
  }
}

function decide(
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
    const [held, earlier] = isSame ? [prior.held, prior.earlier] : [0, prior];
    const added = stored.charged ? cost : 0;
    const result = resultOf(inputs[i], window, stored.used[i], nowMs, held + added, earlier);
    const wouldRefuse = inputs[i].limit.isShadow && added > 0 && result.used > result.capacity;
    return wouldRefuse ? { ...result, wouldRefuse } : result;
  });
  const denial = stored.charged ? undefined : denialOf(results, counters, stored, nowMs);
  return { nowMs, results, isKnown, denial, stored: before?.stored ?? stored };
}

function increase({ cost }: LimitInput, window: Window, prior: LimitResult | undefined): number {
  if (prior === undefined) return cost;
  return cost > prior.held ? cost - (prior.window.id === window.id ? prior.held : 0) : 0;
}

function countersAt(inputs: readonly LimitInput[], nowMs: number): Counter[] {
  return inputs.map((input) => counterOf(input, input.series.at(nowMs), 0));
}

/** The cost would not fit an empty window, so waiting cannot help. */
function isTooCostly(input: LimitInput): boolean {
  return input.cost > capacityOf(input) && !input.limit.isShadow;
}
