import {
  apart,
  withCost,
  type Counter,
  type CounterChain,
  type OutagePolicy,
  type Tally,
} from '../../counters/counter';
import { faultOf } from '../../stores/rejection';
import type { ChargeResult } from '../../stores/store';
import { after, type MaybePromise } from '../../support/async';
import { codedError } from '../../support/errors';
import { joined } from '../../support/lists';
import type { GateStore, StoreDecision, StoreReading } from '../gate-store';
import type { Failover } from './failover';
import { LeaseWrite } from './lease-write';
import {
  addLocally,
  chargeLocally,
  isCounted,
  readLocally,
  UNAVAILABLE,
  type PolicyOf,
} from './outage-policies';
import { isBilled } from './outage-table';
import { isOverload, type Partition } from './partition';
import {
  holderOf,
  leaseOf,
  usageOf,
  withoutLimit,
  type WriteOutcome,
  type PendingWrite,
} from './pending-write';
import { UsageWrite } from './usage-write';
import type { Sending } from './write-queue';

const RETRY: StoreDecision = { ...UNAVAILABLE, shouldRetry: true };
const DENY: PolicyOf = () => 'deny';

/** One charge on its way. With `isUsed` its costs have been incurred, and cannot be refused. */
interface ChargeCall {
  readonly partition: Partition;
  readonly chains: readonly CounterChain[];
  /** Those of all the chains. */
  readonly counters: readonly Counter[];
  readonly nowMs: number;
  readonly isUsed: boolean;
}

/**
 * Puts each call to the store, and decides in this process while that cannot be done. The counters
 * of one call must lie in one partition. Each receipt that it gives is a `UsageWrite`.
 */
export class FailoverStore implements GateStore {
  private readonly policyOf: PolicyOf;

  /** @param policy For counters that have none of their own. */
  constructor(
    private readonly failover: Failover,
    policy: OutagePolicy,
  ) {
    this.policyOf = ({ outage }) => outage?.policy ?? policy;
  }

  charge(chains: readonly CounterChain[], nowMs: number): MaybePromise<StoreDecision> {
    return this.write(chains, nowMs, false);
  }

  add(chains: readonly CounterChain[], nowMs: number): MaybePromise<StoreDecision> {
    return this.write(chains, nowMs, true);
  }

  refund(
    refunds: readonly Counter[],
    nowMs: number,
    leases: readonly CounterChain[] = [],
  ): MaybePromise<unknown> {
    const { local } = this.failover;
    const partition = this.failover.partitionOf(leases[0] ?? refunds);
    const { queue, takesCalls } = partition;
    const writes = new Set<PendingWrite>();
    for (const refund of refunds) {
      const { cost, receipt } = refund;
      local.refund([withCost(refund, cost)], nowMs);
      if (receipt instanceof UsageWrite) writes.add(receipt.lower(cost));
    }
    for (const chain of leases) {
      const holder = holderOf(chain) as string;
      const waiting = queue.leases.get(holder)?.set(chain, 'refund');
      const isHeldUp = waiting === undefined || (takesCalls && waiting.isInFlight);
      writes.add(isHeldUp ? new LeaseWrite(holder, false).set(chain, 'refund') : waiting);
    }
    const sent = partition.submit(writes);
    // The local copy drops these leases last. Answers to earlier calls still count them, and they
    // would otherwise be taken for other processes' leases.
    return leases.length === 0 ? sent : after(sent, () => local.refund(joined(leases), nowMs));
  }

  restore(latest: unknown, receipts: () => readonly unknown[]): MaybePromise<unknown> {
    const check = (list: readonly unknown[], onLost: () => void): MaybePromise<unknown> => {
      const writes = list.filter((it) => it instanceof UsageWrite).filter((it) => it.check(onLost));
      return writes.length > 0 && this.failover.partitionOf(writes[0].chain).submit(writes);
    };
    let rest: MaybePromise<unknown>;
    const first = check([latest], () => (rest = check(receipts(), () => {})));
    return after(first, () => rest);
  }

  read(counters: readonly Counter[], nowMs: number): MaybePromise<readonly Tally[] | undefined> {
    return after(this.inspect(counters, nowMs), knownTallies);
  }

