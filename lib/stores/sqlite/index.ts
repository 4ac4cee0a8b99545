import { setImmediate as nextTurn } from 'node:timers/promises';
import { assertOption, checkFields } from '../../support/options';
import type { Outcomes } from '../batch-queue';
import { changesCounters, operationQueue, type OperationResult } from '../operation';
import { drain, sqlMethods } from '../sql/methods';
import { Rows } from '../sql/rows';
import { Sweeper } from '../sql/sweeper';
import { DEFAULT_TABLE, type TableCall, type Table } from '../sql/table';
import type { Store } from '../store';
import { SqliteConnection } from './connection';
import type { SqliteDatabase } from './driver';
import type { SqliteStatements } from './statements';

export type { SqliteDatabase } from './driver';

export interface SqliteStoreOptions {
  /** The table, which the store makes when first used. Default: `'quotagate_counters'`. */
  table?: string;
}

/**
 * Counts in an SQLite file, which the processes of one machine can share.
 *
 * @param pathOrDatabase A path, which is opened with `node:sqlite`, or an open database with the
 * interface of `node:sqlite` or `better-sqlite3`. It throws for `undefined`, so an environment
 * variable can be passed as it is.
 */
export function sqliteStore(
  pathOrDatabase: string | SqliteDatabase | undefined,
  options: SqliteStoreOptions = {},
): Store {
  const name = tableNameOf(options);
  const connection = new SqliteConnection(sourceOf(pathOrDatabase), name);
  // The drivers are synchronous, so work that comes in steps lets requests in between them.
  const sweeper = new Sweeper(async (most) => {
    await nextTurn();
    return connection.isClosed ? 0 : connection.run((it) => it.deleteExpired(most));
  });
  const queue = operationQueue<TableCall>(async (calls) => {
    // The queue sends a lone call at once. Unless that takes a turn, no other could ever join one.
    if (calls.length === 1) await nextTurn();
    if (changesCounters(calls)) sweeper.sweepIfDue();
    return connection.run((it) => runBatch(calls, it));
  }, Infinity);

  const table: Table = {
    name: `"${name}"`,
    get isLive() {
      return `+expires_at > ${Date.now()}`;
    },
    quote: (text) => `'${text.replaceAll("'", "''")}'`,
    select: (query) => nextTurn().then(() => connection.run((it) => it.select(query))),
    add: (call) => queue.add(call),
  };
  return {
    ...sqlMethods(table),
    async close() {
      if (!queue.isIdle) await drain(table);
      connection.close();
    },
  };
}

function runBatch(
  calls: readonly TableCall[],
  statements: SqliteStatements,
): Outcomes<OperationResult> {
  const nowMs = Date.now();
  const rows = new Rows(calls);
  rows.load(statements.read(rows.all, nowMs));
  for (const prefix of rows.setsToRead()) rows.loadSet(prefix, statements.readUnder(prefix, nowMs));
  const outcomes = rows.decide();
  if (rows.needsCommit) statements.write(rows.toWrite, nowMs);
  return outcomes;
}

function tableNameOf(options: SqliteStoreOptions): string {
  checkFields(options, ['table'], "sqliteStore's options");
  const { table = DEFAULT_TABLE } = options;
  const isName = typeof table === 'string' && /^[A-Za-z_]\w*$/.test(table);
  assertOption(isName, 'table', 'a name of letters, digits and underscores', table);
  return table;
}

function sourceOf(given: string | SqliteDatabase | undefined): string | SqliteDatabase {
  const isUsable =
    typeof given === 'string'
      ? given !== ''
      : typeof given?.prepare === 'function' && typeof given.exec === 'function';
  const expected = 'a path, or an open database of node:sqlite or better-sqlite3';
  assertOption(isUsable, "sqliteStore's first argument", expected, given);
  return given as string | SqliteDatabase;
}
