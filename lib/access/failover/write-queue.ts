import { counterId, type Counter } from '../../counters/counter';
import { withWindowBefore } from '../../counters/stored';
import { rejectionOf } from '../../stores/rejection';
import type { ChargeResult } from '../../stores/store';
import { after, all, type MaybePromise } from '../../support/async';
import { show, warn } from '../../support/errors';
import type { StoreOperation } from '../store-events';
import type { FailoverContext } from './context';
import { LeaseWrite } from './lease-write';
import { isBilled } from './outage-table';
import type { Change, WriteOutcome, PendingWrite } from './pending-write';
import type { UnconfirmedCalls } from './unconfirmed-calls';
import { UsageWrite } from './usage-write';

export const WRITES_AT_ONCE = 128;

/** A write, and the change that is being sent for it. */
export interface Sending {
  readonly write: PendingWrite;
  readonly change: Change;
  /** The place of the change's first counter among those of the call. */
  readonly at: number;
}

/** The partition, as its queue uses it. */
export interface Sender {
  readonly unconfirmed: UnconfirmedCalls;
  /** Starts probing the store and sending the queue, unless that is under way. */
  sync(): void;
  /** Gives `onReply` the store's answer; or, if it fails or is late, gives `onFailure` the call. */
  call<T, R>(
    operation: StoreOperation,
    counters: readonly Counter[],
    send: () => MaybePromise<T>,
    onReply: (value: T) => MaybePromise<R>,
    onFailure: (error: Error, reply: PromiseLike<T>) => MaybePromise<R>,
  ): MaybePromise<R>;
}

/** The writes that one partition of the store has not confirmed yet, and the sending of them. */
export class WriteQueue {
  readonly writes = new Set<PendingWrite>();
  /** The lease writes among them, by holder. */
  readonly leases = new Map<string, LeaseWrite>();

  constructor(
    private readonly partition: Sender,
    private readonly failover: FailoverContext,
  ) {}

  /** Keeps a write until the store can be told. */
  add(write: PendingWrite): void {
    if (write.isDone && !write.isInFlight) return this.remove(write);
    this.keep(write);
    this.partition.sync();
  }

  remove(write: PendingWrite): void {
    this.writes.delete(write);
    if (write instanceof UsageWrite) this.failover.table.remove(write);
    if (write instanceof LeaseWrite && this.leases.get(write.holder) === write) {
      this.leases.delete(write.holder);
    }
  }

  /** Drops the waiting usage of counters that have been reset. */
  forget(counters: readonly Counter[]): void {
    if (this.writes.size === 0) return;
    const ids = new Set(counters.flatMap(withWindowBefore).map(counterId));
    for (const write of this.writes) {
      if (!(write instanceof UsageWrite) || write.isInFlight) continue;
      if (ids.has(counterId(write.chain[0]))) this.failover.drop(write);
    }
  }

  /** Sends every write that is ready, each in a call of its own. Rejects if the store fails. */
  async flush(): Promise<void> {
    const writes = [...this.writes];
    for (let at = 0; at < writes.length && !this.failover.isClosed; at += WRITES_AT_ONCE) {
      const some = writes.slice(at, at + WRITES_AT_ONCE);
      const errors = await Promise.all(some.map((write) => this.send([write])));
      const failure = errors.find((error) => error && !concernsOneCounter(error));
      if (failure) throw failure;
    }
  }

