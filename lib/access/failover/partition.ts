import { setTimeout as sleep } from 'node:timers/promises';
import { GRACE_MS, withCost, type Counter } from '../../counters/counter';
import { rejectionOf } from '../../stores/rejection';
import { asError, isThenable, type MaybePromise } from '../../support/async';
import type { StoreOperation } from '../store-events';
import type { FailoverContext } from './context';
import type { PendingWrite } from './pending-write';
import { NotSent, UnconfirmedCalls } from './unconfirmed-calls';
import { QueueTimeout, Silence, started, type AnswerCount, type Timeout } from './watchdog';
import { concernsOneCounter, WriteQueue, WRITES_AT_ONCE, type Sender } from './write-queue';

export const FIRST_CONNECTION_MS = 2000;
/** For how long from an outage's start a request that needs the store may wait for it. */
const WAIT_FOR_STORE_MS = 5000;
const PROBE_GAP_MS = 250;
const MAX_PROBE_WAIT_MS = 30_000;

interface Outage {
  readonly error: Error;
  /** By `performance.now()`. */
  readonly startMs: number;
  /** The counters of the call that failed, which are sure to lie in this partition. */
  readonly counters: readonly Counter[];
  /** Made for the first request that waits. `end` resolves it. */
  waiting?: { readonly done: Promise<void>; end(): void };
}

export type StopTiming = (failed: boolean) => void;

/** Hears of each partition's calls and outages. */
export interface PartitionOwner extends FailoverContext {
  /** Notes a call that `close` must wait for, and starts timing it if anyone is watching. */
  startCall(operation: StoreOperation): StopTiming | undefined;
  endCall(operation: StoreOperation, failed: boolean, stopTiming: StopTiming | undefined): void;
  onDown(partition: Partition, error: Error): void;
  /** A probe has been answered. */
  onAnswer(partition: Partition): Promise<void>;
  onUp(): void;
}

/** One part of a store that can fail by itself. docs/contributing.md has a table of its states. */
export class Partition implements Sender, Timeout {
  outage: Outage | undefined;
  /** Why the store, which has never worked, turns the probes away. */
  rejection: Error | undefined;
  /** These number its calls, whose replies can overtake each other. */
  lastAsked = 0;
  lastAnswered = 0;
  readonly activity: AnswerCount;
  readonly queue: WriteQueue;
  readonly unconfirmed = new UnconfirmedCalls(() => this.sync());
  /** Pending while the last of an outage's usage is written. Calls wait for it, and so see it. */
  private resuming: Promise<void> | undefined;
  private isRecovering = false;
  /** It grows, to keep probes from piling up in the client of a silent store. */
  private readonly probeTimeout: { activity: AnswerCount; timeoutMs: number };

  constructor(
    readonly name: string | number | undefined,
    private readonly failover: PartitionOwner,
  ) {
    this.activity = failover.watchdog.activityOf(name);
    this.queue = new WriteQueue(this, failover);
    this.probeTimeout = { activity: this.activity, timeoutMs: FIRST_CONNECTION_MS };
  }

  get timeoutMs(): number {
    const { timeoutMs } = this.failover;
    return this.activity.answers > 0 ? timeoutMs : Math.max(timeoutMs, FIRST_CONNECTION_MS);
  }

  get takesCalls(): boolean {
    return this.outage === undefined || this.resuming !== undefined;
  }

  /** Sends the writes now, or keeps them until the store is back. */
  submit(writes: Iterable<PendingWrite>): MaybePromise<unknown> {
    if (this.takesCalls) return this.queue.send(writes);
    for (const write of writes) this.queue.add(write);
    return undefined;
  }

  /** Runs `send` once the store has all that this process admitted without it. */
  inOrder<T>(send: () => MaybePromise<T>): MaybePromise<T> {
    if (this.resuming === undefined) return send();
    return this.resuming.then(send, (error: Error) => Promise.reject(new NotSent(error.message)));
  }

  call<T, R>(
    operation: StoreOperation,
    counters: readonly Counter[],
    send: () => MaybePromise<T>,
    onReply: (value: T) => MaybePromise<R>,
    onFailure: (error: Error, reply: PromiseLike<T>) => MaybePromise<R>,
  ): MaybePromise<R> {
    const { failover } = this;
    const stopTiming = failover.startCall(operation);
    let reply: MaybePromise<T>;
    try {
      reply = send();
    } catch (error) {
      reply = Promise.reject(error);
    }
    if (!isThenable(reply)) {
      failover.endCall(operation, false, stopTiming);
      return onReply(reply);
    }
    const pending = reply;
    return new Promise((resolve, reject) => {
      const answer = (value: T): void => {
        failover.endCall(operation, false, stopTiming);
        try {
          resolve(onReply(value));
        } catch (error) {
          reject(error); // The store's answer has the wrong shape.
        }
      };
      failover.watchdog.watch(pending, this, answer, (error) => {
        // A reset that does not know its counter's shard goes to every partition.
        if (counters.every(({ shard }) => shard !== undefined)) this.fail(error, counters);
        resolve(started(() => onFailure(error, pending)));
        failover.endCall(operation, true, stopTiming);
      });
    });
  }

