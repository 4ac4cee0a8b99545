import type { Counter } from '../counters/counter';
import { BatchQueue, type Outcomes } from './batch-queue';
import type { ChargeResult, RefundResult, Store } from './store';

/** One call of a store's four methods, as data that can wait in a queue. */
export interface QueuedOperation {
  readonly kind: 'charge' | 'refund' | 'read' | 'reset';
  readonly counters: readonly Counter[];
  readonly nowMs: number;
}

/** What any kind of operation gives. Each kind's caller reads only its own fields. */
export type OperationResult = ChargeResult & RefundResult;

export type OperationQueue = BatchQueue<QueuedOperation, OperationResult>;

/** Keeps any one script or transaction from holding its server up. */
const MAX_COUNTERS = 256;

export function operationQueue<Item extends Pick<QueuedOperation, 'counters'> = QueuedOperation>(
  send: (operations: readonly Item[]) => Promise<Outcomes<OperationResult>>,
  maxHoldMs: number,
): BatchQueue<Item, OperationResult> {
  const sizeOf = ({ counters }: Item): number => counters.length || 1;
  return new BatchQueue({ send, maxHoldMs, sizeOf, maxSize: MAX_COUNTERS });
}

/** A store's four methods, each of which joins `queue`. */
export function methodsOf(
  queue: Pick<OperationQueue, 'add'>,
): Pick<Store, QueuedOperation['kind']> {
  return {
    charge: (counters, nowMs) => queue.add({ kind: 'charge', counters, nowMs }),
    refund: (counters, nowMs) => queue.add({ kind: 'refund', counters, nowMs }),
    read: async (counters, nowMs) => (await queue.add({ kind: 'read', counters, nowMs })).used,
    reset: async (counters, nowMs) => void (await queue.add({ kind: 'reset', counters, nowMs })),
  };
}

export function changesCounters(operations: readonly { kind: string }[]): boolean {
  return operations.some(({ kind }) => kind !== 'read');
}
