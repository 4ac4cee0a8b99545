import { escapeLiteral } from 'pg';
import { checkFields } from '../../support/options';
import { changesCounters, operationQueue } from '../operation';
import { drain, sqlMethods } from '../sql/methods';
import { Sweeper } from '../sql/sweeper';
import { DEFAULT_TABLE, type TableCall, type Table } from '../sql/table';
import type { Store } from '../store';
import { configOf } from './config';
import { Database } from './database';
import { LockedRows } from './locked-rows';
import { IS_LIVE, PostgresStatements } from './sql';
import { Transactions } from './transactions';

export interface PostgresStoreOptions {
  /** The table, with or without its schema. Case counts. Default: `'quotagate_counters'`. */
  table?: string;
}

/**
 * Counts in PostgreSQL, through a few connections of its own. It makes its table when first used.
 *
 * @param connection A connection string, or the settings of a `pg.Pool`. It throws for `undefined`,
 * so an environment variable can be passed as it is.
 */
export function postgresStore(
  connection: string | object | undefined,
  options: PostgresStoreOptions = {},
): Store {
  const sql = statementsFor(options, "postgresStore's options");
  const database = new Database(configOf(connection), sql);
  const lockedRows = new LockedRows(sql);
  const transactions = new Transactions(database, sql, lockedRows);
  const sweeper = new Sweeper(async (most) => {
    if (!database.isOpen) return 0;
    return (await database.session((query) => query(sql.deleteExpired(most)))).changed;
  });
  // One transaction at a time keeps calls in order, and lets each take all that came meanwhile.
  const queue = operationQueue<TableCall>(async (calls) => {
    const outcomes = await transactions.send(calls);
    if (changesCounters(calls)) sweeper.sweepIfDue();
    return outcomes;
  }, Infinity);

  const table: Table = {
    name: sql.table,
    isLive: IS_LIVE,
    quote: escapeLiteral,
    select: async (text) =>
      (await transactions.read((query) => query(sql.outsideBatch(text)))).rows,
    add: (call) =>
      queue.add(call).catch((error) => lockedRows.waitAndRepeat(error, () => queue.add(call))),
  };
  return {
    ...sqlMethods(table),
    get replyCount() {
      return transactions.replyCount;
    },
    time: async () => Number((await table.select(sql.time()))[0][0]),
    async close() {
      if (!queue.isIdle) await drain(table);
      await lockedRows.drain();
      await database.close();
    },
  };
}

/** The SQL that makes the store's table, for an app that runs its own migrations. */
export function postgresSchema(options: PostgresStoreOptions = {}): string {
  return statementsFor(options, "postgresSchema's options").schema();
}

function statementsFor(options: PostgresStoreOptions, where: string): PostgresStatements {
  checkFields(options, ['table'], where);
  return new PostgresStatements(options.table ?? DEFAULT_TABLE);
}