  /** Whether a failure is the app's to hear of, since neither waiting nor failing over can help. */
  isFault(error: Error): boolean {
    const rejected = rejectionOf(error);
    return rejected === 'counter' || (rejected === 'access' && !this.failover.hasWorked);
  }

  /** Starts an outage, if that is what the failure of a call about `counters` means. */
  fail(error: Error, counters: readonly Counter[], startMs = performance.now()): void {
    if (this.outage || isOverload(error) || this.isFault(error)) return;
    this.outage = { error, startMs, counters };
    this.probeTimeout.timeoutMs = FIRST_CONNECTION_MS;
    this.failover.onDown(this, error);
    this.sync();
  }

  /** Resolves when the outage ends, or has lasted too long to wait for. Nothing, if it has already. */
  waitForStore(): Promise<void> | undefined {
    const { outage } = this;
    const leftMs = outage ? outage.startMs + WAIT_FOR_STORE_MS - performance.now() : 0;
    if (outage === undefined || leftMs <= 0) return undefined;
    if (outage.waiting === undefined) {
      let resolve: () => void;
      const done = new Promise<void>((given) => (resolve = given));
      const timer = setTimeout(() => resolve(), leftMs);
      outage.waiting = { done, end: () => (clearTimeout(timer), resolve()) };
    }
    return outage.waiting.done;
  }

  sync(): void {
    if (!this.isRecovering && this.hasWork) void this.recover();
  }

  /** `sync`, with no long wait for a probe that may have been lost. */
  hurry(): void {
    this.probeTimeout.timeoutMs = FIRST_CONNECTION_MS;
    this.sync();
  }

  private get hasWork(): boolean {
    return !this.failover.isClosed && (this.outage !== undefined || this.backlog > 0);
  }

  private get backlog(): number {
    return this.unconfirmed.retries.length + this.queue.writes.size;
  }

  private async recover(): Promise<void> {
    this.isRecovering = true;
    while (this.hasWork) {
      await sleep(PROBE_GAP_MS, undefined, { ref: false });
      if (!this.hasWork) break;
      await (this.outage ? this.resume(this.outage) : this.flush()).catch((thrown: unknown) => {
        const error = asError(thrown);
        if (this.outage && rejectionOf(error) === 'access') this.rejection = error;
      });
    }
    this.isRecovering = false;
  }

  private async resume(outage: Outage): Promise<void> {
    const { failover } = this;
    const isQuick = await this.probe(outage.counters);
    await failover.onAnswer(this);
    if (!isQuick) return this.flush(); // Too slow for requests, but not for their usage.
    for (let before = Infinity; this.backlog > WRITES_AT_ONCE && this.backlog < before;) {
      before = this.backlog;
      await this.flush();
    }
    this.resuming = this.flush().then(
      () => {
        this.outage = this.resuming = this.rejection = undefined;
        failover.onUp();
        outage.waiting?.end();
      },
      (error: unknown) => {
        this.resuming = undefined;
        throw error;
      },
    );
    await this.resuming;
  }

  /**
   * Sends a charge of nothing, since a replica or a full disk still answers reads. Gives whether the
   * answer came within the usual timeout, and rejects if none came.
   */
  private async probe(failed: readonly Counter[]): Promise<boolean> {
    const { store, now, watchdog } = this.failover;
    const { probeTimeout } = this;
    // An outage can outlast their windows, and no store need take a counter that has expired.
    const counters = failed.map((counter) => {
      const expiresMs = Math.max(counter.window.expiresMs, now() + GRACE_MS);
      const { id, algorithm } = counter.window;
      // Even a look at slots ends those that seem lapsed, and this process's clock may be wrong.
      const standIn =
        algorithm === 'concurrent' && ({ id: `${id}:probe`, algorithm: 'calendar' } as const);
      return withCost({ ...counter, window: { ...counter.window, expiresMs, ...standIn } }, 0);
    });
    const reply = started(() => store.charge(counters, now())).catch(unlessOneCounter);
    try {
      await watchdog.wait(reply, this);
      return true;
    } catch {
      await watchdog.wait(reply, probeTimeout).catch((error: unknown) => {
        const longerMs = Math.min(2 * probeTimeout.timeoutMs, MAX_PROBE_WAIT_MS);
        if (error instanceof Silence) probeTimeout.timeoutMs = longerMs;
        throw error;
      });
      return false;
    }
  }

  private async flush(): Promise<void> {
    const retries = this.unconfirmed.retries.splice(0);
    await Promise.all(
      retries.map((retry) => this.failover.watchdog.wait(retry(), this).catch(unlessOneCounter)),
    );
    await this.queue.flush();
  }
}

/** The store is up, but could not get to this call. */
export function isOverload(error: Error): boolean {
  return error instanceof QueueTimeout || rejectionOf(error) === 'busy';
}

function unlessOneCounter(error: Error): void {
  if (!concernsOneCounter(error)) throw error;
}
