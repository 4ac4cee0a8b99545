// Runs a call on its rows. The rules are in counters/charge-rules.ts: this only moves values in and out.
import {
  applyCharge,
  applyRefund,
  overflowIn,
  planCharge,
  readingOf,
  type CounterState,
} from '../../counters/charge-rules';
import { GRACE_MS, type Counter } from '../../counters/counter';
import { decodePeriod, encodePeriod } from '../../counters/period-record';
import { afterRefusal, expiryMs } from '../../counters/stored';
import type { QueuedOperation, OperationResult } from '../operation';
import { overflowRejection } from '../rejection';
import type { LeaseSet } from './lease-set';
import type { Row } from './row';

/** A counter with the rows that its call needs. */
export interface CounterRows {
  readonly counter: Counter;
  readonly row: Row;
  /** A sliding limit's count in the window before. */
  readonly previous: Row | undefined;
  readonly period: Row | undefined;
  readonly holds: LeaseSet | undefined;
}

/** Whether the database has lost the charge that a refund hands back. */
export type IsLost = (counter: Counter) => boolean;

export function decide(
  { kind, nowMs }: QueuedOperation,
  found: readonly CounterRows[],
  isLost: IsLost | undefined,
): OperationResult | Error {
  if (kind === 'charge') return charge(found, nowMs);
  if (kind === 'read') return { charged: true, ...readingOf(found.map(stateOf), nowMs) };
  if (kind === 'refund') {
    return { charged: true, used: [], lost: found.map((rows) => refund(rows, nowMs, isLost)) };
  }
  for (const { row, period } of found) [row, period].forEach((it) => it?.clear());
  return { charged: true, used: [] };
}

function charge(found: readonly CounterRows[], nowMs: number): OperationResult | Error {
  const states = found.map(stateOf);
  const plan = planCharge(states, nowMs);
  if (plan === undefined) {
    for (const { row, counter } of found) row.stored = afterRefusal(row.stored, counter, nowMs);
    return { charged: false, ...readingOf(states, nowMs) };
  }
  const overflowing = overflowIn(states, plan, nowMs, Number.MAX_SAFE_INTEGER);
  if (overflowing) return overflowRejection(overflowing, Number.MAX_SAFE_INTEGER);
  const { added } = plan;
  applyCharge(states, plan, nowMs);
  for (let i = 0; i < found.length; i++) save(found[i], states[i], added[i] > 0, nowMs);
  const { used, reserved, periods } = readingOf(states, nowMs);
  return { charged: true, used, reserved, periods, added };
}

/** Gives whether the charge was lost. A slot is freed either way, since it is the request's own. */
function refund(rows: CounterRows, nowMs: number, isLost: IsLost | undefined): boolean {
  const { counter } = rows;
  const lost = counter.window.algorithm !== 'concurrent' && (isLost?.(counter) ?? false);
  const state = stateOf(lost ? { ...rows, counter: { ...counter, cost: 0 } } : rows);
  applyRefund(state, nowMs);
  save(rows, state, false, nowMs);
  return lost;
}

function stateOf({ counter, row, previous, period, holds }: CounterRows): CounterState {
  const record = period?.state;
  return {
    counter,
    stored: row.stored,
    previous: previous?.stored,
    holds: holds?.leases,
    period: record === undefined || row.isEmpty ? undefined : decodePeriod(record),
  };
}

function save(
  { counter, row, period }: CounterRows,
  state: CounterState,
  hasGained: boolean,
  nowMs: number,
): void {
  const { stored } = state;
  row.stored = stored;
  if (stored !== undefined && (hasGained || typeof stored === 'object')) {
    row.keepFor(expiryMs(stored, counter.window) - nowMs);
  }
  if (period) period.state = state.period && encodePeriod(state.period);
}

/**
 * Makes a period record live as long as its count. A count's expiry is rounded, and so creeps: the
 * record is given extra time, so that it need not be rewritten at each step.
 */
export function keepWithCount(period: Row, row: Row): void {
  const lifeMs = Math.max(row.lifeMs, row.leftMs);
  if (period.hasChanged || period.leftMs < lifeMs + 2000) period.keepFor(lifeMs + GRACE_MS);
}
