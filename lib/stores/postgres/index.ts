import type { PoolConfig } from 'pg';
import { optionError } from '../../support/errors';
import { checkFields, isRecord } from '../../support/options';
import { changesCounters, methodsOf, operationQueue } from '../operation';
import type { Store } from '../store';
import { Database } from './database';
import { Transactions } from './transactions';
import { Statements } from './sql';
import { Sweeper } from './sweeper';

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
  const transactions = new Transactions(database, sql);
  const sweeper = new Sweeper(database, sql);
  // One transaction at a time keeps calls in order, and lets each take all that came meanwhile.
  const queue = operationQueue(async (operations) => {
    const outcomes = await transactions.send(operations);
    if (changesCounters(operations)) sweeper.sweepIfDue();
    return outcomes;
  }, Infinity);

  return {
    ...methodsOf(queue),
    algorithms: ['sliding', 'token-bucket', 'concurrent'],
    timeoutMs: 2000,
    get replyCount() {
      return database.replyCount;
    },
    time: async () => Number((await transactions.read(sql.time()))[0][0]),
    async close() {
      // An empty read is answered after all that came before it, whose callers hear of any failure.
      await queue.add({ kind: 'read', counters: [], nowMs: 0 }).catch(() => {});
      await database.close();
    },
  };
}

/** The SQL that makes the store's table, for an app that runs its own migrations. */
export function postgresSchema(options: PostgresStoreOptions = {}): string {
  return statementsFor(options, "postgresSchema's options").schema();
}

function statementsFor(options: PostgresStoreOptions, where: string): Statements {
  checkFields(options, ['table'], where);
  return new Statements(options.table ?? 'quotagate_counters');
}

/** Its errors never show the value, which may hold a password. */
function configOf(connection: unknown): PoolConfig {
  if (typeof connection === 'string' && connection !== '') return { connectionString: connection };
  if (!isRecord(connection)) {
    const given = connection === '' ? 'an empty string' : typeof connection;
    throw optionError(`postgresStore needs a connection string or pg's settings, not ${given}`);
  }
  if ('query' in connection) {
    throw optionError(
      "postgresStore keeps connections of its own; pass the pool's settings, not the pool or client",
    );
  }
  // A pool's `options` hide the password from a spread.
  return { ...connection, password: connection.password as PoolConfig['password'] };
}
