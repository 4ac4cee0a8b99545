import { lengthMs } from '../counters/algorithms';
import type { Counter, Window } from '../counters/counter';
import type { StoreDecision } from '../stores/gate-store';
import type { StoreAccess } from '../stores/store-access';
import type { OutagePolicy } from '../stores/store-options';
import { after, all, isThenable, type MaybePromise } from '../support/async';
import { decide, judgeShadows } from './decide';
import type { Decision, Limit, LimitInput, LimitResult } from './decision';
import { lowered, totalHeld } from './held';
import { keptInputs } from './history';
import { ceilingOf, counterOf, windowOf } from './results';
import { HeldSlots } from './slots';

/** Keys, amounts and costs go in, and a decision comes out: at once, if the store is synchronous. */
export class Limiter {
  private readonly heldSlots = new Map<Limit, HeldSlots>();

  constructor(private readonly store: StoreAccess) {}

  /**
   * Charges every input, or none. To change a charge, pass its decision as `before`: only the
   * differences move, except that a cost which rises after its window has ended moves whole.
   */
  charge(inputs: readonly LimitInput[], before?: Decision): MaybePromise<Decision> {
    const { store } = this;
    const { clockSync } = store;
    if (clockSync) return clockSync.then(() => this.charge(inputs, before));
    const nowMs = store.now();
    const index = inputs.findIndex(isTooCostly);
    if (index >= 0) {
      const reading = this.readAt(inputs, nowMs, nowMs, before);
      return after(reading, (read) => ({ ...read, denial: { reason: 'too-costly', index } }));
    }
    const counters = inputs.map((input, i) => {
      const window = windowOf(input, nowMs);
      // Whatever has held the timer up, this process's own slots are never taken for lapsed.
      if (input.holder !== undefined) this.slotsOf(input).renewDue(nowMs);
      return counterOf(input, window, increase(input, window, before?.results[i]));
    });
    if (before && counters.every(({ cost }) => cost === 0)) {
      return this.lower(before, costs(inputs));
    }
    return after(store.counters.charge(counters, nowMs), (stored) => {
      const decision = decide(inputs, counters, stored, nowMs, before);
      const isPlain = !before && !inputs.some(isShadowOrSlot);
      return stored.charged && !isPlain ? this.admit(decision, inputs, counters, before) : decision;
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
      return { ...counterOf(inputs[i], windowOf(inputs[i], nowMs), cost), limit: Infinity };
    });
    if (counters.every(({ cost }) => cost === 0)) return this.lower(before, trueCosts, true);
    return after(this.store.counters.add(counters, nowMs), (stored) =>
      this.lower(decide(inputs, counters, stored, nowMs, before), trueCosts, true),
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
    if (atMs === undefined) return this.readAt(inputs, nowMs, nowMs, undefined);
    // What stands in for a store that is down knows too little of the past to be invoiced.
    return this.readAt(keptInputs(inputs, atMs, nowMs), atMs, nowMs, undefined, 'deny');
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

  /** A shadow limit counts as it would if enforced, so what it would refuse is taken off again. */
  private admit(
    decision: Decision,
    inputs: readonly LimitInput[],
    counters: readonly Counter[],
    before: Decision | undefined,
  ): Decision {
    const admitted = this.lower(judgeShadows(decision, counters), costs(inputs));
    for (const { input, held } of before ? [] : admitted.results) {
      if (input.holder === undefined || held === 0) continue;
      this.slotsOf(input).hold(input, decision.stored as StoreDecision, decision.nowMs);
    }
    return admitted;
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
    return { ...decision, results, refunding: isThenable(sent) ? sent : undefined };
  }

  private readAt(
    inputs: readonly LimitInput[],
    atMs: number,
    nowMs: number,
    before: Decision | undefined,
    policy?: OutagePolicy,
  ): MaybePromise<Decision> {
    const counters = countersAt(inputs, atMs);
    const source = policy ? this.store.countersFor(policy) : this.store.counters;
    return after(source.read(counters, nowMs), (used) => {
      const answer = { charged: true, used: used ?? [], uncounted: used === undefined };
      return { ...decide(inputs, counters, answer, nowMs, before), stored: before?.stored };
    });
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

function increase(input: LimitInput, window: Window, prior: LimitResult | undefined): number {
  const { cost, holder } = input;
  if (prior === undefined) return cost;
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

function isShadowOrSlot({ limit, holder }: LimitInput): boolean {
  return limit.isShadow || holder !== undefined;
}
