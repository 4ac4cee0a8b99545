import type { Reading } from '../../counters/charge-rules';
import type { Counter } from '../../counters/counter';
import { chargeInTurn, groupBy, mergeResults, type PartialStore } from '../in-turn';
import type { QueuedOperation, OperationQueue, OperationResult } from '../operation';
import { counterRejection } from '../rejection';
import { allResumable, resumable } from '../retry';
import type { ChargeResult } from '../store';
import type { CounterMethods } from './script-queue';
import { ALL_TAGS, partitionOf } from './tags';

const SPLIT_CHAIN =
  'spills to a limit in another hash slot; give the two limits the same key or the same shardBy';

/** A script can touch one hash slot only, so counters with different tags are charged in turn. */
export function clusterMethods(openQueue: (tag: number) => OperationQueue): CounterMethods {
  const queues: OperationQueue[] = [];
  const run = (
    kind: QueuedOperation['kind'],
    counters: readonly Counter[],
    nowMs: number,
    tag = partitionOf(counters[0]),
  ): Promise<OperationResult> => (queues[tag] ??= openQueue(tag)).add({ kind, counters, nowMs });

  /** For refunds and reads, whose groups do not depend on each other. */
  function runAtOnce(
    kind: QueuedOperation['kind'],
    counters: readonly Counter[],
    nowMs: number,
  ): Promise<OperationResult> {
    const groups = groupByTag(counters);
    if (groups.length === 1) return run(kind, counters, nowMs);
    const results: OperationResult[] = [];
    const steps = groups.map((group, i) =>
      resumable(run(kind, group, nowMs), (result) => (results[i] = result)),
    );
    return resumable(allResumable(steps), () => mergeResults(counters, groups, results));
  }

  const refund = (counters: readonly Counter[], nowMs: number): Promise<OperationResult> =>
    runAtOnce('refund', counters, nowMs);
  const inspect = (counters: readonly Counter[], nowMs: number): Promise<Reading> =>
    runAtOnce('read', counters, nowMs);
  const partial: PartialStore = {
    chargeGroup: (group, nowMs) => run('charge', group, nowMs),
    undo: refund,
    readRest: inspect,
  };

  return {
    refund,
    inspect,
    charge(counters, nowMs) {
      const groups = groupByTag(counters);
      if (groups.length === 1) return run('charge', counters, nowMs);
      const split = counters.find(
        (counter, i) => counter.spills && partitionOf(counter) !== partitionOf(counters[i + 1]),
      );
      if (split) return Promise.reject(counterRejection(split, SPLIT_CHAIN));
      const charging = chargeInTurn(partial, counters, groups, nowMs);
      if (!counters.some(({ spills }) => spills)) return charging;
      return resumable(charging, (result) => withAllAdded(counters, result));
    },
    async reset(counters, nowMs) {
      const tagsOf = (counter: Counter): readonly number[] =>
        (counter.partition ?? counter.shard) === undefined ? ALL_TAGS : [partitionOf(counter)];
      await Promise.all(
        counters.flatMap((counter) =>
          tagsOf(counter).map((tag) => run('reset', [counter], nowMs, tag)),
        ),
      );
    },
  };
}

function groupByTag(counters: readonly Counter[]): (readonly Counter[])[] {
  return counters.length === 1 ? [counters] : groupBy(counters, partitionOf);
}

/** A group that has no chain does not say what it added. */
function withAllAdded(counters: readonly Counter[], result: ChargeResult): ChargeResult {
  return { ...result, added: counters.map(({ cost }, i) => result.added?.[i] ?? cost) };
}