  inspect(counters: readonly Counter[], nowMs: number): MaybePromise<StoreReading> {
    const { local, store } = this.failover;
    const partition = this.failover.partitionOf(counters);
    const readHere = (error: Error | undefined): MaybePromise<StoreReading> => {
      if (error && partition.isFault(error)) return Promise.reject(faultOf(error));
      return readLocally(local, counters, error && isOverload(error) ? DENY : this.policyOf, nowMs);
    };
    if (!partition.takesCalls) return readHere(partition.rejection);
    const order = ++partition.lastAsked;
    const read = (): MaybePromise<StoreReading> =>
      store.inspect && counters.some(({ hold, period }) => hold ?? period)
        ? store.inspect(counters, nowMs)
        : after(store.read(counters, nowMs), (used) => ({ used }));
    const remember = (reading: StoreReading): StoreReading => {
      this.remember({ partition, chains: apart(counters), counters, nowMs }, order, reading);
      return reading;
    };
    return partition.call('read', counters, () => partition.inOrder(read), remember, readHere);
  }

  reset(counters: readonly Counter[], nowMs: number): MaybePromise<void> {
    const { failover } = this;
    const partition = failover.partitionOf(counters);
    const refuse = (error: Error | undefined): Promise<never> =>
      Promise.reject(
        error && partition.isFault(error)
          ? faultOf(error)
          : codedError('QUOTAGATE_STORE_DOWN', 'the store is down; reset when it is back'),
      );
    if (!partition.takesCalls) return refuse(partition.rejection);
    const reset = (): MaybePromise<void> =>
      partition.inOrder(() => failover.store.reset(counters, nowMs));
    return partition.call('reset', counters, reset, () => failover.forget(counters), refuse);
  }

  private write(
    chains: readonly CounterChain[],
    nowMs: number,
    isUsed: boolean,
  ): MaybePromise<StoreDecision> {
    const counters = joined(chains);
    const partition = this.failover.partitionOf(counters);
    const call = { partition, chains, counters, nowMs, isUsed };
    if (!partition.takesCalls || partition.unconfirmed.isPilingUp) {
      const { rejection } = partition;
      if (rejection && partition.isFault(rejection)) return Promise.reject(faultOf(rejection));
      return this.writeLater(call);
    }
    const { leases } = partition.queue;
    for (const chain of isUsed && leases.size > 0 ? chains : []) {
      leases.get(holderOf(chain) ?? '')?.noteSent(chain, 'charge');
    }
    const order = ++partition.lastAsked;
    return partition.call(
      'charge',
      counters,
      () => partition.inOrder(() => this.failover.store.charge(counters, nowMs)),
      (result) => this.confirm(call, order, result),
      (error, reply) =>
        partition.isFault(error)
          ? Promise.reject(faultOf(error))
          : this.decideInDoubt(call, order, error, partition.unconfirmed.follow(reply)),
    );
  }

  /** The store has answered a charge. */
  private confirm(
    call: ChargeCall,
    order: number,
    result: ChargeResult,
  ): MaybePromise<StoreDecision> {
    const { charged, used, added, reserved, periods, full } = result;
    this.remember(call, order, result);
    if (!charged) return call.isUsed ? this.writeRefused(call) : result;
    const receipts: (UsageWrite | undefined)[] = [];
    for (const chain of call.chains) {
      const at = receipts.length;
      for (const entered of entriesOf(chain)) {
        receipts.push(
          entered && this.usageWrite(entered, entered[0].cost).confirm(chain, result, at),
        );
      }
    }
    return { charged, used, added, reserved, periods, full, receipts };
  }

  /** The store is up, but has no room for usage that has happened. The queue knows where that goes. */
  private async writeRefused(call: ChargeCall): Promise<StoreDecision> {
    const { partition, counters, nowMs } = call;
    const decision = await this.writeLater(call);
    await partition.submit([...partition.queue.writes]);
    return { ...decision, unknown: undefined, ...(await this.inspect(counters, nowMs)) };
  }

  /** Decides a charge that is not sent, and queues what it admits. */
  private writeLater(call: ChargeCall): MaybePromise<StoreDecision> {
    const { partition, chains, nowMs, isUsed } = call;
    const { table } = this.failover;
    // A request that only reserves will have its cost later.
    const lacksRoom = (chain: CounterChain): boolean =>
      entriesOf(chain).some(
        (entered = chain) => isBilled(entered) && !table.makeRoom(entered, nowMs),
      );
    if (!isUsed && chains.some(lacksRoom)) {
      return { ...UNAVAILABLE, full: true };
    }
    const decision = this.decideHere(call, partition.outage === undefined);
    if (decision === 'wait') {
      const waiting = partition.waitForStore();
      return waiting?.then(() => (partition.outage ? UNAVAILABLE : RETRY)) ?? UNAVAILABLE;
    }
    if (!decision.charged) return decision;
    let { full } = decision;
    const receipts = chains.flatMap((chain) => {
      if (!isUsed && !isCounted(chain, this.policyOf)) return chain.map(() => undefined);
      const lease = this.leaseWrite(partition, chain, !isUsed)?.set(chain, 'charge');
      if (lease) partition.queue.add(lease);
      return entriesOf(chain).map((entered) => {
        const write = entered && this.queueUsage(partition, entered, nowMs);
        full ||= entered !== undefined && write === undefined;
        return write;
      });
    });
    return { ...decision, full, receipts };
  }

