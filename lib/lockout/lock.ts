import { openCounter, withCost, type Counter } from '../counters/counter';
import { Series } from '../counters/series';
import type { StoreDecision } from '../stores/gate-store';
import type { StoreAccess } from '../stores/store-access';
import { FailureLog, readCounts, Unavailable } from './failure-log';
import { checkStoreHolds } from '../stores/check-holds';
import { secondsUntil } from '../counters/period';

export interface LockTerms {
  readonly attempts: number;
  readonly withinMs: number;
  readonly lockForMs: number;
}

/** What one key's lock says to an attempt. Only `open` leaves the attempt reserved. */
export type Answer =
  | { readonly state: 'open'; readonly reservation: Reservation }
  | { readonly state: 'locked'; readonly waitSec: number }
  | { readonly state: 'busy' | 'unavailable' };

export interface Reservation {
  /** Gives the attempt back. */
  release(): Promise<void>;
  /** Turns the attempt into a failure. */
  fail(): Promise<void>;
}

/**
 * Locks one kind of key after too many failures.
 *
 * An attempt first joins those in flight, and only then reads the failures. A failure is first
 * logged, and only then leaves those in flight. So however they race, in whichever processes, an
 * attempt sees every earlier one in at least one of the two places.
 */
export class Lock {
  private readonly inFlight: Series;
  private readonly log: FailureLog;

  constructor(
    private readonly names: readonly [lockout: string, key: string],
    private readonly terms: LockTerms,
    private readonly books: StoreAccess,
  ) {
    const path = [books.gateName, ...names];
    this.inFlight = new Series([...path, 'in-flight'], terms.withinMs, 'calendar', 2);
    this.log = new FailureLog(path, terms.withinMs + terms.lockForMs, books.countersFor('local'));
    checkStoreHolds(books.store, this.log.series, `lockout '${names[0]}'`);
  }

  async reserve(key: string): Promise<Answer> {
    const nowMs = this.books.now();
    const counter = { ...openCounter(this.inFlight.at(nowMs), key, 1), limit: this.terms.attempts };
    const receipt = await this.books.countersFor('local').charge([counter], nowMs);
    if (receipt.full) this.books.reportFull(this.names[0], nowMs);
    if (!receipt.charged && (receipt.uncounted || receipt.full)) return { state: 'unavailable' };
    const reservation = this.reservation(counter, receipt);
    const refusal = await this.judge(key, receipt, nowMs).catch((error: unknown): Answer => {
      if (error instanceof Unavailable) return { state: 'unavailable' };
      throw error;
    });
    if (refusal === undefined) return { state: 'open', reservation };
    if (receipt.charged) await reservation.release();
    return refusal;
  }

  /** Lifts the key's lock and forgets its attempts. */
  async lift(key: string): Promise<void> {
    const nowMs = this.books.now();
    await this.books
      .countersFor('local')
      .reset(this.inFlightCounters(key, nowMs, [-1, 0, 1]), nowMs);
    await this.log.clear(key, nowMs);
  }

  private async judge(
    key: string,
    receipt: StoreDecision,
    nowMs: number,
  ): Promise<Answer | undefined> {
    const { attempts, withinMs, lockForMs } = this.terms;
    const neighbours = this.inFlightCounters(key, nowMs, [-1, 1]);
    const [before, after] = await readCounts(this.books.countersFor('local'), neighbours, nowMs);
    const failuresMs = await this.log.latest(key, attempts, nowMs);

    const [lastMs] = failuresMs;
    const startedLock =
      failuresMs.length === attempts && lastMs - failuresMs[attempts - 1] < withinMs;
    if (startedLock && nowMs < lastMs + lockForMs) {
      return { state: 'locked', waitSec: secondsUntil(lastMs + lockForMs, nowMs) };
    }
    // After a lock that is shorter than `within`, its failures still count, but one try is let in.
    const room = Math.max(1, attempts - failuresMs.filter((ms) => nowMs - ms < withinMs).length);
    const inFlight = (receipt.used[0] as number) + before + after;
    return receipt.charged && inFlight <= room ? undefined : { state: 'busy' };
  }

  private reservation(counter: Counter, receipt: StoreDecision): Reservation {
    const { books, log, names } = this;
    const release = async (): Promise<void> =>
      books.countersFor('local').refund([withCost(counter, 1)], books.now(), receipt);
    return {
      release,
      async fail() {
        // A failure that cannot be logged stays in flight, where it still takes up an attempt.
        if (await log.add(counter.key, books.now())) return release();
        if (!books.isDown) books.reportFull(names[0], books.now());
      },
    };
  }

  private inFlightCounters(key: string, nowMs: number, shifts: readonly number[]): Counter[] {
    return shifts.map((shift) => openCounter(this.inFlight.shifted(nowMs, shift), key));
  }
}
