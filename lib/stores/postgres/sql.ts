import { escapeIdentifier, escapeLiteral } from 'pg';
import { assertOption } from '../../support/options';
import type { Row } from '../sql/row';
import { rangeEnd } from '../sql/table';

/** Leaves room for the index's suffix within PostgreSQL's 63 bytes. */
const TABLE_NAME = /^([A-Za-z_]\w{0,62}\.)?[A-Za-z_]\w{0,51}$/;

/** Rounded up to a second, so that most writes leave it alone and need not touch its index. */
const EXPIRES_AT = `date_trunc('second', now() + (life + 1000) * interval '1 ms')`;
/** The columns of a `FoundRow`. */
const FOUND = `id, count, state, 1000 * (date_part('epoch', expires_at) - date_part('epoch', now()))`;

/** `IS TRUE` keeps the planner from going by the index of expiries. */
export const IS_LIVE = '(expires_at > now()) IS TRUE';

/** These go before every query outside a batch's transaction. */
const SETTINGS = [
  // A backend would go on waiting for a locked table after its client had given up.
  'lock_timeout = 1000',
  // Where statistics are missing, a list would otherwise sort all remaining ids for each page.
  'enable_seqscan = off',
  'enable_bitmapscan = off',
  // Compiling a query would take longer than running it.
  'jit = off',
]
  .map((setting) => `SET LOCAL ${setting}`)
  .join('; ');

/** A row to lock: `costs` is added to its count, and it is kept for at least `lifeMs`. */
export type RowLock = Pick<Row, 'id' | 'costs' | 'lifeMs'>;

/**
 * The statements on one table. Values go in as escaped literals, because only the simple protocol
 * sends several statements in one round trip, and it leaves nothing behind on a pooled session.
 */
export class PostgresStatements {
  readonly table: string;
  private readonly index: string;

  constructor(name: string) {
    assertOption(
      typeof name === 'string' && TABLE_NAME.test(name),
      'table',
      "a name such as 'counters' or 'billing.counters', of up to 52 letters, digits and underscores",
      name,
    );
    const parts = name.split('.');
    this.table = parts.map(escapeIdentifier).join('.');
    this.index = escapeIdentifier(`${parts.at(-1)}_expires_at`);
  }

  /** Run again, it changes nothing, so grants that were made since then stay. */
  schema(): string {
    const { table } = this;
    return `DO $$
DECLARE other text;
BEGIN
  IF to_regclass('${table}') IS NOT NULL THEN RETURN; END IF;
  CREATE TABLE ${table} (
    id text COLLATE "C" PRIMARY KEY,
    count bigint NOT NULL,
    state json,
    expires_at timestamptz NOT NULL
  ) WITH (fillfactor = 70);
  CREATE INDEX ${this.index} ON ${table} (expires_at);
  -- Take back what default privileges have given to other roles.
  FOR other IN
    SELECT DISTINCT CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END
    FROM pg_class, aclexplode(relacl)
    WHERE oid = '${table}'::regclass AND grantee <> relowner
  LOOP
    EXECUTE 'REVOKE ALL ON ${table} FROM ' || other;
  END LOOP;
END $$;
`;
  }

  findTable(): string {
    return `SELECT 1 WHERE to_regclass('${this.table}') IS NOT NULL`;
  }

  /** The lock makes sessions that race take turns. */
  createTable(): string {
    return `${SETTINGS}; SELECT pg_advisory_xact_lock(hashtext('quotagate')); ${this.schema()}`;
  }

  /** Needs every column and permission that the store will use, and changes nothing. */
  checkAccess(): string {
    return `${this.deleteExpired(0)}; ${this.overwrite([])}`;
  }

  outsideBatch(query: string): string {
    return `${SETTINGS}; ${query}`;
  }

  /** The server ends the session, and so frees its locks, if it hears nothing for `idleMs`. */
  begin(idleMs: number, lockWaitMs: number): string {
    return `BEGIN ISOLATION LEVEL READ COMMITTED;
      SET LOCAL idle_in_transaction_session_timeout = ${idleMs};
      SET LOCAL lock_timeout = ${lockWaitMs}`;
  }