  /**
   * Sends the writes that are ready, in as few calls as it can. Gives the error of a call that
   * failed, whose writes then wait in the queue.
   */
  send(writes: Iterable<PendingWrite>): MaybePromise<Error | undefined> {
    const nowMs = this.failover.now();
    const calls: Sending[][] = [];
    const refundsByCounter = new Map<string, number>();
    const refundCalls: Sending[][] = [];
    for (const write of writes) {
      if (write.isInFlight) continue;
      const change = write.nextChange(nowMs);
      if (this.writes.has(write)) this.remove(write);
      if (change === undefined) continue;
      write.isInFlight = true;
      this.keep(write);
      if (change.operation === 'charge') calls.push([{ write, change, at: 0 }]);
      else {
        // A store is never given the same counter twice in one call.
        const ids = change.counters.map(({ window, key }) => `${window.id}:${key}`);
        const turn = Math.max(...ids.map((id) => refundsByCounter.get(id) ?? 0));
        for (const id of ids) refundsByCounter.set(id, turn + 1);
        const last = (refundCalls[turn] ??= []).at(-1);
        const at = last ? last.at + last.change.counters.length : 0;
        refundCalls[turn].push({ write, change, at });
      }
    }
    const errors = calls.concat(refundCalls).map((call) => this.call(call, nowMs));
    return errors.length === 1 ? errors[0] : after(all(errors), (list) => list.find(Boolean));
  }

  /** Ends the writes of a call that failed or timed out, once its outcome is known. */
  awaitOutcome(sendings: readonly Sending[], outcome: Promise<WriteOutcome>): void {
    for (const { write } of sendings) {
      write.isInFlight = true;
      this.keep(write);
    }
    void outcome.then((known) => this.end(sendings, known));
  }

  private keep(write: PendingWrite): void {
    this.writes.add(write);
    if (write instanceof LeaseWrite) this.leases.set(write.holder, write);
  }

  private call(sendings: readonly Sending[], nowMs: number): MaybePromise<Error | undefined> {
    const { partition, failover } = this;
    const { operation } = sendings[0].change;
    const counters: Counter[] = [];
    for (const { change } of sendings) counters.push(...change.counters);
    return partition.call(
      operation,
      counters,
      () => failover.store[operation](counters, nowMs) as MaybePromise<object | void>,
      (result) => {
        this.end(sendings, { state: 'applied', result });
        if (operation === 'charge') {
          const [{ write }] = sendings;
          const answer = result as ChargeResult;
          failover.local.remember(counters, answer, nowMs, true);
          const triesAgain =
            !answer.charged && write instanceof UsageWrite && write.noteRefusal(answer);
          return triesAgain ? this.send([write]) : undefined;
        }
        // A charge that turned out to be lost is made again now, so that `settle` waits for it.
        const isDone = sendings.every(({ write }) => write.isDone);
        return isDone ? undefined : this.send(sendings.map(({ write }) => write));
      },
      (error, reply) => {
        this.awaitOutcome(sendings, partition.unconfirmed.follow(reply));
        return error;
      },
    );
  }

  private end(sendings: readonly Sending[], given: WriteOutcome): void {
    const isRefused = given.state === 'applied' && given.result?.charged === false;
    const outcome: WriteOutcome = isRefused ? { state: 'not applied' } : given;
    const error = outcome.state === 'applied' ? undefined : outcome.error;
    const isRejected = rejectionOf(error) === 'counter';
    for (const { write, change, at } of sendings) {
      write.isInFlight = false;
      if (write instanceof UsageWrite && (isRejected || outcome.state === 'unknown')) {
        this.failover.lost?.push(write.toUnwritten());
        if (write.unwritten !== 0 && (isRejected || isBilled(write.chain))) {
          warnOfLoss(write, error);
        }
      }
      write.end(change, outcome, at);
      if (!isRejected) this.add(write);
      else if (write instanceof UsageWrite) this.failover.drop(write);
      else this.remove(write);
    }
  }
}

function warnOfLoss(write: UsageWrite, error: Error | undefined): void {
  const { limit, key, amount } = write.toUnwritten();
  const what = `a change of ${amount} to limit ${show(limit)} for key ${show(key)}`;
  warn('QUOTAGATE_USAGE_LOST', `the store may lack ${what}: ${show(error?.message)}`);
}

/** One counter's trouble does not hold up the others. */
export function concernsOneCounter(error: Error): boolean {
  return rejectionOf(error) === 'counter' || rejectionOf(error) === 'busy';
}
