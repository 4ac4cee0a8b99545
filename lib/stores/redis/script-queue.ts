import type { Outcomes } from '../batch-queue';
import { changesCounters, operationQueue, type Operation, type OperationQueue } from '../operation';
import { hasReceiptExpired, Receipts } from '../receipts';
import { rejectionOf } from '../rejection';
import { retryable } from '../retry';
import type { ChargeResult } from '../store';
import type { Connection } from './connection';
import { decode, encode } from './encoding';
import { nextCallNumber, type Script } from './script';

/**
 * The queue to one hash slot, or to the whole of a single server. Each batch is one numbered call,
 * which the client or the gate can send again without its being counted again.
 */
export function scriptQueue(connection: Connection, prefix: string): OperationQueue {
  const receipts = new Receipts(prefix);
  const scriptsSent = new Set<Script>();
  let lastCall = 0;

  function send(operations: readonly Operation[]): Promise<Outcomes<ChargeResult>> {
    const receipt = receipts.take();
    const writes = changesCounters(operations);
    const sentAtMs = performance.now();
    if (writes) lastCall = nextCallNumber(lastCall, sentAtMs);
    const call = encode(operations, prefix, receipt, writes ? lastCall : 0);
    const isNew = !scriptsSent.has(call.script);
    if (isNew) scriptsSent.add(call.script);

    const attempt = (isFirst: boolean): Promise<Outcomes<ChargeResult>> =>
      connection.run(call, isNew).then(
        (reply) => {
          receipts.giveBack(receipt);
          return decode(operations, reply);
        },
        (error: unknown) => {
          if (writes && !(isFirst && rejectionOf(error))) {
            throw retryable(error, () =>
              hasReceiptExpired(sentAtMs) ? Promise.reject(error) : attempt(false),
            );
          }
          receipts.giveBack(receipt);
          throw error;
        },
      );
    return attempt(true);
  }

  return operationQueue(send, 0);
}