  /** Locks the rows in the order given, empties expired ones, and adds each one's `costs`. */
  lockAndAdd(rows: readonly RowLock[]): string {
    const columns = columnsOf(rows, ({ costs }) => costs);
    return `INSERT INTO ${this.table} AS t (id, count, expires_at)
      SELECT id, count, ${EXPIRES_AT} FROM unnest(${columns}) AS r (id, count, life)
      ON CONFLICT (id) DO UPDATE SET
        count = excluded.count + CASE WHEN t.expires_at > now() THEN t.count ELSE 0 END,
        state = CASE WHEN t.expires_at > now() THEN t.state END,
        expires_at = greatest(t.expires_at, excluded.expires_at)
      RETURNING ${FOUND}`;
  }

  /** An upsert, because it always goes by the key and needs no join. */
  overwrite(rows: readonly Row[]): string {
    const columns = columnsOf(rows, ({ count }) => count);
    const states = textArray(rows.map(({ state }) => state));
    return `INSERT INTO ${this.table} AS t (id, count, state, expires_at)
      SELECT id, count, state, ${EXPIRES_AT}
      FROM unnest(${columns}, ${states}::json[]) AS r (id, count, life, state)
      ON CONFLICT (id) DO UPDATE SET count = excluded.count, state = excluded.state,
        expires_at = greatest(t.expires_at, excluded.expires_at)`;
  }

  delete(ids: readonly string[]): string {
    return `DELETE FROM ${this.table} WHERE ${isAmong(ids)}`;
  }

  select(ids: readonly string[]): string {
    return `SELECT ${FOUND} FROM ${this.table} WHERE ${isAmong(ids)} AND ${IS_LIVE}`;
  }

  selectUnder(prefix: string): string {
    return `SELECT ${FOUND} FROM ${this.table} WHERE id > ${escapeLiteral(prefix)}
      AND id < ${escapeLiteral(rangeEnd(prefix))} AND ${IS_LIVE}`;
  }

  /** Gives each of the rows that exists, and the transaction that has it locked, if any. */
  findLocks(ids: readonly string[]): string {
    return `SELECT id, CASE WHEN id NOT IN
      (SELECT id FROM ${this.table} WHERE ${isAmong(ids)} FOR UPDATE SKIP LOCKED) THEN xmax END
      FROM ${this.table} WHERE ${isAmong(ids)}`;
  }

  /** It waits for no lock on a row, so it can be part of no deadlock; nor for a disk or a standby. */
  deleteExpired(most: number): string {
    return `${SETTINGS}; SET LOCAL synchronous_commit = off;
      DELETE FROM ${this.table} WHERE id = ANY (ARRAY(
        SELECT id FROM ${this.table} WHERE expires_at <= now()
        ORDER BY expires_at LIMIT ${most} FOR UPDATE SKIP LOCKED))`;
  }

  time(): string {
    return 'SELECT floor(extract(epoch FROM clock_timestamp()) * 1000)';
  }
}

function isAmong(ids: readonly string[]): string {
  return `id = ANY (${textArray(ids)}::text[])`;
}

function columnsOf<R extends RowLock>(rows: readonly R[], countOf: (row: R) => number): string {
  const ids = textArray(rows.map(({ id }) => id));
  const counts = rows.map((row) => Number(countOf(row)));
  const lives = rows.map(({ lifeMs }) => lifeMs);
  return `${ids}::text[], '{${counts.join()}}'::bigint[], '{${lives.join()}}'::float8[]`;
}

function textArray(texts: readonly (string | undefined)[]): string {
  const quoted = texts.map((text) =>
    text === undefined ? 'NULL' : `"${text.replace(/["\\]/g, '\\$&')}"`,
  );
  return escapeLiteral(`{${quoted.join()}}`);
}
