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
  if (stored.full) {
    const firstEndMs = Math.min(...counters.map(({ window }) => window.endMs));
    return { reason: 'unavailable', waitSec: Math.min(60, secondsUntil(firstEndMs, nowMs)) };
  }
  let index = 0;
  let latestMs = -Infinity;
  results.forEach(({ used, tally, window }, i) => {
    const { cost, limit } = counters[i];
    if (used + cost <= limit) return;
    const fitsAtMs = fallsToMs(tally, window, limit - cost);
    if (fitsAtMs >= latestMs) [index, latestMs] = [i, fitsAtMs];
  });
  return { reason: 'exhausted', index, waitSec: secondsUntil(latestMs, nowMs) };
}
