import { algorithms, stillHeld, usedOf } from '../counters/algorithms';
import { withCost, type Counter, type Tally, type Window } from '../counters/counter';
import type { LimitInput, LimitResult } from './decision';
import { isWindowless } from '../counters/series';
import { boundedKey } from '../counters/key';

export function capacityOf({ max, burst }: LimitInput): number {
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
  earlier: LimitResult | undefined,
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

/** All that a charge holds of one limit, in whichever windows. */
export function totalHeld(result: LimitResult | undefined): number {
  return result ? result.held + totalHeld(result.earlier) : 0;
}

/** What the store must take back at `nowMs`, to leave a result that is shown as of `shownMs`. */
export interface Lowering {
  readonly nowMs: number;
  readonly shownMs: number;
  readonly refunds: Counter[];
  /** Whether the latest window is the first to give its part up, or the last. */
  readonly isLatestFirst: boolean;
}

/** The result once it holds at most `cost`. */
export function lowered(result: LimitResult, cost: number, lowering: Lowering): LimitResult {
  const { input, window, tally, wouldRefuse } = result;
  const { nowMs, shownMs, refunds, isLatestFirst } = lowering;
  const room = isLatestFirst ? Math.max(0, cost - totalHeld(result.earlier)) : cost;
  const held = Math.min(result.held, room);
  const earlier = result.earlier && lowered(result.earlier, cost - held, lowering);
  if (held === result.held) return { ...result, earlier };
  const target = isWindowless(window.algorithm) ? windowOf(input, nowMs) : window;
  const counter = counterOf(input, target, 0);
  const amount = stillHeld(tally, counter, result.held - held, nowMs);
  if (amount > 0 && nowMs < target.expiresMs) refunds.push(withCost(counter, amount));
  const left = algorithms[window.algorithm].add(tally, window, held - result.held);
  return { ...resultOf(input, window, left, shownMs, held, earlier), wouldRefuse };
}
