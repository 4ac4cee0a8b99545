import type { Counter } from '../counters/counter';
import type { StoreDecision } from '../stores/gate-store';
import type { StoreAccess } from '../stores/store-access';
import { after, isThenable, type MaybePromise } from '../support/async';
import type { Decision, LimitInput, LimitResult } from './decision';
import { denialOf } from './denial';
import { capacityOf, counterOf, lowered, resultOf, totalHeld } from './results';

/** Keys, amounts and costs go in, and a decision comes out: at once, if the store is synchronous. */
export class Limiter {
  constructor(private readonly store: StoreAccess) {}

  /** Charges every input, or none. */
  charge(inputs: readonly LimitInput[]): MaybePromise<Decision> {
    const { store } = this;
    if (store.clockSync) return store.clockSync.then(() => this.charge(inputs));
    const index = inputs.findIndex(isTooCostly);
    if (index !== -1) {
      return after(this.read(inputs), (read) => ({
        ...read,
        denial: { reason: 'too-costly', index },
      }));
    }
    const nowMs = store.now();
    const counters = inputs.map((input) => counterOf(input, input.series.at(nowMs), input.cost));
    const stored = store.counters.charge(counters, nowMs);
    if (!isThenable(stored)) return this.decide(inputs, counters, stored, nowMs);
    return stored.then((answer) => this.decide(inputs, counters, answer, nowMs));
  }

  /** The inputs' usage, at no cost. */
  read(inputs: readonly LimitInput[]): MaybePromise<Decision> {
    const { store } = this;
    if (store.clockSync) return store.clockSync.then(() => this.read(inputs));
    const nowMs = store.now();
    const counters = inputs.map((input) => counterOf(input, input.series.at(nowMs), 0));
    return after(store.counters.read(counters, nowMs), (used) => ({
      nowMs,
      results: inputs.map((input, i) =>
        resultOf(input, counters[i].window, used?.[i] ?? 0, nowMs, 0),
      ),
      isKnown: used !== undefined,
      denial: undefined,
      stored: undefined,
    }));
  }

  /**
   * Gives an admitted charge other costs, and moves only the differences. The increases are made
   * together or refused together. A cost that rises after its window has ended moves whole to the
   * current one.
   */
  change(decision: Decision, costs: readonly number[]): MaybePromise<Decision> {
    const nowMs = this.store.now();
    const inputs = decision.results.map(({ input }, i) => ({ ...input, cost: costs[i] }));
    const results = decision.results.map((result, i) => ({ ...result, input: inputs[i] }));
    const index = inputs.findIndex(isTooCostly);
    if (index !== -1) return { ...decision, results, denial: { reason: 'too-costly', index } };

    const counters = results.map(({ input, window, held }) => {
      const current = input.series.at(nowMs);
      const increase = input.cost - (current.id === window.id ? held : 0);
      return counterOf(input, current, input.cost > held ? increase : 0);
    });
    const raised = counters.filter(({ cost }) => cost > 0);
    if (raised.length === 0) return this.lower({ ...decision, results }, costs);
    return after(this.store.counters.charge(raised, nowMs), (stored) => {
      if (!stored.uncounted) {
        raised.forEach(({ window, cost }, i) => {
          const at = counters.indexOf(raised[i]);
          const before = results[at];
          const [held, earlier] =
            window.id === before.window.id ? [before.held, before.earlier] : [0, before];
          const added = stored.charged ? cost : 0;
          results[at] = resultOf(
            before.input,
            window,
            stored.used[i],
            nowMs,
            held + added,
            earlier,
          );
        });
      }
      const changed = { ...decision, results, nowMs };
      if (!stored.charged) {
        return { ...changed, denial: denialOf(results, counters, stored, nowMs) };
      }
      return this.spareShadows(this.lower(changed, costs));
    });
  }

  /** Hands back all that a charge holds, to the windows that it came from. */
  refund(decision: Decision): Decision {
    return this.lower(decision, []);
  }

  /** Sets the inputs' counters back to 0. */
  async reset(inputs: readonly LimitInput[]): Promise<void> {
    await this.store.clockSync;
    const nowMs = this.store.now();
    const counters = inputs.map((input) => counterOf(input, input.series.at(nowMs), 0));
    await this.store.counters.reset(counters, nowMs);
  }

  private decide(
    inputs: readonly LimitInput[],
    counters: readonly Counter[],
    stored: StoreDecision,
    nowMs: number,
  ): Decision {
    const isKnown = !stored.uncounted;
    const isHeld = isKnown && stored.charged;
    const results = counters.map(({ window, cost }, i) =>
      resultOf(inputs[i], window, isKnown ? stored.used[i] : 0, nowMs, isHeld ? cost : 0),
    );
    const denial = stored.charged ? undefined : denialOf(results, counters, stored, nowMs);
    return this.spareShadows({ nowMs, results, isKnown, denial, stored });
  }

  /** A shadow limit counts as it would if enforced, so what it would refuse is taken off again. */
  private spareShadows(decision: Decision): Decision {
    if (!decision.results.some(overrunsShadow)) return decision;
    const overruns = decision.results.map(overrunsShadow);
    const costs = decision.results.map((result, i) => (overruns[i] ? 0 : totalHeld(result)));
    const spared = this.lower(decision, costs);
    const mark = (result: LimitResult, i: number): LimitResult =>
      overruns[i] ? { ...result, wouldRefuse: true } : result;
    return { ...spared, results: spared.results.map(mark) };
  }

  /** The one place where anything is handed back. A limit with no entry in `costs` keeps nothing. */
  private lower(decision: Decision, costs: readonly number[]): Decision {
    const { stored } = decision;
    const nowMs = this.store.now();
    const refunds: Counter[] = [];
    const lowering = { nowMs, shownMs: decision.nowMs, refunds };
    const results = decision.results.map((result, i) =>
      lowered(result, costs[i] ?? 0, 0, lowering),
    );
    if (stored === undefined || refunds.length === 0) return { ...decision, results };
    const sent = this.store.counters.refund(refunds, nowMs, stored);
    const refunding = isThenable(sent) ? Promise.all([decision.refunding, sent]) : undefined;
    return { ...decision, results, refunding: refunding ?? decision.refunding };
  }
}

/** The cost would not fit an empty window, so waiting cannot help. */
function isTooCostly(input: LimitInput): boolean {
  return input.cost > capacityOf(input) && !input.limit.isShadow;
}

function overrunsShadow({ input, held, used, capacity }: LimitResult): boolean {
  return input.limit.isShadow && held > 0 && used > capacity;
}
