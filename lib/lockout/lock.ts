import { openCounter, type Counter } from '../counters/counter';
import { secondsUntil } from '../counters/period';
import { Series } from '../counters/series';
import { checkStoreHolds } from '../stores/check-holds';
import type { GateStore, StoreDecision } from '../stores/gate-store';
import type { StoreAccess } from '../stores/store-access';
import { isThenable, type MaybePromise } from '../support/async';
import { codedError } from '../support/errors';
import { FailureLog } from './failure-log';
import { RecentWindows } from './recent-windows';

export interface LockSettings {
  readonly attempts: number;
  readonly withinMs: number;
  readonly lockForMs: number;
  readonly reserve: boolean;
  readonly whenStoreFails: 'deny' | 'local';
}

/** What one key's lock says to an attempt. */
export type LockState =
  | { readonly state: 'open' | 'busy' | 'unavailable' }
  | { readonly state: 'locked'; readonly waitSec: number }
  | { readonly state: 'error'; readonly error: Error };

/** One try at one key. Whatever its state, it must be released or failed. */
export interface Attempt {
  readonly key: string;
  readonly lock: LockState;
  readonly reservation?: { readonly counter: Counter; readonly decision: StoreDecision };
}

const OPEN = { state: 'open' } as const;
const BUSY = { state: 'busy' } as const;
const UNAVAILABLE = { state: 'unavailable' } as const;

/**
 * Locks one kind of key after too many failures.
 *
 * One charge puts an attempt among those in flight and counts the failures. A failure is first
 * logged, and only then leaves those in flight. So however they race, in whichever processes, an
 * attempt sees every earlier one in at least one of the two places.
 */
export class Lock {
  private readonly log: FailureLog;
  private readonly logWindows: RecentWindows;
  private readonly inFlightWindows: RecentWindows;
  private readonly counters: GateStore;
  /** A failure that has happened is kept, even where an outage refuses further attempts. */
  private readonly logCounters: GateStore;

  constructor(
    private readonly names: readonly [lockout: string, key: string],
    private readonly settings: LockSettings,
    private readonly store: StoreAccess,
  ) {
    const { withinMs, lockForMs, whenStoreFails } = settings;
    const path = [store.gateName, ...names];
    const inFlight = new Series([...path, 'in-flight'], withinMs, 'calendar', 2);
    this.log = new FailureLog(path, withinMs + lockForMs);
    this.logWindows = new RecentWindows(this.log.series);
    this.inFlightWindows = new RecentWindows(inFlight);
    this.counters = store.countersFor(whenStoreFails);
    this.logCounters = store.countersFor('local');
    checkStoreHolds(store.store, this.log.series, `lockout '${names[0]}'`);
  }

  /** Never fails, so that the attempts at a request's other keys can still be released. */
  begin(key: string, nowMs: number): MaybePromise<Attempt> {
    const heads = this.logWindows.at(nowMs).map((window) => openCounter(window, key));
    return this.settings.reserve ? this.reserve(key, heads, nowMs) : this.look(key, heads, nowMs);
  }

  release({ reservation }: Attempt): MaybePromise<void> {
    if (reservation === undefined) return;
    return this.counters.refund([reservation.counter], this.store.now(), reservation.decision);
  }

  /** A failure that cannot be logged stays in flight, where it still takes up an attempt. */
  async fail(failed: Attempt): Promise<void> {
    const nowMs = this.store.now();
    const { charged, full } = await this.log.add(this.logCounters, failed.key, nowMs);
    if (full) this.store.reportFull(this.names[0], nowMs);
    if (charged) await this.release(failed);
  }

