import { setTimeout as sleep } from 'node:timers/promises';
import type { Counter } from '../../counters/counter';
import type { MaybePromise } from '../../support/async';
import { codedError } from '../../support/errors';
import type { Store } from '../store';
import type { StoreOperation } from '../store-events';
import { LocalFallback } from './local-fallback';
import { FIRST_CONNECTION_MS, Partition, type PartitionContext } from './partition';
import { started, Watchdog } from './watchdog';

/** Long enough for ioredis's longest pause between attempts to connect, which is 5.2 s. */
const CLOSE_WAIT_MS = 7000;
const CLOSE_POLL_MS = 10;

type StopTiming = (failed: boolean) => void;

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
export class Failover implements PartitionContext {
  readonly local: LocalFallback;
  readonly watchdog: Watchdog;
  readonly timeoutMs: number;
  readonly now: () => number;
  hasWorked = false;
  isClosed = false;
  lostWrites = 0;
  private readonly partitions = new Map<unknown, Partition>();
  private downCount = 0;
  private downSinceMs = 0;
  private callCount = 0;

  constructor(
    readonly store: Store,
    private readonly options: FailoverOptions,
  ) {
    this.local = new LocalFallback(options.maxLocalKeys);
    this.watchdog = Watchdog.of(store);
    this.timeoutMs = options.timeoutMs;
    this.now = options.now;
  }

  get isDown(): boolean {
    return this.downCount > 0;
  }

  /** The partition of the first of `counters`. */
  partitionOf(counters: readonly Counter[]): Partition {
    this.isClosed = false; // Whoever asks is about to use the store again.
    const name = counters.length > 0 ? this.store.partitionOf?.(counters[0]) : undefined;
    let partition = this.partitions.get(name);
    if (partition === undefined) this.partitions.set(name, (partition = new Partition(name, this)));
    return partition;
  }

  /** Notes a call that `close` must wait for, and starts timing it if anyone is watching. */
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

  forget(counters: readonly Counter[]): void {
    this.local.reset(counters);
    for (const { unsynced } of this.partitions.values()) {
      if (unsynced.size > 0) for (const counter of counters) unsynced.forget(counter);
    }
  }

  onDown(error: Error): void {
    if (this.downCount++ > 0) return;
    this.downSinceMs = this.now();
    this.options.onDown(error);
  }

  onUp(): void {
    if (--this.downCount > 0) return;
    this.local.endSharing();
    this.options.onUp(this.now() - this.downSinceMs);
  }

  /** What could not be written is kept, for another try. */
  async close(): Promise<void> {
    const { partitions, lostWrites } = this;
    const some = (test: (partition: Partition) => boolean): boolean =>
      [...partitions.values()].some(test);
    this.isClosed = false;
    for (const partition of partitions.values()) partition.hurry();
    const untilMs = performance.now() + CLOSE_WAIT_MS;
    // Unlike the probes' timers, this one keeps the process alive.
    while (
      performance.now() < untilMs &&
      (this.callCount > 0 || some(({ isSynced }) => !isSynced))
    ) {
      await sleep(CLOSE_POLL_MS);
    }
    const isLost = this.lostWrites > lostWrites || some((it) => it.hasUnsyncedUsage);
    this.isClosed = true;
    const keepAlive = setInterval(() => {}, FIRST_CONNECTION_MS);
    await this.ask(() => this.store.close?.()).catch(() => {});
    clearInterval(keepAlive);
    if (!isLost) return;
    throw codedError(
      'QUOTAGATE_USAGE_LOST',
      'the store has not confirmed all of the usage that this process admitted',
    );
  }
}
