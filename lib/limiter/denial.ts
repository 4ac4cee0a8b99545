import type { Counter } from '../counters/counter';
import { secondsUntil } from '../counters/period';
import type { StoreDecision } from '../stores/gate-store';
import type { Denial, LimitResult } from './decision';
import { fallsToMs } from './results';

/**
 * Why the store did not charge `counters`, which are in step with `results`. Of several exhausted
 * limits, the one with the longest wait counts.
 */
export function denialOf(
  results: readonly LimitResult[],
  counters: readonly Counter[],
  stored: StoreDecision,
  nowMs: number,
): Denial {
  if (stored.uncounted) return { reason: 'unavailable', waitSec: 1 };
  let index = -1;
  let latestMs = -Infinity;
  results.forEach(({ used, tally, window }, i) => {
    const { cost, limit, holder } = counters[i];
    if (used + cost <= limit) return;
    // Nobody knows when a slot will come free.
    const fitsAtMs = holder === undefined ? fallsToMs(tally, window, limit - cost) : nowMs;
    if (fitsAtMs >= latestMs) [index, latestMs] = [i, fitsAtMs];
  });
  if (index >= 0 || !stored.full) {
    return {
      reason: 'exhausted',
      index: Math.max(0, index),
      waitSec: secondsUntil(latestMs, nowMs),
    };
  }
  const firstEndMs = Math.min(...counters.map(({ window }) => window.endMs));
  return { reason: 'unavailable', waitSec: Math.min(60, secondsUntil(firstEndMs, nowMs)) };
}