  /** Lifts the key's lock and forgets its attempts. */
  async lift(key: string, nowMs: number): Promise<void> {
    const store = this.store.countersFor('deny');
    const countersIn = ({ series }: RecentWindows): Counter[] =>
      [-1, 0, 1].map((shift) => openCounter(series.shifted(nowMs, shift), key));
    const heads = countersIn(this.logWindows);
    const entryCounts = await store.read(heads, nowMs);
    if (!entryCounts) {
      throw codedError('QUOTAGATE_STORE_DOWN', 'the store is down; unlock when it is back');
    }
    const logged = heads.flatMap((head, i) => this.log.countersOf(head, entryCounts[i] as number));
    await store.reset([...countersIn(this.inFlightWindows), ...logged], nowMs);
  }

  private reserve(key: string, heads: readonly Counter[], nowMs: number): MaybePromise<Attempt> {
    const window = this.inFlightWindows.series.at(nowMs);
    const counter = { window, key, cost: 1, limit: this.settings.attempts, refill: 0, shard: key };
    // A store that charges in turn keeps this order: it joins, and only then looks.
    const counters: Counter[] = [counter];
    for (const other of this.inFlightWindows.at(nowMs)) {
      if (other !== window) counters.push(openCounter(other, key));
    }
    for (const head of heads) counters.push(head);
    return onceAnswered(key, this.counters.charge(counters, nowMs), (decision) => {
      const { charged, uncounted, full } = decision;
      if (full) this.store.reportFull(this.names[0], nowMs);
      if (!charged && (uncounted || full)) return { key, lock: UNAVAILABLE };
      const used = decision.used as readonly number[];
      const reservation = charged ? { counter, decision } : undefined;
      // With so few failures and attempts, it does not matter which are which, or when they were.
      if (charged && sum(used) <= counter.limit) return { key, lock: OPEN, reservation };
      const inFlight = charged ? sum(used.slice(0, -heads.length)) : Infinity;
      const judged = this.judge(heads, used.slice(-heads.length), inFlight, nowMs);
      return judged.then((lock) => ({ key, lock, reservation }));
    });
  }

  private look(key: string, heads: readonly Counter[], nowMs: number): MaybePromise<Attempt> {
    return onceAnswered(key, this.counters.read(heads, nowMs), (used) => {
      const entryCounts = used as readonly number[] | undefined;
      if (entryCounts === undefined) return { key, lock: UNAVAILABLE };
      if (sum(entryCounts) < this.settings.attempts) return { key, lock: OPEN };
      return this.judge(heads, entryCounts, 1, nowMs).then((lock) => ({ key, lock }));
    });
  }

  /** @param inFlight The attempts under way, this one included. */
  private judge(
    heads: readonly Counter[],
    entryCounts: readonly number[],
    inFlight: number,
    nowMs: number,
  ): Promise<LockState> {
    const { attempts } = this.settings;
    return this.log.latest(this.counters, heads, entryCounts, attempts, nowMs).then(
      (failuresMs) => (failuresMs ? this.stateAfter(failuresMs, inFlight, nowMs) : UNAVAILABLE),
      (error: Error) => ({ state: 'error', error }),
    );
  }

  private stateAfter(failuresMs: readonly number[], inFlight: number, nowMs: number): LockState {
    const { attempts, withinMs, lockForMs } = this.settings;
    const [lastMs] = failuresMs;
    const startedLock =
      failuresMs.length === attempts && lastMs - failuresMs[attempts - 1] < withinMs;
    if (startedLock && nowMs < lastMs + lockForMs) {
      return { state: 'locked', waitSec: secondsUntil(lastMs + lockForMs, nowMs) };
    }
    // After a lock that is shorter than `within`, its failures still count, but one try is let in.
    const room = Math.max(1, attempts - failuresMs.filter((ms) => nowMs - ms < withinMs).length);
    return inFlight <= room ? OPEN : BUSY;
  }
}

function onceAnswered<T>(
  key: string,
  reply: MaybePromise<T>,
  next: (value: T) => MaybePromise<Attempt>,
): MaybePromise<Attempt> {
  if (!isThenable(reply)) return next(reply);
  return reply.then(next, (error: Error) => ({ key, lock: { state: 'error', error } }));
}

function sum(counts: readonly number[]): number {
  return counts.reduce((total, count) => total + count, 0);
}
