import { algorithms, stillHeld } from '../counters/algorithms';
import { withCost, type Counter } from '../counters/counter';
import { isWindowless } from '../counters/series';
import type { Held, LimitResult } from './decision';
import { counterOf, resultOf, windowOf } from './results';

/** All that a charge holds of one limit, in whichever windows. */
export function totalHeld({ held, earlier }: LimitResult): number {
  return earlier.reduce((sum, part) => sum + part.held, held);
}

/** A result's parts once its window has ended. Those that the store has let go become one. */
export function partsOf({ window, held, earlier }: LimitResult, nowMs: number): readonly Held[] {
  const parts = [...earlier, { window, held }].filter((part) => part.held > 0);
  while (parts.length > 1 && nowMs >= parts[1].window.expiresMs) {
    parts.splice(0, 2, { window: parts[1].window, held: parts[0].held + parts[1].held });
  }
  return parts;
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
  let excess = totalHeld(result) - cost;
  if (excess <= 0) return result;
  const { input, window, tally, wouldRefuse } = result;
  const { nowMs, shownMs, refunds, isLatestFirst } = lowering;
  const current = { window, held: result.held };
  const earlier = result.earlier.map((part) => ({ ...part }));
  const parts = [...earlier, current];
  for (const part of isLatestFirst ? parts.reverse() : parts) {
    const taken = Math.min(part.held, excess);
    part.held -= taken;
    excess -= taken;
    const target = isWindowless(window.algorithm) ? windowOf(input, nowMs) : part.window;
    const counter = counterOf(input, target, 0);
    const amount = stillHeld(tally, counter, taken, nowMs);
    if (amount > 0 && nowMs < target.expiresMs) refunds.push(withCost(counter, amount));
  }
  const left = algorithms[window.algorithm].add(tally, window, current.held - result.held);
  const after = resultOf(input, window, left, shownMs, current.held, earlier);
  return wouldRefuse ? { ...after, wouldRefuse } : after;
}
