import { lengthMs } from '../counters/algorithms';
import { unlimited, type Counter, type Window } from '../counters/counter';
import type { StoreDecision } from '../stores/gate-store';
import type { StoreAccess } from '../stores/store-access';
import type { OutagePolicy } from '../stores/store-options';
import { after, all, isPromise, type MaybePromise } from '../support/async';
import { decide, decideAgain, judgeShadows, overruns, readingOf } from './decide';
import type { Decision, Limit, LimitInput, LimitResult } from './decision';
import { lowered, totalHeld } from './held';
import { keptInputs } from './history';
import { ceilingOf, counterOf, windowOf } from './results';
import { HeldSlots } from './slots';

/** Keys, amounts and costs go in, and a decision comes out: at once, if the store is synchronous. */
export class Limiter {
  private readonly heldSlots = new Map<Limit, HeldSlots>();

  constructor(private readonly store: StoreAccess) {}

  /** Charges every input, or none. */
  charge(inputs: readonly LimitInput[]): MaybePromise<Decision> {
    const { store } = this;
    const { clockSync } = store;
    if (clockSync) return clockSync.then(() => this.charge(inputs));
    const nowMs = store.now();
    const counters = new Array<Counter>(inputs.length);
    for (let i = 0; i < inputs.length; i++) {
      const input = inputs[i];
      // Whatever has held the timer up, this process's own slots are never taken for lapsed.
      if (input.holder !== undefined) this.slotsOf(input).renewDue(nowMs);
      const counter = (counters[i] = counterOf(input, windowOf(input, nowMs), input.cost));
      if (counter.cost > counter.limit) return this.refuseCost(inputs, nowMs, undefined);
    }
    const stored = store.counters.charge(counters, nowMs);
    if (!isPromise(stored)) return this.conclude(inputs, counters, stored, nowMs);
    return stored.then((answer) => this.conclude(inputs, counters, answer, nowMs));
  }

  /**
   * Gives an admitted charge the costs of `inputs`, or refuses to. Only the differences move, except
   * that a cost which rises after its window has ended moves whole.
   */
  change(before: Decision, inputs: readonly LimitInput[]): MaybePromise<Decision> {
    const nowMs = this.store.now();
    if (inputs.some(isTooCostly)) return this.refuseCost(inputs, nowMs, before);
    const counters = inputs.map((input, i) => {
      const window = windowOf(input, nowMs);
      return counterOf(input, window, increase(input, window, before.results[i]));
    });
    if (counters.every(({ cost }) => cost === 0)) return this.lower(before, costs(inputs));
    return after(this.store.counters.charge(counters, nowMs), (stored) => {
      const decision = decideAgain(before, inputs, counters, stored, nowMs);
      return stored.charged
        ? this.lower(judgeShadows(decision, counters), costs(inputs))
        : decision;
    });
  }

  /**
   * Sets what a charge has truly cost, whatever the limits. An increase goes to the current window.
   * A decrease goes to the windows that were charged, the latest first.
   */
  settle(before: Decision, trueCosts: readonly number[]): MaybePromise<Decision> {
    const nowMs = this.store.now();
    const inputs = before.results.map(({ input }) => input);
    const counters = before.results.map((result, i) => {
      const cost = result.wouldRefuse ? 0 : Math.max(0, trueCosts[i] - totalHeld(result));
      return unlimited(counterOf(inputs[i], windowOf(inputs[i], nowMs), cost));
    });
    if (counters.every(({ cost }) => cost === 0)) return this.lower(before, trueCosts, true);
    return after(this.store.counters.add(counters, nowMs), (stored) =>
      this.lower(decideAgain(before, inputs, counters, stored, nowMs), trueCosts, true),
    );
  }

  /** Hands back all that a charge holds of the limits that `isMeant` picks. */
  refund(decision: Decision, isMeant: (limit: Limit) => boolean): Decision {
    const kept = decision.results.map(({ input }) => (isMeant(input.limit) ? 0 : Infinity));
    return this.lower(decision, kept);
  }

  /** Leaves a charge's slots to lapse after one more lease, unless they are freed first. */
  letLapse({ results }: Decision): MaybePromise<unknown> {
    return all(results.map(({ input }) => this.heldSlots.get(input.limit)?.letLapse(input.holder)));
  }

