// A batch of calls in a store whose replies can be lost. ../receipts.ts explains receipts.
import type { Outcomes } from '../batch-queue';
import type { OperationResult } from '../operation';
import { receiptToCheck, type Receipt } from '../receipts';
import type { Rows } from './rows';
import type { TableCall } from './table';

export type Results = Outcomes<OperationResult>;

/** A batch on its way, through however many attempts. */
export interface Batch {
  readonly calls: readonly TableCall[];
  /** Set once it is known to have been committed. */
  results?: Results;
  /** It may have been committed, and its receipt has expired. So it must not be sent again. */
  isUnknown?: boolean;
}

export function receiptExpired(): Error {
  return new Error('a commit had no answer, and its receipt has expired');
}

/** The names of the receipts that the refunds among `calls` bring, each with the number 0. */
export function receiptsToRead(calls: readonly TableCall[]): Map<string, number> {
  const refunded = calls.flatMap(({ kind, counters }) => (kind === 'refund' ? counters : []));
  return new Map(refunded.map(receiptToCheck).flatMap((it) => (it ? [[it.name, 0]] : [])));
}

/**
 * @param own This batch's receipt, which each charge that is made is given.
 * @param stored The number that the database has for each of `receiptsToRead`.
 */
export function decideWithReceipts(
  rows: Rows,
  calls: readonly TableCall[],
  own: Receipt,
  stored: ReadonlyMap<string, number>,
): Results {
  const results = rows.decide((counter) => {
    const receipt = receiptToCheck(counter);
    return receipt !== undefined && (stored.get(receipt.name) ?? 0) < receipt.number;
  });
  return results.map((result, i) => {
    const { kind, counters } = calls[i];
    if (kind !== 'charge' || result instanceof Error || !result.charged) return result;
    return Object.assign(result, { receipts: counters.map(() => own) });
  });
}
