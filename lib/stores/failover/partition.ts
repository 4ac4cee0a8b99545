import { setTimeout as sleep } from 'node:timers/promises';
import { withCost, type Counter } from '../../counters/counter';
import { asError, type MaybePromise } from '../../support/async';
import { show, warn } from '../../support/errors';
import { rejectionOf } from '../rejection';
import { isRetryable } from '../retry';
import type { ChargeResult, Store } from '../store';
import type { LocalFallback } from './local-fallback';
import { isSlot, Unsynced } from './unsynced';
import {
  MAX_QUEUE_MS,
  QueueTimeout,
  Silence,
  type Activity,
  type Patience,
  type Watchdog,
} from './watchdog';

export const FIRST_CONNECTION_MS = 2000;
const PROBE_GAP_MS = 250;
const MAX_PROBE_WAIT_MS = 30_000;
const WRITES_AT_ONCE = 128;
const PROBES_BETWEEN_SWEEPS = 20;
/** With this many calls given up and still in the store's queue, more would only lengthen it. */
const MAX_ABANDONED_CALLS = 1000;

/** What the partitions of one gate's store have in common. */
export interface PartitionContext {
  readonly store: Store;
  readonly local: LocalFallback;
  readonly watchdog: Watchdog;
  readonly timeoutMs: number;
  /** Until then, being turned away is a mistake in the set-up, and no outage. */
  hasWorked: boolean;
  isClosed: boolean;
  /** How many writes of usage have ended without the store being known to hold them. */
  lostWrites: number;
  now(): number;
  onDown(error: Error): void;
  onUp(): void;
}

/** The call waited for the end of an outage that went on, and was never sent. */
class NotSent extends Error {}

/** Whether a write changed the store, or `undefined` if that can never be known. */
type Outcome = boolean | undefined;

/** One part of a store that can fail by itself: whether it is down, and the way back. */
export class Partition implements Patience {
  isDown = false;
  /** Why the store, which has never worked, turns the probes away. */
  rejection: Error | undefined;
  /** These number its calls, whose replies can overtake each other. */
  lastAsked = 0;
  lastAnswered = 0;
  readonly activity: Activity;
  readonly unsynced: Unsynced;
  /** Writes that nobody waits for any longer, and whose outcome may yet be learnt. */
  private readonly inDoubt = new Set<readonly Counter[]>();
  private inDoubtChangedMs = 0;
  private retries: (() => Promise<unknown>)[] = [];
  /** Pending while the last of an outage's usage is written. Calls wait for it, and so see it. */
  private resuming: Promise<void> | undefined;
  private isRecovering = false;
  private probe: readonly Counter[] = [];
  /** It grows, to keep probes from piling up in the client of a silent store. */
  private readonly probePatience: { activity: Activity; timeoutMs: number };

  constructor(
    name: unknown,
    private readonly context: PartitionContext,
  ) {
    this.activity = context.watchdog.activityOf(name);
    this.unsynced = new Unsynced(context.local);
    this.probePatience = { activity: this.activity, timeoutMs: FIRST_CONNECTION_MS };
  }

  get timeoutMs(): number {
    const { timeoutMs } = this.context;
    return this.activity.answers > 0 ? timeoutMs : Math.max(timeoutMs, FIRST_CONNECTION_MS);
  }

  get takesCalls(): boolean {
    return !this.isDown || this.resuming !== undefined;
  }

  get isOverloaded(): boolean {
    if (this.inDoubt.size < MAX_ABANDONED_CALLS) return false;
    return performance.now() - this.inDoubtChangedMs < MAX_QUEUE_MS; // Else they may never end.
  }

  get isSynced(): boolean {
    return this.unsynced.size === 0 && this.inDoubt.size === 0;
  }

  get hasUnsyncedUsage(): boolean {
    return this.unsynced.hasUsage || [...this.inDoubt].some(isUsage);
  }

  /** Makes a call once the store holds all that this process admitted without it. */
  send<T>(call: () => MaybePromise<T>): MaybePromise<T> {
    if (this.resuming === undefined) return call();
    return this.resuming.then(call, (error: Error) => Promise.reject(new NotSent(error.message)));
  }

  /** Whether a failure is the app's to hear of, since neither waiting nor failing over can help. */
  isFault(error: Error): boolean {
    const rejected = rejectionOf(error);
    return rejected === 'counter' || (rejected === 'access' && !this.context.hasWorked);
  }

  /** Starts an outage, if that is what the failure of a call about `counters` means. */
  fail(error: Error, counters: readonly Counter[]): void {
    if (this.isDown || error instanceof QueueTimeout || this.isFault(error)) return;
    this.isDown = true;
    this.probe = counters.map((counter) => withCost(counter, 0));
    this.probePatience.timeoutMs = FIRST_CONNECTION_MS;
    this.context.onDown(error);
    this.sync();
  }

  /** Has the store told, when it can be, of costs that it lacks (1) or should not hold (-1). */
  defer(counters: readonly Counter[], sign: number): void {
    this.unsynced.add(counters, sign, this.context.now());
    this.sync();
  }

