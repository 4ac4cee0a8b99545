import type { Reading } from '../../counters/charge-rules';
import type { Counter } from '../../counters/counter';
import type { Outcomes } from '../batch-queue';
import {
  changesCounters,
  operationQueue,
  type QueuedOperation,
  type OperationQueue,
  type OperationResult,
} from '../operation';
import { hasReceiptExpired, ReceiptPool } from '../receipts';
import { rejectionOf } from '../rejection';
import { retryable } from '../retry';
import type { InternalStore } from '../store';
import { nextBatchNumber, RECEIPT_BEHIND } from './batch-script';
import type { RedisConnection } from './connection';
import { decode } from './decoding';
import { encode } from './encoding';
import type { Script } from './script';

/** What a layout builds on its queues. */
export interface CounterMethods extends Pick<InternalStore, 'charge' | 'refund' | 'reset'> {
  inspect(counters: readonly Counter[], nowMs: number): Promise<Reading>;
}

type Reply = Promise<Outcomes<OperationResult>>;

/**
 * The queue to one hash slot, or to the whole of a single server. Each batch is one numbered call,
 * which the client or the gate can send again without its being counted again.
 */
export function scriptQueue(
  connection: Pick<RedisConnection, 'run'>,
  prefix: string,
): OperationQueue {
  const receipts = new ReceiptPool(prefix);
  let lastNumber = 0;
  const scriptsSent = new Set<Script>();

  function send(operations: readonly QueuedOperation[], taken = receipts.take()): Reply {
    const writes = changesCounters(operations);
    const sentAtMs = performance.now();
    if (writes) lastNumber = nextBatchNumber(lastNumber, sentAtMs);
    const receipt = writes ? { name: taken.name, number: lastNumber, sentAtMs } : taken;
    const call = encode(operations, prefix, taken, writes ? lastNumber : 0);
    const isNew = !scriptsSent.has(call.script);
    if (isNew) scriptsSent.add(call.script);

    const attempt = (isFirst: boolean): Reply =>
      connection.run(call, isNew).then(
        (answer) => {
          // A client may be set to give numbers as text, or text as bytes.
          const reply = typeof answer === 'number' ? answer : String(answer);
          if (reply === RECEIPT_BEHIND) return send(operations, receipts.takeUnused());
          receipts.giveBack(receipt);
          return decode(operations, reply, receipt);
        },
        (error: unknown) => {
          if (writes && !(isFirst && rejectionOf(error))) {
            throw retryable(error, () =>
              hasReceiptExpired(sentAtMs) ? Promise.reject(error) : attempt(false),
            );
          }
          receipts.giveBack(taken);
          throw error;
        },
      );
    return attempt(true);
  }

  return operationQueue(send, 0);
}
