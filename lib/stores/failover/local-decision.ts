import { counterId, unlimited, withCost, type Counter } from '../../counters/counter';
import type { StoreDecision } from '../gate-store';
import type { ChargeResult } from '../store';
import type { Partition } from './partition';
import { isSlot } from './unsynced';

/** A decision that the store may not hold. */
export interface LocalDecision extends StoreDecision {
  /** Takes a refund of it, and gives the part that the store is to hear of now. */
  passRefund?: (counters: readonly Counter[]) => readonly Counter[];
}

/** Once the store says what it made of a charge that was decided here, tells it the difference. */
export function reconcile(
  partition: Partition,
  counters: readonly Counter[],
  decision: StoreDecision,
  reply: PromiseLike<ChargeResult>,
): LocalDecision {
  const isCounted = decision.charged && !decision.uncounted;
  let waitingRefunds: Counter[] | undefined = [];
  partition.unconfirmed.follow(reply, counters, (isApplied) => {
    // Taking or freeing a slot twice is harmless, so that need never stay in doubt.
    const wrong = counters.filter((counter) =>
      isApplied === undefined ? isSlot(counter) : isApplied !== isCounted,
    );
    partition.defer(wrong.map(unlimited), isCounted ? 1 : -1);
    partition.defer(waitingRefunds ?? [], -1);
    waitingRefunds = undefined;
  });
  return {
    ...decision,
    passRefund: (refunds) => (waitingRefunds?.push(...refunds) ? [] : refunds),
  };
}

/** A decision whose `counters` the store will never hold, and so must not be asked to hand back. */
export function neverWritten(decision: StoreDecision, counters: readonly Counter[]): LocalDecision {
  const left = new Map(counters.map((counter) => [counterId(counter), counter.cost]));
  const passRefund = (refunds: readonly Counter[]): Counter[] =>
    refunds.flatMap((refund) => {
      const id = counterId(refund);
      const unwritten = isSlot(refund) ? 0 : (left.get(id) ?? 0);
      left.set(id, Math.max(0, unwritten - refund.cost));
      return refund.cost > unwritten ? withCost(refund, refund.cost - unwritten) : [];
    });
  return { ...decision, passRefund };
}
