// What node:sqlite and better-sqlite3 have in common, and where they differ.
import { asError } from '../../support/async';
import { optionError, show } from '../../support/errors';

/** An open database of `node:sqlite` or `better-sqlite3`, or of a package with either's interface. */
export interface SqliteDatabase {
  exec(sql: string): unknown;
  prepare(sql: string): SqliteStatement;
  close(): unknown;
  /** In better-sqlite3, false once the database is closed. In node:sqlite, a method. */
  readonly open?: unknown;
}

export interface SqliteStatement {
  run(...values: (string | number)[]): unknown;
  get(...values: (string | number)[]): unknown;
  all(...values: (string | number)[]): unknown[];
}

const RESULT_CODES = {
  ERROR: 1,
  PERM: 3,
  BUSY: 5,
  LOCKED: 6,
  READONLY: 8,
  CANTOPEN: 14,
  AUTH: 23,
  NOTADB: 26,
};

export function openFile(path: string): SqliteDatabase {
  // It came to Node with node:sqlite or before, and no bundler tries to resolve its argument.
  const sqlite = process.getBuiltinModule?.('node:sqlite') as
    { DatabaseSync: new (path: string) => SqliteDatabase } | undefined;
  if (sqlite === undefined) {
    throw optionError(
      `sqliteStore opens a path with node:sqlite, which Node ${process.versions.node} lacks. Use Node 22.13 or later, or pass an open database: new Database(path) from better-sqlite3, or new DatabaseSync(path) from @photostructure/sqlite`,
    );
  }
  try {
    return new sqlite.DatabaseSync(path);
  } catch (error) {
    throw optionError(`sqliteStore cannot open ${show(path)}: ${asError(error).message}`);
  }
}

/**
 * Starts a transaction, which has no lock yet. Gives false if the app is using the connection. Not
 * every driver can be asked about that, but each then fails one of these statements: the savepoint
 * during a statement that writes, and BEGIN during a transaction. better-sqlite3 throws a TypeError
 * for any statement while an iterator is open.
 */
export function begin(database: SqliteDatabase): boolean {
  try {
    database.exec('SAVEPOINT quotagate; RELEASE quotagate; BEGIN');
    return true;
  } catch (error) {
    if (hasCode(error, 'ERROR', 'BUSY') || (error as Error).name === 'TypeError') return false;
    throw error;
  }
}

/** Runs `use` with SQLite's own wait for a lock turned off. */
export function withoutWaiting<T>(database: SqliteDatabase, use: () => T): T {
  const timeoutMs = Number(pragmaOf(database, 'busy_timeout'));
  database.exec('PRAGMA busy_timeout = 0');
  try {
    return use();
  } finally {
    database.exec(`PRAGMA busy_timeout = ${timeoutMs}`);
  }
}

/** A row's values, whether the app has the database give objects or arrays. */
export function valuesOf(row: unknown): unknown[] {
  return Object.values(row as object);
}

export function pragmaOf(database: SqliteDatabase, name: string): unknown {
  return valuesOf(database.prepare(`PRAGMA ${name}`).get())[0];
}

/** node:sqlite gives SQLite's result code as a number, and better-sqlite3 as a name. */
export function hasCode(error: unknown, ...names: (keyof typeof RESULT_CODES)[]): boolean {
  const { errcode = 0, code } = error as { errcode?: number; code?: unknown };
  const name = String(code).split('_')[1];
  return names.some((it) => it === name || RESULT_CODES[it] === (errcode & 0xff));
}
