import { algorithms, stillHeld, usedOf } from '../counters/algorithms';
import { withCost, type Counter, type Tally, type Window } from '../counters/counter';
import type { LimitInput, LimitResult } from './decision';
import { boundedKey } from '../counters/key';

export function capacityOf({ max, burst }: LimitInput): number {
  return max === 0 || max === Infinity ? max : (burst ?? max);
}

/** What the store is asked, to add `cost` to the input's counter in `window`. */
export function counterOf(input: LimitInput, window: Window, cost: number): Counter {
  const { max, shard } = input;
  const isBucket = window.algorithm === 'token-bucket';
  const isBottomless = isBucket && max === Infinity;
  const key = boundedKey(input.key);
  return {
    window,
    key,
    cost: isBottomless ? 0 : cost,
    limit: cost === 0 || input.limit.isShadow ? Infinity : capacityOf(input),
    refill: isBucket && !isBottomless ? max : 0,
    shard: shard === input.key ? key : shard,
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

/** What the store must take back at `nowMs`, to leave a result that is shown as of `shownMs`. */
export interface Lowering {
  readonly nowMs: number;
  readonly shownMs: number;
  readonly refunds: Counter[];
}

/** The result once it holds at most `cost`. Earlier windows are the first to give theirs up. */
export function lowered(result: LimitResult, cost: number, lowering: Lowering): LimitResult {
  const { input, window, tally, wouldRefuse } = result;
  const { nowMs, shownMs, refunds } = lowering;
  const held = Math.min(result.held, cost);
  const earlier = result.earlier && lowered(result.earlier, cost - held, lowering);
  if (held === result.held) return { ...result, earlier };
  const counter = counterOf(input, window, 0);
  const amount = stillHeld(tally, counter, result.held - held, nowMs);
  if (amount > 0 && nowMs < window.expiresMs) refunds.push(withCost(counter, amount));
  const left = algorithms[window.algorithm].add(tally, window, held - result.held);
  return { ...resultOf(input, window, left, shownMs, held, earlier), wouldRefuse };
}
