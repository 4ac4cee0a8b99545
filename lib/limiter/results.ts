// From the store's answers to each limit's result.
import type { StoreReading } from '../access/gate-store';
import { algorithms, usedOf } from '../counters/algorithms';
import type { Tally, Window } from '../counters/counter';
import { capacityOf } from './counters';
import type { LimitInput, LimitResult } from './limit';

const EMPTY_TALLY = { calendar: 0, concurrent: 0, sliding: [0, 0], 'token-bucket': [0, 1, 0] };

/** @param index The counter's place in `reading`. */
export function resultOf(
  input: LimitInput,
  window: Window,
  reading: StoreReading,
  index: number,
  nowMs: number,
  cost = 0,
  gained = 0,
  wouldRefuse = false,
): LimitResult {
  const given = reading.used[index];
  const isKnown = given !== undefined && !reading.unknown?.[index];
  // A counter that was not read has a plain 0, which suits only a calendar.
  const tally = !isKnown && !given ? EMPTY_TALLY[window.algorithm] : given;
  const capacity = capacityOf(input);
  const used = usedOf(tally, window, nowMs);
  const reserved = reading.reserved?.[index] ?? 0;
  return {
    input,
    window,
    tally,
    isKnown,
    capacity,
    used,
    reserved,
    remaining: Math.max(0, capacity - used - reserved),
    resetMs: fallsToMs(tally, window, 0),
    included: reading.periods?.[index]?.limit,
    cost,
    gained,
    wouldRefuse,
  };
}

/** The result once `usage` and `hold` have been handed back. */
export function without(
  result: LimitResult,
  usage: number,
  hold: number,
  nowMs: number,
): LimitResult {
  const { window, capacity } = result;
  const tally = algorithms[window.algorithm].add(result.tally, window, -usage);
  const used = usedOf(tally, window, nowMs);
  const reserved = result.reserved - hold;
  const remaining = Math.max(0, capacity - used - reserved);
  return { ...result, tally, used, reserved, remaining, resetMs: fallsToMs(tally, window, 0) };
}

/** One result for a limit, from those of its grants. */
export function sumOfGrants(grants: readonly LimitResult[]): LimitResult {
  const total = { ...grants[0], grants, isKnown: grants.every(({ isKnown }) => isKnown) };
  for (const field of ['capacity', 'used', 'reserved', 'remaining', 'cost', 'gained'] as const) {
    total[field] = grants.reduce((sum, grant) => sum + grant[field], 0);
  }
  return total;
}

/** When no more than `target` is in use. A token bucket with a limit of 0 never refills. */
export function fallsToMs(tally: Tally, window: Window, target: number): number {
  if (typeof tally === 'number') return window.endMs;
  const atMs = algorithms[window.algorithm].fallsToMs(tally, window, target);
  return atMs === Infinity ? window.endMs : atMs;
}
