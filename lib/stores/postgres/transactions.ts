import { asError } from '../../support/async';
import { changesCounters } from '../operation';
import { hasReceiptExpired, ReceiptPool, type Receipt } from '../receipts';
import { accessRejection } from '../rejection';
import { retryable } from '../retry';
import { receiptExpired, type Batch, type Results } from '../sql/batch';
import type { FoundRow } from '../sql/row';
import type { TableCall } from '../sql/table';
import { readBatch, WriteBatch } from './batch';
import type { Database, Query } from './database';
import { isDenial, isLockTimeout } from './errors';
import type { LockedRows } from './locked-rows';
import type { PostgresStatements } from './sql';

/**
 * How long a silent process keeps its locks. The first is well within the others' timeout. The
 * second is for one more try, by a process that was only busy or whose connection had gone stale.
 */
const IDLE_MS = [1000, 3000] as const;

/** How long a batch waits for a row, before it goes on without the calls that need that row. */
const LOCK_WAIT_MS = 150;
const MAX_LOCK_WAITS = 20;

/** A COMMIT that has had no answer, with what holds if it went through. */
interface Doubt {
  readonly batch: Batch;
  readonly receipt: Receipt;
  readonly results: Results;
}

/** Sends batches, so that each counts once however often it is tried. */
export class Transactions {
  /** Only replies to batches count: other queries are answered even while no commit is. */
  replyCount = 0;
  private readonly receipts = new ReceiptPool();
  /** That of the last commit. */
  private receipt = this.receipts.takeUnused();
  /**
   * Nothing else is written until this is settled. So a server that confirms no commit, as when its
   * synchronous standby is gone, is left with one waiting backend, and every write fails.
   */
  private doubt: Doubt | undefined;
  /** Retries take turns with new batches. */
  private lastWrite: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly database: Database,
    private readonly sql: PostgresStatements,
    private readonly lockedRows: LockedRows,
  ) {}

  send(calls: readonly TableCall[]): Promise<Results> {
    if (changesCounters(calls)) return this.write({ calls });
    return this.read((query) => readBatch(calls, this.sql, this.counting(query)));
  }

  async read<T>(work: (query: Query) => Promise<T>): Promise<T> {
    try {
      return await this.tryTwice(work);
    } catch (error) {
      throw isDenial(error) ? accessRejection(asError(error)) : error;
    }
  }

  private write(batch: Batch, isFirst = true): Promise<Results> {
    const attempt = (): Promise<Results> =>
      this.tryTwice((query, idleMs) => this.transact(batch, this.counting(query), idleMs));
    const results = this.lastWrite.then(attempt, attempt);
    this.lastWrite = results;
    return results.catch((error: unknown) => {
      if (batch.isUnknown) throw error;
      const mayBeStored = this.doubt?.batch === batch || batch.results !== undefined;
      if (isFirst && !mayBeStored && isDenial(error)) throw accessRejection(asError(error));
      throw retryable(error, () => this.write(batch, false));
    });
  }

  /** The second try has a new connection. */
  private tryTwice<T>(work: (query: Query, idleMs: number) => Promise<T>): Promise<T> {
    const run = (idleMs: number): Promise<T> =>
      this.database.session((query) => work(query, idleMs));
    return run(IDLE_MS[0]).catch(() => run(IDLE_MS[1]));
  }

  private async transact(batch: Batch, query: Query, idleMs: number): Promise<Results> {
    if (this.doubt) await this.settle(this.doubt, query, idleMs);
    if (batch.results) return batch.results;
    if (batch.isUnknown) throw receiptExpired();
    for (let waits = 0; ; waits++) {
      try {
        const results = await this.attempt(batch, query, idleMs, waits > 0);
        if (results) return results;
      } catch (error) {
        if (!isLockTimeout(error)) throw error;
        this.doubt = undefined;
        if (waits >= MAX_LOCK_WAITS) throw error;
        await query('ROLLBACK');
        const isReceiptLocked = await this.lockedRows.find(batch.calls, this.receipt.name, query);
        if (isReceiptLocked) this.receipt = this.receipts.takeUnused();
      }
    }
  }

  /**
   * Gives nothing if it must be made again.
   *
   * @param hasWaited It met a lock, whose owner may be a commit that the server cannot confirm. To
   * find that out, it then commits even if it has nothing to write.
   */
  private async attempt(
    batch: Batch,
    query: Query,
    idleMs: number,
    hasWaited: boolean,
  ): Promise<Results | undefined> {
    const { lockedRows, sql } = this;
    const busy = lockedRows.isEmpty ? [] : await lockedRows.rejectionsOf(batch.calls, query);
    const calls = batch.calls.filter((_, i) => !busy[i]);
    if (calls.length === 0 && !hasWaited) return busy as Error[];

    const { name, number } = this.receipt;
    const receipt = { name, number: number + 1, sentAtMs: performance.now() };
    const write = new WriteBatch(calls, sql, query);
    if ((await write.lock(sql.begin(idleMs, LOCK_WAIT_MS), name)) !== number) {
      // The server has lost commits. A higher number under this name would hide that from refunds.
      this.receipt = this.receipts.takeUnused();
      return void (await query('ROLLBACK'));
    }

    const decided = write.decide(receipt);
    let next = 0;
    const results = batch.calls.map((_, i) => busy[i] ?? decided[next++]);
    if (write.needsCommit || hasWaited) {
      this.doubt = { batch, receipt, results };
      await write.commit();
      [this.doubt, this.receipt] = [undefined, receipt];
    } else {
      await query('ROLLBACK'); // Refusals cost no write to disk.
    }
    return results;
  }

  /** The receipt's lock makes this wait until the transaction in doubt has ended, either way. */
  private async settle(doubt: Doubt, query: Query, waitMs: number): Promise<void> {
    const { batch, receipt, results } = doubt;
    const lock = this.sql.lockAndAdd([{ id: receipt.name, costs: 0, lifeMs: 0 }]);
    const text = `${this.sql.begin(waitMs, waitMs)}; ${lock}; ROLLBACK`;
    const [[, number]] = (await query<FoundRow>(text).catch(explainLock)).rows;
    if (Number(number) >= receipt.number) [batch.results, this.receipt] = [results, receipt];
    else batch.isUnknown = hasReceiptExpired(receipt.sentAtMs);
    this.doubt = undefined;
  }

  private counting(query: Query): Query {
    return async <Row>(text: string) => {
      const reply = await query<Row>(text);
      this.replyCount++;
      return reply;
    };
  }
}

function explainLock(cause: unknown): never {
  if (!isLockTimeout(cause)) throw cause;
  throw new Error('an earlier commit has not ended; a synchronous standby may be missing', {
    cause,
  });
}