  /** Gives nothing if there is no room. Billed usage is queued even then. */
  private queueUsage(
    partition: Partition,
    chain: CounterChain,
    nowMs: number,
  ): UsageWrite | undefined {
    const { table } = this.failover;
    if (!table.makeRoom(chain, nowMs) && !isBilled(chain)) return undefined;
    let write = table.get(chain);
    if (write) write.isMerged = true;
    else table.add((write = this.usageWrite(chain, 0)));
    write.wanted += chain[0].cost;
    partition.queue.add(write);
    return write;
  }

  /** Decides a charge that may have reached the store. Its outcome is reconciled when it is known. */
  private async decideInDoubt(
    call: ChargeCall,
    order: number,
    error: Error,
    outcome: Promise<WriteOutcome>,
  ): Promise<StoreDecision> {
    const { partition, chains, isUsed } = call;
    let decision = this.decideHere(call, isOverload(error));
    if (decision === 'wait') {
      const known = await Promise.race([outcome, partition.waitForStore()]);
      if (known?.state === 'applied') {
        return this.confirm(call, order, known.result as ChargeResult);
      }
      if (known?.state === 'not applied') return this.writeLater(call);
      decision = UNAVAILABLE;
    }
    const receipts: (UsageWrite | undefined)[] = [];
    for (const chain of chains) {
      const isKept = decision.charged && (isUsed || isCounted(chain, this.policyOf));
      const usage = entriesOf(chain).map(
        (it) => it && this.usageWrite(it, isKept ? it[0].cost : 0),
      );
      const lease = this.leaseWrite(partition, chain, false);
      const change = { operation: 'charge', counters: chain } as const;
      const at = receipts.length;
      const sendings = [...usage, lease?.set(chain, isKept ? 'charge' : 'refund')].flatMap(
        (write): Sending[] => (write ? [{ write, change, at }] : []),
      );
      partition.queue.awaitOutcome(sendings, outcome);
      receipts.push(...usage);
    }
    return { ...decision, receipts };
  }

  /** @param isOverloaded The store is up, so its counts must not be guessed at. */
  private decideHere(
    { chains, nowMs, isUsed }: ChargeCall,
    isOverloaded: boolean,
  ): StoreDecision | 'wait' {
    const { local } = this.failover;
    if (isUsed) return addLocally(local, chains, nowMs);
    return isOverloaded ? UNAVAILABLE : chargeLocally(local, chains, this.policyOf, nowMs);
  }

  private usageWrite(chain: CounterChain, wanted: number): UsageWrite {
    return new UsageWrite(chain, wanted, this.failover.local);
  }

  private leaseWrite(
    partition: Partition,
    chain: CounterChain,
    isNew: boolean,
  ): LeaseWrite | undefined {
    const holder = holderOf(chain);
    if (holder === undefined) return undefined;
    return partition.queue.leases.get(holder) ?? new LeaseWrite(holder, isNew);
  }

  /** @param order The call's place among those to its partition. */
  private remember(
    call: Omit<ChargeCall, 'isUsed'>,
    order: number,
    result: Partial<ChargeResult> & StoreReading,
  ): void {
    const { partition, chains, counters, nowMs } = call;
    const { local } = this.failover;
    if (partition.outage === undefined && order > partition.lastAnswered) {
      partition.lastAnswered = order;
      local.remember(counters, result, nowMs);
      if (result.reserved) local.rememberHolds(chains, result, nowMs);
      return;
    }
    // The answer knows nothing of later calls, or of what was admitted here while it was on its way.
    for (const chain of result.charged ? chains : []) {
      local.add(partition.outage ? withoutLimit(chain, ({ cost }) => cost) : leaseOf(chain), nowMs);
    }
    local.remember(counters, result, nowMs, true);
  }
}

export function knownTallies({ used, unknown }: StoreReading): readonly Tally[] | undefined {
  return unknown?.includes(true) ? undefined : used;
}

/** For each counter of a chain: if a cost enters there, the chain from that counter on. */
function entriesOf(chain: CounterChain): (CounterChain | undefined)[] {
  return chain.map((counter, i) =>
    usageOf(counter) === 0 ? undefined : i === 0 ? chain : chain.slice(i),
  );
}
