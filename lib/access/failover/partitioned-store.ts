import {
  addedBy,
  handingBack,
  type Counter,
  type CounterChain,
  type Tally,
} from '../../counters/counter';
import { chargeInTurn, groupBy, mergeResults, type PartialStore } from '../../stores/in-turn';
import type { InternalStore } from '../../stores/store';
import { after, all, type MaybePromise } from '../../support/async';
import { joined } from '../../support/lists';
import type { GateStore, StoreDecision, StoreReading } from '../gate-store';
import { knownTallies } from './failover-store';
import { holderOf, leaseOf, usageOf } from './pending-write';

/** Splits each call by partition, so that those which are up stay exact while another is down. */
export class PartitionedStore implements GateStore {
  constructor(
    private readonly store: InternalStore,
    private readonly inner: GateStore,
  ) {}

  charge(chains: readonly CounterChain[], nowMs: number): MaybePromise<StoreDecision> {
    return this.write('charge', chains, nowMs);
  }

  add(chains: readonly CounterChain[], nowMs: number): MaybePromise<StoreDecision> {
    return this.write('add', chains, nowMs);
  }

  refund(
    refunds: readonly Counter[],
    nowMs: number,
    leases: readonly CounterChain[] = [],
  ): MaybePromise<unknown> {
    const groups = this.split([...refunds, ...leases.map(([first]) => first)]);
    const refundIn = (group: Counter[]): MaybePromise<unknown> =>
      this.inner.refund(
        refunds.filter((refund) => group.includes(refund)),
        nowMs,
        leases.filter(([first]) => group.includes(first)),
      );
    return all(groups.map(refundIn));
  }

  restore(latest: unknown, receipts: () => readonly unknown[]): MaybePromise<unknown> {
    return this.inner.restore(latest, receipts);
  }

  read(counters: readonly Counter[], nowMs: number): MaybePromise<readonly Tally[] | undefined> {
    return after(this.inspect(counters, nowMs), knownTallies);
  }

  inspect(counters: readonly Counter[], nowMs: number): MaybePromise<StoreReading> {
    const groups = this.split(counters);
    const readings = all(groups.map((group) => this.inner.inspect(group, nowMs)));
    return after(readings, (parts) => mergeResults(counters, groups, parts));
  }

  async reset(counters: readonly Counter[], nowMs: number): Promise<void> {
    await all(this.split(counters).map((group) => this.inner.reset(group, nowMs)));
  }

  private write(
    operation: 'charge' | 'add',
    chains: readonly CounterChain[],
    nowMs: number,
  ): MaybePromise<StoreDecision> {
    const partitionOf = ([first]: CounterChain): unknown => this.store.partitionOf?.(first);
    const groups = chains.length > 1 ? groupBy(chains, partitionOf) : [];
    if (groups.length < 2) return this.inner[operation](chains, nowMs);
    const answers: StoreDecision[] = [];
    const partial: PartialStore = {
      chargeGroup: async () => {
        answers.push(await this.inner[operation](groups[answers.length], nowMs));
        return answers[answers.length - 1];
      },
      undo: async () => all(answers.map((answer, i) => this.undo(groups[i], answer, nowMs))),
      readRest: async (rest) => this.inspect(rest, nowMs),
    };
    return chargeInTurn(partial, joined(chains), groups.map(joined), nowMs).then((merged) => {
      const last = answers[answers.length - 1];
      return last.isUnavailable ? last : { ...merged, full: answers.some(({ full }) => full) };
    });
  }

  /** Takes back the whole of one partition's charge. */
  private undo(
    chains: readonly CounterChain[],
    { charged, added, receipts }: StoreDecision,
    nowMs: number,
  ): MaybePromise<unknown> {
    if (!charged) return undefined;
    const refunds: Counter[] = [];
    for (let k = 0, at = 0; k < chains.length; at += chains[k++].length) {
      const chain = chains[k];
      chain.forEach((counter, entry) => {
        const amounts = usageOf(counter) > 0 ? addedBy(entry, chain, added, at) : [];
        const receipt = receipts?.[at + entry];
        refunds.push(...amounts.map((amount, i) => handingBack(chain[entry + i], amount, receipt)));
      });
    }
    return this.refund(refunds, nowMs, chains.filter(holderOf).map(leaseOf));
  }

  private split(counters: readonly Counter[]): Counter[][] {
    return groupBy(counters, (counter) => this.store.partitionOf?.(counter));
  }
}
