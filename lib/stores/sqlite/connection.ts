import { setTimeout as sleep } from 'node:timers/promises';
import { asError } from '../../support/async';
import { accessRejection } from '../rejection';
import { retryable } from '../retry';
import { begin, hasCode, openFile, pragmaOf, withoutWaiting, type SqliteDatabase } from './driver';
import { OpenFiles } from './files';
import { SqliteStatements } from './statements';

/** A lock that lasts longer fails the call. The gate has begun an outage by then. */
const MAX_LOCK_WAIT_MS = 5000;
/** The app may itself be waiting for the call. It fails before the gate's timeout, to name the cause. */
const MAX_APP_WAIT_MS = 1500;
const APP_IS_USING =
  'the app has a transaction or an iterator open on the database that it passed; do not await a charge inside one';
const MAX_PAUSE_MS = 16;

/** A commit survives the death of the process, and waits for no disk. A log that has grown shrinks again. */
const FILE_SETTINGS =
  'PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA journal_size_limit = 8000000';

/** Synchronous, so that none of the app's statements can fall inside it. It must start with a read. */
type Work<T> = (statements: SqliteStatements) => T;

/**
 * The store's use of one database: a file that it opens itself, or the app's own object. SQLite's
 * own wait for a lock would block the event loop, so this avoids it, and waits on a timer.
 */
export class SqliteConnection {
  isClosed = false;
  private database: SqliteDatabase | undefined;
  private statements: SqliteStatements | undefined;
  private files: OpenFiles | undefined;
  private isWal = false;

  constructor(
    private readonly source: string | SqliteDatabase,
    private readonly table: string,
  ) {
    try {
      this.open();
    } catch (error) {
      // The app may open its own database later.
      if (this.database === undefined) throw error;
    }
  }

  /** Runs `work` in a transaction, as soon as the database is free. If it fails, nothing has changed. */
  async run<T>(work: Work<T>): Promise<T> {
    let sinceMs: number | undefined;
    for (let pauseMs = 1; ; pauseMs = Math.min(2 * pauseMs, MAX_PAUSE_MS)) {
      let lockError: unknown;
      try {
        const database = this.open();
        if (this.files?.isCheckDue() && this.files.check()) {
          this.emptyLog();
          const fault = this.files.check();
          if (fault) throw fault;
        }
        if (begin(database)) return this.attempt(database, work, sinceMs === undefined);
      } catch (error) {
        if (!hasCode(error, 'BUSY', 'LOCKED')) throw this.failureOf(error, work);
        lockError = error;
      }
      sinceMs ??= performance.now();
      if (performance.now() - sinceMs > (lockError ? MAX_LOCK_WAIT_MS : MAX_APP_WAIT_MS)) {
        throw retryable(lockError ?? new Error(APP_IS_USING), () => this.run(work));
      }
      await sleep(Math.random() * pauseMs);
    }
  }

  /** A database that the app passed stays open. */
  close(): void {
    if (typeof this.source === 'string') {
      this.database?.close();
      this.files = undefined;
    }
    this.database = this.statements = undefined;
    this.isClosed = true;
  }

  private open(): SqliteDatabase {
    const { source } = this;
    this.isClosed = false;
    const database = (this.database ??= typeof source === 'string' ? openFile(source) : source);
    // libsql would abort the process if a closed database were used.
    if (database.open === false) throw new Error('the database is closed');
    this.files ??= new OpenFiles(database);
    return database;
  }

  /** Goes on from `begin`. */
  private attempt<T>(database: SqliteDatabase, work: Work<T>, isFirst: boolean): T {
    // In WAL mode a read needs no lock, and a write after it fails at once if another has got in.
    if (isFirst && this.isWal && this.statements) return commit(database, work, this.statements);
    // A further try locks first, so that a large batch is not overtaken for ever by small ones.
    database.exec('ROLLBACK');
    return withoutWaiting(database, () => {
      this.statements ??= this.setUp(database);
      database.exec('BEGIN IMMEDIATE');
      return commit(database, work, this.statements);
    });
  }

  private setUp(database: SqliteDatabase): SqliteStatements {
    if (typeof this.source === 'string') database.exec(FILE_SETTINGS);
    this.isWal = pragmaOf(database, 'journal_mode') === 'wal';
    const statements = new SqliteStatements(database, this.table);
    if (this.isWal) this.files?.watchLog();
    return statements;
  }

  private failureOf(error: unknown, work: Work<unknown>): Error {
    if (this.database?.open === false || this.files?.wereClosed) this.files = undefined;
    const fault = this.files?.check();
    // At set-up, a plain error means that some other table has the name.
    const isDenial =
      hasCode(error, 'PERM', 'READONLY', 'CANTOPEN', 'AUTH', 'NOTADB') ||
      (hasCode(error, 'ERROR') && this.statements === undefined);
    this.statements = undefined; // The table may have been dropped.
    if (isDenial && !fault) return accessRejection(asError(error));
    this.emptyLog();
    return retryable(fault ?? error, () => this.run(work));
  }

  /**
   * SQLite does this only after a commit that succeeds, so on a full disk it never would. And the
   * log of a file that has been replaced would corrupt the new one.
   */
  private emptyLog(): void {
    try {
      const database = this.open();
      withoutWaiting(database, () => database.exec('PRAGMA wal_checkpoint(TRUNCATE)'));
    } catch {
      // The call's own failure is reported, and its retry comes here again.
    }
  }
}

/** Runs `work` in the transaction that is open, and ends that. */
function commit<T>(database: SqliteDatabase, work: Work<T>, on: SqliteStatements): T {
  try {
    const result = work(on);
    database.exec('COMMIT');
    return result;
  } catch (error) {
    try {
      database.exec('ROLLBACK');
    } catch {
      // After some errors, such as a full disk, SQLite has rolled back by itself.
    }
    throw error;
  }
}
