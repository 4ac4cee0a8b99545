import { assertStoreSupports } from '../access/assert-supports';
import type { GateStore } from '../access/gate-store';
import { storeDown, type StoreAccess } from '../access/store-access';
import { openCounter, type Counter } from '../counters/counter';
import { rfc3339 } from '../counters/instant';
import { secondsUntil } from '../counters/period';
import { Series } from '../counters/series';
import type { MaybePromise } from '../support/async';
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

/** Where one key stands. An attempt that has not been answered yet is not counted. */
export interface LockStatus {
  /** How many more failures would start a lock. 0 while the key is locked. */
  attemptsLeft: number;
  /** When the lock ends, in RFC 3339, or `null` if there is none. */
  lockedUntil: string | null;
}

const OPEN = { state: 'open' } as const;
const BUSY = { state: 'busy' } as const;
const UNAVAILABLE = { state: 'unavailable' } as const;

/**
 * Locks one kind of key after too many failures.
 *
 * One charge adds an attempt to the in-flight count and reads the number of failures. A failed
 * attempt is first logged, and only then taken off the in-flight count. So in any race, in any
 * process, an attempt sees every earlier one in at least one of the two places.
 */
export class Lock {
  readonly lockoutName: string;
  readonly counters: GateStore;
  private readonly log: FailureLog;
  private readonly logWindows: RecentWindows;
  private readonly inFlightWindows: RecentWindows;
  /** A failure that has happened is kept, even where an outage refuses further attempts. */
  private readonly logCounters: GateStore;

  constructor(
    names: readonly [lockout: string, key: string],
    readonly settings: LockSettings,
    private readonly store: StoreAccess,
  ) {
    const { withinMs, lockForMs, whenStoreFails } = settings;
    const path = [store.gateName, ...names];
    const inFlight = new Series([...path, 'in-flight'], withinMs, 'calendar', 2);
    this.lockoutName = names[0];
    this.log = new FailureLog(path, withinMs + lockForMs);
    this.logWindows = new RecentWindows(this.log.series);
    this.inFlightWindows = new RecentWindows(inFlight);
    this.counters = store.countersFor(whenStoreFails);
    this.logCounters = store.countersFor('local');
    assertStoreSupports(store.store, this.log.series, `lockout '${names[0]}'`);
  }

  /**
   * What an attempt asks of the store. A store that charges in turn keeps their order, so the
   * attempt is reserved before the other counts are read.
   */
  countersOf(key: string, nowMs: number): Counter[] {
    const counters: Counter[] = [];
    if (this.settings.reserve) {
      const window = this.inFlightWindows.series.at(nowMs);
      counters.push({ window, key, cost: 1, limit: this.settings.attempts, refill: 0, shard: key });
      for (const other of this.inFlightWindows.at(nowMs)) {
        if (other !== window) counters.push(openCounter(other, key));
      }
    }
    for (const window of this.logWindows.at(nowMs)) counters.push(openCounter(window, key));
    return counters;
  }

  /** @param used What the store said of `countersOf`, and `charged`, whether it took them. */
  stateOf(
    counters: readonly Counter[],
    used: readonly number[],
    charged: boolean,
    nowMs: number,
  ): MaybePromise<LockState> {
    const { attempts, reserve } = this.settings;
    const unreserved = reserve ? 0 : 1;
    // With so few failures and attempts, it does not matter which are which, or when they were.
    if (charged && sum(used) + unreserved <= attempts) return OPEN;
    const logAt = -this.logWindows.at(nowMs).length;
    const inFlight = charged ? sum(used.slice(0, logAt)) + unreserved : Infinity;
    return this.log
      .latest(this.counters, counters.slice(logAt), used.slice(logAt), attempts, nowMs)
      .then(
        (failuresMs) => (failuresMs ? this.stateAfter(failuresMs, inFlight, nowMs) : UNAVAILABLE),
        (error: Error) => ({ state: 'error', error }),
      );
  }

  /** False if the store did not take it. */
  async logFailure(key: string): Promise<boolean> {
    const nowMs = this.store.now();
    const { charged, full } = await this.log.add(this.logCounters, key, nowMs);
    if (full) this.store.reportFull(this.lockoutName, nowMs);
    return charged;
  }

  async status(key: string, nowMs: number): Promise<LockStatus> {
    const { counters, log, settings } = this;
    const heads = this.logWindows.at(nowMs).map((window) => openCounter(window, key));
    const entryCounts = (await counters.read(heads, nowMs)) as number[] | undefined;
    const failuresMs =
      entryCounts && (await log.latest(counters, heads, entryCounts, settings.attempts, nowMs));
    if (!failuresMs) throw storeDown();
    const endMs = this.lockEndMs(failuresMs);
    return nowMs < endMs
      ? { attemptsLeft: 0, lockedUntil: rfc3339(endMs) }
      : { attemptsLeft: this.attemptsLeft(failuresMs, nowMs), lockedUntil: null };
  }

  /** Lifts the key's lock and forgets its attempts. */
  async lift(key: string, nowMs: number): Promise<void> {
    const store = this.store.countersFor('deny');
    const countersIn = ({ series }: RecentWindows): Counter[] =>
      [-1, 0, 1].map((shift) => openCounter(series.shifted(nowMs, shift), key));
    const heads = countersIn(this.logWindows);
    const entryCounts = await store.read(heads, nowMs);
    if (!entryCounts) throw storeDown();
    const logged = heads.flatMap((head, i) => this.log.countersOf(head, entryCounts[i] as number));
    await store.reset([...countersIn(this.inFlightWindows), ...logged], nowMs);
  }

  private stateAfter(failuresMs: readonly number[], inFlight: number, nowMs: number): LockState {
    const endMs = this.lockEndMs(failuresMs);
    if (nowMs < endMs) return { state: 'locked', waitSec: secondsUntil(endMs, nowMs) };
    return inFlight <= this.attemptsLeft(failuresMs, nowMs) ? OPEN : BUSY;
  }

  /** The end of the lock that the latest failure started, or `-Infinity` if it started none. */
  private lockEndMs(failuresMs: readonly number[]): number {
    const { attempts, withinMs, lockForMs } = this.settings;
    const [lastMs] = failuresMs;
    const startedLock =
      failuresMs.length === attempts && lastMs - failuresMs[attempts - 1] < withinMs;
    return startedLock ? lastMs + lockForMs : -Infinity;
  }

  /** After a lock that is shorter than `within`, its failures still count, but one try is let in. */
  private attemptsLeft(failuresMs: readonly number[], nowMs: number): number {
    const { attempts, withinMs } = this.settings;
    return Math.max(1, attempts - failuresMs.filter((ms) => nowMs - ms < withinMs).length);
  }
}

function sum(counts: readonly number[]): number {
  return counts.reduce((total, count) => total + count, 0);
}
