import { setTimeout as sleep } from 'node:timers/promises';
import { GRACE_MS, withCost, type Counter } from '../../counters/counter';
import { asError, type MaybePromise } from '../../support/async';
import { show, warn } from '../../support/errors';
import { rejectionOf } from '../rejection';
import type { Store } from '../store';
import type { StoreOperation } from '../store-events';
import type { LocalFallback } from './local-fallback';
import { NotSent, UnconfirmedWrites } from './unconfirmed-writes';
import { Unsynced } from './unsynced';
import {
  QueueTimeout,
  Silence,
  started,
  type Activity,
  type Patience,
  type Watchdog,
} from './watchdog';

export const FIRST_CONNECTION_MS = 2000;
const PROBE_GAP_MS = 250;
const MAX_PROBE_WAIT_MS = 30_000;
const WRITES_AT_ONCE = 128;
const PROBES_BETWEEN_SWEEPS = 20;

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
  readonly unconfirmed: UnconfirmedWrites;
  /** Pending while the last of an outage's usage is written. Calls wait for it, and so see it. */
  private resuming: Promise<void> | undefined;
  private isRecovering = false;
  /** The counters of the call that began the outage, which are sure to lie in this partition. */
  private failed: readonly Counter[] = [];
  /** It grows, to keep probes from piling up in the client of a silent store. */
  private readonly probePatience: { activity: Activity; timeoutMs: number };

  constructor(
    name: unknown,
    private readonly context: PartitionContext,
  ) {
    this.activity = context.watchdog.activityOf(name);
    this.unsynced = new Unsynced(context.local);
    this.unconfirmed = new UnconfirmedWrites(
      () => this.sync(),
      () => context.lostWrites++,
    );
    this.probePatience = { activity: this.activity, timeoutMs: FIRST_CONNECTION_MS };
  }

  get timeoutMs(): number {
    const { timeoutMs } = this.context;
    return this.activity.answers > 0 ? timeoutMs : Math.max(timeoutMs, FIRST_CONNECTION_MS);
  }

  get takesCalls(): boolean {
    return !this.isDown || this.resuming !== undefined;
  }

  get isSynced(): boolean {
    return this.unsynced.size === 0 && this.unconfirmed.size === 0;
  }

  get hasUnsyncedUsage(): boolean {
    return this.unsynced.hasUsage || this.unconfirmed.hasUsage;
  }

  /** Makes a call once the store holds all that this process admitted without it. */
  send(
    operation: StoreOperation,
    counters: readonly Counter[],
    nowMs: number,
  ): MaybePromise<unknown> {
    const { store } = this.context;
    if (this.resuming === undefined) return store[operation](counters, nowMs);
    return this.resuming.then(
      (): unknown => store[operation](counters, nowMs),
      (error: Error) => Promise.reject(new NotSent(error.message)),
    );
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
    this.failed = counters;
    this.probePatience.timeoutMs = FIRST_CONNECTION_MS;
    this.context.onDown(error);
    this.sync();
  }

  /** Has the store told, when it can be, of costs that it lacks (1) or should not hold (-1). */
  defer(counters: readonly Counter[], sign: number): void {
    this.unsynced.add(counters, sign, this.context.now());
    this.sync();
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
    return this.unconfirmed.retries.length + this.unsynced.size;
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
    const reply = this.sendProbe();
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

  /** A charge of nothing, since a replica or a full disk still answers reads. */
  private sendProbe(): Promise<unknown> {
    const { store, now } = this.context;
    // An outage can outlast their windows, and no store need take a counter that has expired.
    const counters = this.failed.map((counter) => {
      const expiresMs = Math.max(counter.window.expiresMs, now() + GRACE_MS);
      return withCost({ ...counter, window: { ...counter.window, expiresMs } }, 0);
    });
    return started(() => store.charge(counters, now())).catch(unlessRejected);
  }

  private async flush(): Promise<void> {
    const retries = this.unconfirmed.retries.splice(0);
    await Promise.all(
      retries.map((retry) => this.context.watchdog.wait(retry(), this).catch(unlessRejected)),
    );
    for (let left = this.unsynced.size; left > 0; left -= WRITES_AT_ONCE) {
      if (this.context.isClosed) return;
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
    this.unconfirmed.follow(reply, counters, (isApplied, error) => {
      if (isApplied !== false) return;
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
