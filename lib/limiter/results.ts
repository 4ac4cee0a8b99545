import { algorithms, usedOf } from '../counters/algorithms';
import type { Counter, Tally, Window } from '../counters/counter';
import type { Held, LimitInput, LimitResult } from './decision';
import { boundedKey } from '../counters/key';

const NOTHING_EARLIER: readonly Held[] = [];

function capacityOf({ max, burst }: LimitInput): number {
  return max === 0 || max === Infinity ? max : (burst ?? max);
}

/** The most that a charge may take the counter to. */
export function ceilingOf(input: LimitInput): number {
  return input.limit.isShadow ? Infinity : capacityOf(input) + (input.overage ?? 0);
}

export function windowOf({ series, timeZone, anchorMs }: LimitInput, atMs: number): Window {
  return series.at(atMs, timeZone, anchorMs);
}

/** What the store is asked, to add `cost` to the input's counter in `window`. */
export function counterOf(input: LimitInput, window: Window, cost: number): Counter {
  const { max, shard, anchorMs, holder } = input;
  const isBucket = window.algorithm === 'token-bucket';
  const isBottomless = isBucket && max === Infinity;
  const key = boundedKey(input.key);
  return {
    window,
    key: anchorMs === undefined ? key : `${Math.floor(anchorMs / 1000)}:${key}`,
    cost: isBottomless ? 0 : cost,
    limit: cost === 0 ? Infinity : ceilingOf(input),
    refill: isBucket && !isBottomless ? max : 0,
    shard: shard === null ? undefined : (shard ?? key),
    holder,
  };
}

export function resultOf(
  input: LimitInput,
  window: Window,
  tally: Tally,
  nowMs: number,
  held: number,
  earlier = NOTHING_EARLIER,
): LimitResult {
  const capacity = capacityOf(input);
  const used = usedOf(tally, window, nowMs);
  const remaining = Math.max(0, capacity - used);
  const resetMs = fallsToMs(tally, window, 0);
  const wouldRefuse = false;
  return { input, window, tally, capacity, used, remaining, resetMs, held, earlier, wouldRefuse };
}

/** When no more than `target` is in use. A token bucket with a limit of 0 never refills. */
export function fallsToMs(tally: Tally, window: Window, target: number): number {
  if (typeof tally === 'number') return window.endMs;
  const atMs = algorithms[window.algorithm].fallsToMs(tally, window, target);
  return atMs === Infinity ? window.endMs : atMs;
}
