import { algorithms } from '../counters/algorithms';
import type { Counter, Tally } from '../counters/counter';
import { rejectionOf } from './rejection';
import { allResumable, isRetryable, repeatable, resumable, retryable } from './retry';
import type { ChargeResult } from './store';

/** A store that can charge only some counters together. */
export interface PartialStore {
  chargeGroup(group: readonly Counter[], nowMs: number): Promise<ChargeResult>;
  /** Hands back what `chargeGroup` has just taken. */
  undo(counters: readonly Counter[], nowMs: number): Promise<void>;
  read(counters: readonly Counter[], nowMs: number): Promise<readonly Tally[]>;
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
  const tallies = new Map<Counter, Tally>();
  const note = (group: readonly Counter[], used: readonly Tally[]): void =>
    group.forEach((counter, i) => tallies.set(counter, used[i]));
  const result = (charged: boolean): ChargeResult => ({
    charged,
    used: counters.map((counter) => tallies.get(counter) as Tally),
  });

  function chargeFrom(turn: number): Promise<ChargeResult> {
    if (turn === groups.length) return Promise.resolve(result(true));
    return follow(turn, store.chargeGroup(groups[turn], nowMs));
  }

  function follow(turn: number, reply: PromiseLike<ChargeResult>): Promise<ChargeResult> {
    return Promise.resolve(reply).then(
      ({ charged, used }) => {
        note(groups[turn], used);
        return charged ? chargeFrom(turn + 1) : refuseAt(turn);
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

  const takenBefore = (turn: number): Counter[] => groups.slice(0, turn).flat();

  function refuseAt(turn: number): Promise<ChargeResult> {
    const taken = takenBefore(turn);
    const unasked = groups.slice(turn + 1).flat();
    for (const counter of taken) {
      const { window, cost } = counter;
      const tally = tallies.get(counter) as Tally;
      tallies.set(counter, algorithms[window.algorithm].add(tally, window, -cost));
    }
    const reading = resumable(
      repeatable(() => store.read(unasked, nowMs)),
      (used) => note(unasked, used),
    );
    return resumable(allResumable([store.undo(taken, nowMs), reading]), () => result(false));
  }

  return chargeFrom(0);
}