  /**
   * Tells `learn` how a write ended: its reply may still come, or the store may offer a safe retry.
   * Any other failed write may have arrived, so it is never made again.
   */
  follow(
    reply: PromiseLike<unknown>,
    counters: readonly Counter[],
    learn: (outcome: Outcome, error?: Error) => void,
  ): void {
    const doubt = [...counters];
    this.inDoubt.add(doubt);
    this.inDoubtChangedMs = performance.now();
    const end = (outcome: Outcome, error?: Error): void => {
      this.inDoubt.delete(doubt);
      this.inDoubtChangedMs = performance.now();
      if (outcome === undefined && isUsage(counters)) this.context.lostWrites++;
      learn(outcome, error);
    };
    const listen = (attempt: PromiseLike<unknown>): PromiseLike<unknown> => {
      attempt.then(
        (result) => end((result as ChargeResult | undefined)?.charged ?? true),
        (thrown: unknown) => {
          const error = asError(thrown);
          if (!isRetryable(error)) {
            return end(rejectionOf(error) || error instanceof NotSent ? false : undefined, error);
          }
          this.retries.push(async () => listen(started(() => error.retry())));
          this.sync();
        },
      );
      return attempt;
    };
    void listen(reply);
  }

  /** Works towards a store that is up and knows everything, unless that is under way. */
  sync(): void {
    if (!this.isRecovering && this.hasWork) void this.recover();
  }

  /** `sync`, with no long wait for a probe that may have been lost. */
  hurry(): void {
    this.probePatience.timeoutMs = FIRST_CONNECTION_MS;
    this.sync();
  }

  private get hasWork(): boolean {
    return !this.context.isClosed && (this.isDown || this.backlog > 0);
  }

  private get backlog(): number {
    return this.retries.length + this.unsynced.size;
  }

  private async recover(): Promise<void> {
    this.isRecovering = true;
    for (let round = 1; this.hasWork; round++) {
      await sleep(PROBE_GAP_MS, undefined, { ref: false });
      if (!this.hasWork) break;
      if (round % PROBES_BETWEEN_SWEEPS === 0) this.unsynced.dropExpired(this.context.now());
      await (this.isDown ? this.resume() : this.flush()).catch((thrown: unknown) => {
        const error = asError(thrown);
        if (this.isDown && rejectionOf(error) === 'access') this.rejection = error;
      });
    }
    this.isRecovering = false;
  }

  private async resume(): Promise<void> {
    const { context, probePatience } = this;
    // A probe is a charge of nothing, since a replica or a full disk still answers reads.
    const reply = started(() => context.store.charge(this.probe, context.now()));
    try {
      await context.watchdog.wait(reply, this);
    } catch {
      await context.watchdog.wait(reply, probePatience).catch((error: unknown) => {
        const longerMs = Math.min(2 * probePatience.timeoutMs, MAX_PROBE_WAIT_MS);
        if (error instanceof Silence) probePatience.timeoutMs = longerMs;
        throw error;
      });
      return this.flush(); // Too slow for requests, but not for their usage.
    }
    for (let before = Infinity; this.backlog > WRITES_AT_ONCE && this.backlog < before;) {
      before = this.backlog;
      await this.flush();
    }
    this.resuming = this.flush().then(
      () => {
        this.resuming = this.rejection = undefined;
        this.isDown = false;
        context.hasWorked = true;
        context.onUp();
      },
      (error: unknown) => {
        this.resuming = undefined;
        throw error;
      },
    );
    await this.resuming;
  }

  private async flush(): Promise<void> {
    const retries = this.retries.splice(0);
    await Promise.all(
      retries.map((retry) => this.context.watchdog.wait(retry(), this).catch(unlessRejected)),
    );
    for (
      let left = this.unsynced.size;
      left > 0 && !this.context.isClosed;
      left -= WRITES_AT_ONCE
    ) {
      const nowMs = this.context.now();
      const changes = this.unsynced.take(WRITES_AT_ONCE, nowMs);
      await Promise.all(changes.map((change) => this.write(change, nowMs)));
    }
  }

  private async write(change: Counter, nowMs: number): Promise<void> {
    const { context } = this;
    const counters = [withCost(change, Math.abs(change.cost))];
    const operation = change.cost > 0 ? 'charge' : 'refund';
    const reply = started<unknown>(() => context.store[operation](counters, nowMs));
    this.follow(reply, counters, (outcome, error) => {
      if (outcome !== false) return;
      if (rejectionOf(error) !== 'counter') return this.defer(counters, Math.sign(change.cost));
      context.lostWrites++;
      warn('QUOTAGATE_STORE_FULL', `usage from an outage was lost: ${show(error?.message)}`);
    });
    await context.watchdog.wait(reply, this).catch((error: Error) => {
      this.fail(error, counters);
      unlessRejected(error);
    });
  }
}

/** One counter's trouble does not hold up the others. */
function unlessRejected(error: Error): void {
  if (rejectionOf(error) !== 'counter') throw error;
}

function isUsage(counters: readonly Counter[]): boolean {
  return counters.some((counter) => counter.cost > 0 && !isSlot(counter));
}

export async function started<T>(call: () => MaybePromise<T>): Promise<T> {
  return call();
}
