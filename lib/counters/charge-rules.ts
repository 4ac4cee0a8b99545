// The rules of a charge and a refund, for every store that decides in this process. The Redis
// script repeats them, and `checkStore` holds the two together.
import { lengthMs, usedOf } from './algorithms';
import type { Counter, PeriodRecord, Tally } from './counter';
import { Leases } from './leases';
import { recordAfterCharge, wasReset } from './period-record';
import { afterCharge, afterRefund, tallyOf, type Stored } from './stored';

/** A counter, with what a store has for it. The functions below change it in place. */
export interface CounterState {
  readonly counter: Counter;
  /** What a sliding limit has for the window before. */
  readonly previous: Stored;
  stored: Stored;
  /** Needed only if the counter has a `hold`. */
  holds: Leases | undefined;
  /** Needed only if the counter has a `period`. */
  period: PeriodRecord | undefined;
}

/** How counters stand. Each list has one item for each counter, in order. */
export interface Reading {
  readonly used: readonly Tally[];
  /** The weight of the live holds, for each counter that has a `hold`. */
  readonly reserved?: readonly number[];
  /** The record, if there is one, for each counter that has a `period`. Its `key` may be left out. */
  readonly periods?: readonly (PeriodRecord | undefined)[];
}

/** Where a charge that fits will fall. */
export interface ChargePlan {
  /** What each counter gains. */
  readonly added: number[];
  /** What the request is to hold of each counter. */
  readonly weights: number[];
}

/**
 * Gives nothing unless every chain has room for its cost and its weight, beside what others have
 * reserved. The cost fills the counters in order, whoever has reserved their room, and the weight
 * then takes the first room that is still free. The last counter takes whatever is left of either.
 * Either may enter at any counter, and can use only the room from there on.
 */
export function planCharge(states: readonly CounterState[], nowMs: number): ChargePlan | undefined {
  const added = new Array<number>(states.length);
  const weights = new Array<number>(states.length);
  let [cost, weight] = [0, 0];
  // Below 0, others hold more than is left so far, and need that much of the next counter.
  let free = 0;
  // The same, if no counter's spare room makes up for a later one's lack. It is never above 0.
  let lacking = 0;
  for (let i = 0; i < states.length; i++) {
    const { counter, holds } = states[i];
    const { hold, spills } = counter;
    const room = roomIn(states[i], nowMs);
    const reserved = hold && holds ? holds.count(nowMs) - holds.weightOf(hold.holder, nowMs) : 0;
    if (counter.cost > 0 || hold?.weight) free = lacking;
    cost += counter.cost;
    weight += hold?.weight ?? 0;
    added[i] = spills ? Math.min(cost, room) : cost;
    const spare = room - added[i] - reserved;
    weights[i] = spills ? Math.min(weight, Math.max(0, free + spare)) : weight;
    cost -= added[i];
    weight -= weights[i];
    free += spare - weights[i];
    lacking = Math.min(0, lacking + spare - weights[i]);
    if (spills) continue;
    if (free < 0) return undefined;
    free = lacking = 0;
  }
  return { added, weights };
}

/** A counter that is past its limit, as after a downgrade, takes no room from the rest of its chain. */
function roomIn(state: CounterState, nowMs: number): number {
  const { counter, stored } = state;
  // A request that has its slot may always renew it.
  if (stored instanceof Leases && stored.weightOf(counter.holder, nowMs) > 0) return Infinity;
  return Math.max(0, counter.limit - usedOf(tallyIn(state, nowMs), counter.window, nowMs));
}

/** The first counter that the plan would take past `maxCount`. */
export function overflowIn(
  states: readonly CounterState[],
  { added }: ChargePlan,
  nowMs: number,
  maxCount: number,
): Counter | undefined {
  for (let i = 0; i < states.length; i++) {
    const { counter } = states[i];
    if (usedOf(tallyIn(states[i], nowMs), counter.window, nowMs) + added[i] > maxCount) {
      return counter;
    }
  }
  return undefined;
}

export function applyCharge(
  states: readonly CounterState[],
  { added, weights }: ChargePlan,
  nowMs: number,
): void {
  for (let i = 0; i < states.length; i++) {
    const state = states[i];
    const { counter, stored } = state;
    if (counter.period && added[i] > 0) {
      const used = typeof stored === 'number' ? stored : 0;
      state.period = recordAfterCharge(state.period, counter.period, used, added[i]);
    }
    state.stored = afterCharge(stored, counter, added[i], nowMs);
    setHold(state, weights[i], nowMs);
  }
}

/** Takes the cost off, and ends the request's slot or hold. Chains play no part in it. */
export function applyRefund(state: CounterState, nowMs: number): void {
  const { counter, stored, period } = state;
  if (!wasReset(period, counter.period)) state.stored = afterRefund(stored, counter, nowMs);
  if (state.stored === undefined) state.period = undefined;
  setHold(state, 0, nowMs);
}

export function readingOf(states: readonly CounterState[], nowMs: number): Reading {
  const used = new Array<Tally>(states.length);
  let isPlain = true;
  for (let i = 0; i < states.length; i++) {
    used[i] = tallyIn(states[i], nowMs);
    isPlain &&= states[i].counter.hold === undefined && states[i].counter.period === undefined;
  }
  if (isPlain) return { used };
  return {
    used,
    reserved: states.map(({ holds }) => holds?.count(nowMs) ?? 0),
    periods: states.map(({ period }) => period),
  };
}

function tallyIn({ stored, counter, previous }: CounterState, nowMs: number): Tally {
  return tallyOf(stored, counter, nowMs, previous);
}

function setHold(state: CounterState, weight: number, nowMs: number): void {
  const { hold } = state.counter;
  if (hold?.holder === undefined) return;
  if (weight === 0) state.holds?.release(hold.holder);
  else (state.holds ??= new Leases()).hold(hold.holder, nowMs + lengthMs(hold.window), weight);
}
