import { secondsUntil } from '../counters/period';
import type { StoreDecision } from '../stores/gate-store';
import type { Bill, Denial, Line } from './bill';
import type { Outcome } from './events';

/** The cost would not fit an empty window, so waiting cannot help. */
export function isTooCostly(line: Line): boolean {
  return line.cost > line.limit;
}

/** Why the store did not charge the bill. Of several exhausted limits, the longest wait counts. */
export function denialOf({ lines, nowMs }: Bill, receipt: StoreDecision): Denial {
  if (receipt.uncounted) return { reason: 'unavailable', waitSec: 1 };
  if (receipt.full) {
    const firstEndMs = Math.min(...lines.map((line) => line.window.endMs));
    return { reason: 'unavailable', waitSec: Math.min(60, secondsUntil(firstEndMs, nowMs)) };
  }
  let line = lines[0];
  let fitsAtMs = -Infinity;
  for (const other of lines) {
    if (other.used + other.cost <= other.limit || other.fitsAtMs() < fitsAtMs) continue;
    line = other;
    fitsAtMs = other.fitsAtMs();
  }
  return { reason: 'exhausted', line, waitSec: secondsUntil(fitsAtMs, nowMs) };
}

/** What one limit made of a request. Nothing, if it had no say because another refused. */
export function outcomeOf(bill: Bill, line: Line): Outcome | undefined {
  const { denial, receipt } = bill;
  if (denial?.reason === 'unavailable') return 'unavailable';
  if (denial) return denial.line === line ? 'refused' : undefined;
  if (receipt === undefined) return undefined;
  if (receipt.uncounted || (receipt.full && line.used < line.cost)) return 'uncounted';
  if (line.wouldRefuse) return 'shadow_refused';
  return bill.isRefunded ? 'refunded' : 'admitted';
}
