import { asError } from '../../support/async';
import type { Outcomes } from '../batch-queue';
import { changesCounters, type Operation } from '../operation';
import { hasReceiptExpired, RECEIPT_LIFE_MS, Receipts } from '../receipts';
import { accessRejection } from '../rejection';
import { retryable } from '../retry';
import type { ChargeResult } from '../store';
import { isDenial, isLockTimeout, type Database, type Query } from './database';
import { Rows } from './rows';
import type { Statements } from './sql';

/**
 * How long a silent process keeps its locks. The first is well within the others' timeout. The
 * second is for one more try, by a process that was only busy or whose connection had gone stale.
 */
const IDLE_MS = [1000, 3000] as const;

/** A wait for a lock is cut into spells, whose ends show that the server is busy and not down. */
const LOCK_WAIT_MS = 700;
const MAX_LOCK_WAITS = 10;

/** A batch on its way, through however many attempts. */
interface Batch {
  readonly operations: readonly Operation[];
  /** The id of a row that counts the commits made in its name. */
  readonly receipt: string;
  /** A COMMIT that got no answer: what the receipt and the outcomes are if it went through. */
  inDoubt?: { commits: number; outcomes: Outcomes<ChargeResult>; sentAtMs: number };
}

/** Runs each batch as one transaction: lock the rows, decide here, write what differs, commit. */
export class Transactions {
  private readonly receipts = new Receipts();

  constructor(
    private readonly database: Database,
    private readonly sql: Statements,
  ) {}

  send(operations: readonly Operation[]): Promise<Outcomes<ChargeResult>> {
    if (changesCounters(operations)) {
      return this.write({ operations, receipt: this.receipts.take() });
    }
    const rows = new Rows(operations);
    const ids = rows.toLock.map(({ id }) => id);
    if (ids.length === 0) return Promise.resolve(rows.decide([]));
    return this.read(this.sql.select(ids)).then((found) => rows.decide(found));
  }

  async read(text: string): Promise<string[][]> {
    try {
      return (await this.tryTwice((query) => query(text))).rows;
    } catch (error) {
      throw isDenial(error) ? accessRejection(asError(error)) : error;
    }
  }

  private async write(batch: Batch, isFirst = true): Promise<Outcomes<ChargeResult>> {
    try {
      const outcomes = await this.tryTwice((query, idleMs) => this.transact(batch, query, idleMs));
      this.receipts.giveBack(batch.receipt);
      return outcomes;
    } catch (error) {
      if (isFirst && !batch.inDoubt && isDenial(error)) {
        this.receipts.giveBack(batch.receipt);
        throw accessRejection(asError(error));
      }
      throw retryable(error, () =>
        batch.inDoubt && hasReceiptExpired(batch.inDoubt.sentAtMs)
          ? Promise.reject(error)
          : this.write(batch, false),
      );
    }
  }

  private tryTwice<T>(work: (query: Query, idleMs: number) => Promise<T>): Promise<T> {
    const run = (idleMs: number): Promise<T> =>
      this.database.session((query) => work(query, idleMs));
    return run(IDLE_MS[0]).catch((error: unknown) =>
      isDenial(error) ? Promise.reject(error) : run(IDLE_MS[1]),
    );
  }

  private async transact(
    batch: Batch,
    query: Query,
    idleMs: number,
  ): Promise<Outcomes<ChargeResult>> {
    const { sql } = this;
    const sentAtMs = performance.now();
    const rows = new Rows(batch.operations);
    // The receipt's lock makes this wait until a transaction in doubt has ended, one way or the other.
    const toLock = [{ id: batch.receipt, count: 1, lifeMs: RECEIPT_LIFE_MS }, ...rows.toLock];
    const found = await lock(
      query,
      `${sql.begin(idleMs, LOCK_WAIT_MS)}; ${sql.lockAndAdd(toLock)}`,
    );
    const commits = Number(found.find(([id]) => id === batch.receipt)?.[1]);
    if (batch.inDoubt && commits > batch.inDoubt.commits) {
      await query('ROLLBACK');
      return batch.inDoubt.outcomes;
    }

    batch.inDoubt = undefined;
    const outcomes = rows.decide(found);
    const { hasChanges, corrections } = rows.changes();
    // A charge of nothing commits too, since that is how the gate asks whether writes work.
    const admits = outcomes.some(
      (outcome, i) =>
        batch.operations[i].kind === 'charge' && 'charged' in outcome && outcome.charged,
    );
    if (hasChanges || admits) {
      batch.inDoubt = { commits, outcomes, sentAtMs };
      await query(corrections.length > 0 ? `${sql.overwrite(corrections)}; COMMIT` : 'COMMIT');
    } else {
      await query('ROLLBACK'); // Refusals cost no write to disk.
    }
    return outcomes;
  }
}

async function lock(query: Query, text: string): Promise<string[][]> {
  for (let waits = 1; ; waits++) {
    try {
      return (await query(text)).rows;
    } catch (error) {
      if (!isLockTimeout(error) || waits === MAX_LOCK_WAITS) throw error;
      await query('ROLLBACK');
    }
  }
}
