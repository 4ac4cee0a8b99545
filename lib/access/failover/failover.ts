import { setTimeout as sleep } from 'node:timers/promises';
import type { Counter } from '../../counters/counter';
import { rejectionOf } from '../../stores/rejection';
import type { InternalStore } from '../../stores/store';
import type { MaybePromise } from '../../support/async';
import { codedError } from '../../support/errors';
import { StoreClock } from '../store-clock';
import type { StoreOperation } from '../store-events';
import { LocalFallback } from './local-fallback';
import { OutageTable } from './outage-table';
import { FIRST_CONNECTION_MS, Partition, type PartitionOwner, type StopTiming } from './partition';
import { UsageWrite, type UnwrittenUsage } from './usage-write';
import { Silence, started, Watchdog } from './watchdog';

const CLOSE_POLL_MS = 10;

export interface FailoverOptions {
  readonly timeoutMs: number;
  readonly maxLocalKeys: number;
  now(): number;
  onDown(error: Error): void;
  onUp(downMs: number): void;
  /** Starts timing a call, if anyone is watching. The result stops it. */
  time(operation: StoreOperation): StopTiming | undefined;
}

/** All that one gate knows of a store that can fail. It is down while any partition is. */
export class Failover implements PartitionOwner {
  readonly local: LocalFallback;
  readonly table: OutageTable;
  readonly watchdog: Watchdog;
  readonly timeoutMs: number;
  readonly now: () => number;
  clock: StoreClock | undefined;
  hasWorked = false;
  isClosed = false;
  lost: UnwrittenUsage[] | undefined;
  private readonly partitions = new Map<unknown, Partition>();
  /** By server, the partition that found it silent. */
  private readonly silentServers = new Map<string | undefined, Partition>();
  /** Why the store's time could not be read at first. Nothing is sent by a clock that may be wrong. */
  private clockError: Error | undefined;
  private downCount = 0;
  private downSinceMs = 0;
  private callCount = 0;

  constructor(
    readonly store: InternalStore,
    private readonly options: FailoverOptions,
  ) {
    this.local = new LocalFallback(options.maxLocalKeys);
    this.table = new OutageTable(options.maxLocalKeys, (write) => this.drop(write));
    this.watchdog = Watchdog.of(store);
    this.timeoutMs = options.timeoutMs;
    this.now = options.now;
  }

  get isDown(): boolean {
    return this.downCount > 0;
  }

  followStoreClock(time: () => PromiseLike<number>): void {
    this.clock ??= new StoreClock(
      () => this.ask(time),
      (error) => void (rejectionOf(error) || (this.clockError = error)),
    );
  }

  /** The partition of the first of `counters`, which is about to be used. */
  partitionOf(counters: readonly Counter[]): Partition {
    this.isClosed = false;
    const partition = this.partitionHolding(counters[0]);
    if (this.clockError) partition.fail(this.clockError, counters);
    if (this.silentServers.size > 0) {
      const outage = this.silentServers.get(this.serverOf(partition))?.outage;
      if (outage) partition.fail(outage.error, counters, outage.startMs);
    }
    return partition;
  }

  startCall(operation: StoreOperation): StopTiming | undefined {
    this.callCount++;
    return this.options.time(operation);
  }

  endCall(operation: StoreOperation, failed: boolean, stopTiming: StopTiming | undefined): void {
    this.callCount--;
    // A store can answer reads and yet lack the permission to count.
    if (!failed && operation === 'charge') this.hasWorked = true;
    stopTiming?.(failed);
  }

  /** A call about no counter. It may have to connect first, and its failure starts no outage. */
  ask<T>(call: () => MaybePromise<T>): Promise<T> {
    const timeoutMs = Math.max(this.timeoutMs, FIRST_CONNECTION_MS);
    return this.watchdog.wait(started(call), { timeoutMs, activity: { answers: 0 } });
  }

  drop(write: UsageWrite): void {
    write.abandon();
    this.partitionHolding(write.chain[0]).queue.remove(write);
  }

  forget(counters: readonly Counter[]): void {
    this.local.reset(counters);
    for (const { queue } of this.partitions.values()) queue.forget(counters);
  }

  onDown(partition: Partition, error: Error): void {
    const server = error instanceof Silence ? this.serverOf(partition) : undefined;
    if (server !== undefined && !this.silentServers.get(server)?.outage) {
      this.silentServers.set(server, partition);
    }
    if (this.downCount++ > 0) return;
    this.downSinceMs = this.now();
    this.local.startOutage(this.downSinceMs);
    this.options.onDown(error);
  }

  async onAnswer(partition: Partition): Promise<void> {
    this.silentServers.delete(this.serverOf(partition));
    if (this.clockError === undefined) return;
    await this.clock?.readNow().catch(() => {});
    this.clockError = undefined;
  }

  onUp(): void {
    this.hasWorked = true;
    if (--this.downCount > 0) return;
    this.silentServers.clear();
    this.local.endOutage();
    this.options.onUp(Math.max(0, this.now() - this.downSinceMs));
  }

  /** What could not be written is kept, for another try. */
  async close(timeoutMs: number): Promise<void> {
    const partitions = (): Partition[] => [...this.partitions.values()];
    const isBusy = ({ queue, unconfirmed }: Partition): boolean =>
      queue.writes.size + unconfirmed.size > 0;
    const lost = (this.lost ??= []);
    this.isClosed = false;
    for (const partition of partitions()) partition.hurry();
    const untilMs = performance.now() + timeoutMs;
    // Unlike the probes' timers, this one keeps the process alive.
    while (performance.now() < untilMs && (this.callCount > 0 || partitions().some(isBusy))) {
      await sleep(CLOSE_POLL_MS);
    }
    const writes = partitions().flatMap(({ queue }) => [...queue.writes]);
    const waiting = writes
      .filter((write) => write instanceof UsageWrite)
      .map((it) => it.toUnwritten());
    const unwritten = totalsOf([...lost, ...waiting]);
    this.isClosed = true;
    this.lost = undefined;
    const keepAlive = setInterval(() => {}, FIRST_CONNECTION_MS);
    await this.ask(() => this.store.close?.()).catch(() => {});
    clearInterval(keepAlive);
    if (unwritten.length === 0) return;
    const problem = 'the store has not confirmed all of the usage that this process admitted';
    const error = codedError('QUOTAGATE_USAGE_LOST', `${problem}; see this error's unwritten`);
    throw Object.assign(error, { unwritten });
  }

  private partitionHolding(counter: Counter | undefined): Partition {
    const name = counter && this.store.partitionOf?.(counter);
    let partition = this.partitions.get(name);
    if (partition === undefined) this.partitions.set(name, (partition = new Partition(name, this)));
    return partition;
  }

  private serverOf({ name }: Partition): string | undefined {
    return name === undefined ? undefined : this.store.serverOf?.(name);
  }
}

/** One item for each limit and key. */
function totalsOf(items: readonly UnwrittenUsage[]): UnwrittenUsage[] {
  const totals = new Map<string, UnwrittenUsage>();
  for (const item of items) {
    const id = `${item.limit}\n${item.key}`;
    totals.set(id, { ...item, amount: item.amount + (totals.get(id)?.amount ?? 0) });
  }
  return [...totals.values()].filter(({ amount }) => amount !== 0);
}
