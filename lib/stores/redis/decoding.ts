// The reply of the script in batch-script.ts, which describes its form.
import type { Counter, PeriodRecord, Tally } from '../../counters/counter';
import { decodePeriod } from '../../counters/period-record';
import type { Outcomes } from '../batch-queue';
import type { QueuedOperation, OperationResult } from '../operation';
import type { Receipt } from '../receipts';
import { counterRejection, overflowRejection, unreadableRejection } from '../rejection';
import { STATUS } from './batch-script';
import { hasReceipt, isChained } from './encoding';

const TALLY_WIDTH = { calendar: 1, sliding: 2, 'token-bucket': 3, concurrent: 1 } as const;

const REJECTIONS: Record<number, ((counter: Counter) => Error) | undefined> = {
  [STATUS.unreadable]: unreadableRejection,
  [STATUS.overflow]: (counter) => overflowRejection(counter, Number.MAX_SAFE_INTEGER),
  [STATUS.denied]: (counter) =>
    counterRejection(counter, 'has holds, for which the Redis user must be allowed ZRANGEBYSCORE'),
};

type Result = { -readonly [Field in keyof OperationResult]: OperationResult[Field] };

/** @param receipt The batch's own. */
export function decode(
  operations: readonly QueuedOperation[],
  reply: number | string,
  receipt: Receipt,
): Outcomes<OperationResult> {
  if (typeof reply === 'number' || !reply.includes(' ')) {
    return [{ charged: true, used: [+reply], receipts: [receipt] }];
  }
  const words = reply.split(' ');
  let at = 1;
  const next = (): string => words[at++];
  let receipts: Receipt[] = [];
  return operations.map(({ kind, counters }) => {
    const status = +next();
    const rejection = REJECTIONS[status];
    if (rejection) return rejection(counters[+next()]);
    const charged = status === STATUS.done;
    if (kind === 'reset') return { charged, used: [] };
    if (kind === 'refund') {
      return { charged, used: [], lost: counters.map((it) => hasReceipt(it) && next() === '1') };
    }
    const result = readCounters(counters, charged, next);
    if (kind === 'charge' && charged) {
      if (receipts.length !== counters.length) receipts = counters.map(() => receipt);
      result.receipts = receipts;
    }
    return result;
  });
}

function readCounters(counters: readonly Counter[], charged: boolean, next: () => string): Result {
  const used: Tally[] = [];
  let reserved: number[] | undefined;
  let periods: (PeriodRecord | undefined)[] | undefined;
  let added: number[] | undefined;
  for (let i = 0; i < counters.length; i++) {
    const { window, hold, period } = counters[i];
    const width = TALLY_WIDTH[window.algorithm];
    used.push(
      width === 1 ? +next() : width === 2 ? [+next(), +next()] : [+next(), +next(), +next()],
    );
    if (hold || period) {
      (reserved ??= counters.map(() => 0))[i] = hold ? +next() : 0;
      (periods ??= counters.map(() => undefined))[i] = period && recordOf(next());
    }
    if (isChained(counters, i)) (added ??= counters.map(({ cost }) => cost))[i] = +next();
  }
  const result: Result = { charged, used };
  if (reserved) Object.assign(result, { reserved, periods });
  if (added && charged) result.added = added;
  return result;
}

function recordOf(fields: string): PeriodRecord | undefined {
  return fields === '-' ? undefined : decodePeriod(`[${fields}]`);
}