  /** The inputs' usage, at no cost: now, or in the windows that held `atMs` and are still kept. */
  read(inputs: readonly LimitInput[], atMs?: number): MaybePromise<Decision> {
    const { clockSync } = this.store;
    if (clockSync) return clockSync.then(() => this.read(inputs, atMs));
    const nowMs = this.store.now();
    if (atMs === undefined) return this.readAt(inputs, nowMs, nowMs);
    // What stands in for a store that is down knows too little of the past to be invoiced.
    return this.readAt(keptInputs(inputs, atMs, nowMs), atMs, nowMs, 'deny');
  }

  /** Sets the inputs' counters back to 0. */
  async reset(inputs: readonly LimitInput[]): Promise<void> {
    await this.store.clockSync;
    const nowMs = this.store.now();
    await this.store.counters.reset(countersAt(inputs, nowMs), nowMs);
  }

  /** Frees this process's slots, and closes the store. */
  async close(): Promise<void> {
    await Promise.all([...this.heldSlots.values()].map((slots) => slots.freeAll()));
    await this.store.close();
  }

  private conclude(
    inputs: readonly LimitInput[],
    counters: readonly Counter[],
    stored: StoreDecision,
    nowMs: number,
  ): Decision {
    let decision = decide(inputs, counters, stored, nowMs);
    for (let i = 0; stored.charged && i < inputs.length; i++) {
      // A shadow limit counts as it would if enforced, so what it would refuse is taken off again.
      if (overruns(decision.results[i])) {
        decision = this.lower(judgeShadows(decision, counters), costs(inputs));
      }
      const { input, held } = decision.results[i];
      if (input.holder !== undefined && held > 0) this.slotsOf(input).hold(input, stored, nowMs);
    }
    return decision;
  }

  private refuseCost(
    inputs: readonly LimitInput[],
    nowMs: number,
    before: Decision | undefined,
  ): MaybePromise<Decision> {
    const denial = { reason: 'too-costly', index: inputs.findIndex(isTooCostly) } as const;
    if (before === undefined) {
      return after(this.readAt(inputs, nowMs, nowMs), (read) => ({ ...read, denial }));
    }
    return {
      ...before,
      results: before.results.map((it, i) => ({ ...it, input: inputs[i] })),
      denial,
    };
  }

  /** The one place where a charge is handed back: each limit keeps at most its entry in `kept`. */
  private lower(decision: Decision, kept: readonly number[], isLatestFirst = false): Decision {
    const { stored } = decision;
    const { store } = this;
    const refunds: Counter[] = [];
    const lowering = { nowMs: store.now(), shownMs: decision.nowMs, refunds, isLatestFirst };
    const renewals: MaybePromise<unknown>[] = [];
    const results = decision.results.map((result, i) => {
      const { input, wouldRefuse } = result;
      if (input.holder && kept[i] === 0) renewals.push(this.slotsOf(input).drop(input.holder));
      return lowered(result, wouldRefuse ? 0 : kept[i], lowering);
    });
    if (stored === undefined || refunds.length === 0) return { ...decision, results };
    // A renewal that arrived after the refund would take the slot again.
    const sent = after(all(renewals), () => store.counters.refund(refunds, lowering.nowMs, stored));
    return { ...decision, results, refunding: isPromise(sent) ? sent : undefined };
  }

  private readAt(
    inputs: readonly LimitInput[],
    atMs: number,
    nowMs: number,
    policy?: OutagePolicy,
  ): MaybePromise<Decision> {
    const counters = countersAt(inputs, atMs);
    const used = (policy ? this.store.countersFor(policy) : this.store.counters).read(
      counters,
      nowMs,
    );
    if (!isPromise(used)) return readingOf(inputs, counters, used, nowMs);
    return used.then((tallies) => readingOf(inputs, counters, tallies, nowMs));
  }

  private slotsOf(input: LimitInput): HeldSlots {
    let slots = this.heldSlots.get(input.limit);
    if (slots === undefined) {
      slots = new HeldSlots(this.store, lengthMs(windowOf(input, 0)));
      this.heldSlots.set(input.limit, slots);
    }
    return slots;
  }
}

function increase(input: LimitInput, window: Window, prior: LimitResult): number {
  const { cost, holder } = input;
  if (holder !== undefined || cost <= prior.held) return 0;
  return prior.window.id === window.id ? cost - prior.held : cost;
}

function countersAt(inputs: readonly LimitInput[], atMs: number): Counter[] {
  return inputs.map((input) => counterOf(input, windowOf(input, atMs), 0));
}

function costs(inputs: readonly LimitInput[]): number[] {
  return inputs.map(({ cost }) => cost);
}

/** The cost would not fit an empty window, so waiting cannot help. */
function isTooCostly(input: LimitInput): boolean {
  return input.cost > ceilingOf(input);
}
