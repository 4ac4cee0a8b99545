import { algorithms } from '../counters/algorithms';
import type { Reading } from '../counters/charge-rules';
import type { Counter } from '../counters/counter';
import { rejectionOf } from './rejection';
import { allResumable, isRetryable, repeatable, resumable, retryable } from './retry';
import type { ChargeResult } from './store';

/** A store that can charge only some counters together. */
export interface PartialStore {
  chargeGroup(group: readonly Counter[], nowMs: number): Promise<ChargeResult>;
  /** Hands back what `chargeGroup` has just taken, which each counter has as its cost. */
  undo(counters: readonly Counter[], nowMs: number): Promise<unknown>;
  /** Reads the counters that were not asked, because one before them refused. */
  readRest(counters: readonly Counter[], nowMs: number): Promise<Reading>;
}

/**
 * Charges `groups` one after another, and hands back what it took if one is refused. That never
 * admits too much, but what is briefly held can refuse a racing request that would just have fitted.
 */
export function chargeInTurn(
  store: PartialStore,
  counters: readonly Counter[],
  groups: readonly (readonly Counter[])[],
  nowMs: number,
): Promise<ChargeResult> {
  const results: ChargeResult[] = [];

  function chargeFrom(turn: number): Promise<ChargeResult> {
    if (turn < groups.length) return follow(turn, store.chargeGroup(groups[turn], nowMs));
    return Promise.resolve({ ...mergeResults(counters, groups, results), charged: true });
  }

  function follow(turn: number, reply: PromiseLike<ChargeResult>): Promise<ChargeResult> {
    return Promise.resolve(reply).then(
      (result) => {
        results[turn] = result;
        return result.charged ? chargeFrom(turn + 1) : refuseAt(turn);
      },
      (error: unknown) => {
        if (isRetryable<ChargeResult>(error)) {
          throw retryable(error, () => follow(turn, error.retry()));
        }
        if (!rejectionOf(error)) throw error;
        // A rejection promises that nothing has changed.
        return resumable(store.undo(takenBefore(turn), nowMs), () => Promise.reject(error));
      },
    );
  }

  const takenBefore = (turn: number): Counter[] =>
    groups.slice(0, turn).flatMap((group, i) => refundOf(group, results[i]));

  function refuseAt(turn: number): Promise<ChargeResult> {
    const readings: Reading[] = results.map((result, i) =>
      i < turn ? undone(groups[i], result) : result,
    );
    const unasked = groups.slice(turn + 1).flat();
    const reading = resumable(
      repeatable(() => store.readRest(unasked, nowMs)),
      (rest) => readings.push(rest),
    );
    return resumable(allResumable([store.undo(takenBefore(turn), nowMs), reading]), () => ({
      ...mergeResults(counters, [...groups.slice(0, turn + 1), unasked], readings),
      charged: false,
    }));
  }

  return chargeFrom(0);
}

/** Joins the answers to `groups` into one answer to `counters`. Only their lists are kept. */
export function mergeResults<Result extends Reading>(
  counters: readonly Counter[],
  groups: readonly (readonly Counter[])[],
  results: readonly Result[],
): Result {
  const places = new Map(counters.map((counter, i) => [counter, i]));
  const merged: Record<string, unknown[]> = { used: [] };
  results.forEach((result, turn) => {
    for (const [field, list] of Object.entries(result)) {
      if (!Array.isArray(list)) continue;
      merged[field] ??= [];
      groups[turn].forEach(
        (counter, i) => (merged[field][places.get(counter) as number] = list[i]),
      );
    }
  });
  return merged as unknown as Result;
}

/** Splits `items` into groups of one name, and keeps their order. */
export function groupBy<Item>(items: readonly Item[], nameOf: (item: Item) => unknown): Item[][] {
  const groups = new Map<unknown, Item[]>();
  for (const item of items) {
    const name = nameOf(item);
    if (!groups.get(name)?.push(item)) groups.set(name, [item]);
  }
  return [...groups.values()];
}

/** The refund that takes a charge back whole. */
function refundOf(counters: readonly Counter[], { added, receipts }: ChargeResult): Counter[] {
  return counters.map((counter, i) => ({
    ...counter,
    cost: added?.[i] ?? counter.cost,
    receipt: receipts?.[i],
  }));
}

/** What the counters hold once the charge has been taken back. */
function undone(counters: readonly Counter[], result: ChargeResult): Reading {
  const used = refundOf(counters, result).map(({ window, cost }, i) =>
    algorithms[window.algorithm].add(result.used[i], window, -cost),
  );
  const reserved = result.reserved?.map((total, i) =>
    Math.max(0, total - (counters[i].hold?.weight ?? 0)),
  );
  return { ...result, used, reserved };
}
