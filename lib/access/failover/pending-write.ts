import { asking, type Counter, type CounterChain } from '../../counters/counter';
import type { ChargeResult, RefundResult } from '../../stores/store';

/** How a call to the store ended. */
export type WriteOutcome =
  | { readonly state: 'applied'; readonly result: Partial<ChargeResult & RefundResult> | void }
  | { readonly state: 'not applied' | 'unknown'; readonly error?: Error };

export interface Change {
  readonly operation: 'charge' | 'refund';
  readonly counters: readonly Counter[];
}

/** Something that the store should hold, and may not hold yet. */
export interface PendingWrite {
  /** A call for it has been sent, and its outcome is not known yet. No other is sent until it is. */
  isInFlight: boolean;
  /** The store needs no further call for it. */
  readonly isDone: boolean;
  /** The call that would bring the store up to date, or nothing if it needs none. */
  nextChange(nowMs: number): Change | undefined;
  /** @param at The place of the change's first counter among those of the call. */
  end(change: Change, outcome: WriteOutcome, at: number): void;
}

/** A chain as a charge that always fits. */
export function withoutLimit(
  chain: CounterChain,
  costOf: (counter: Counter, index: number) => number,
): Counter[] {
  return chain.map((counter, i) => {
    const limit = counter.spills ? counter.limit : Infinity;
    return asking(counter, costOf(counter, i), limit, counter.hold);
  });
}

/** A slot's cost is no usage: a slot that is never written lapses by itself. */
export function usageOf({ cost, window }: Counter): number {
  return window.algorithm === 'concurrent' ? 0 : cost;
}

/** What a chain asks about its slot or hold, without its usage. */
export function leaseOf(chain: CounterChain): Counter[] {
  return withoutLimit(chain, (counter) => counter.cost - usageOf(counter));
}

/** The request whose slot or hold a chain is about, if any. */
export function holderOf([{ holder, hold }]: CounterChain): string | undefined {
  return hold?.holder ?? holder;
}
