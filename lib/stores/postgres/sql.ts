import { escapeIdentifier, escapeLiteral } from 'pg';
import { assertOption } from '../../support/options';

/** Leaves room for the index's suffix within PostgreSQL's 63 bytes. */
const TABLE_NAME = /^([A-Za-z_]\w{0,62}\.)?[A-Za-z_]\w{0,51}$/;

/** Far past any window, and within what a timestamp can hold. */
const MAX_LIFE_MS = 1e15;

/** What to write to a row, and for how long at least to keep it from now. */
export interface RowWrite {
  readonly id: string;
  readonly count: number;
  readonly state?: string;
  readonly lifeMs: number;
}

/** Rounded up to a second, so that most writes leave it alone and need not touch its index. */
const EXPIRES_AT = `date_trunc('second', now() + (life + 1000) * interval '1 ms')`;

/**
 * The statements on one table. Values go in as escaped literals, because only the simple protocol
 * sends several statements in one round trip, and it leaves nothing behind on a pooled session.
 */
export class Statements {
  private readonly table: string;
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

  schema(): string {
    return `CREATE TABLE IF NOT EXISTS ${this.table} (
  id text COLLATE "C" PRIMARY KEY,
  count bigint NOT NULL,
  state json,
  expires_at timestamptz NOT NULL
) WITH (fillfactor = 70);
CREATE INDEX IF NOT EXISTS ${this.index} ON ${this.table} (expires_at);
`;
  }

  findTable(): string {
    return `SELECT 1 WHERE to_regclass(${escapeLiteral(this.table)}) IS NOT NULL`;
  }

  /** `IF NOT EXISTS` alone fails when two sessions race. */
  createTable(): string {
    return `SELECT pg_advisory_xact_lock(hashtext('quotagate')); ${this.schema()}`;
  }

  /** Needs every column and permission that the store will use, and changes nothing. */
  checkAccess(): string {
    return `${this.overwrite([])}; ${this.deleteExpired(0)}`;
  }

  /** The server ends the session, and so frees its locks, if it hears nothing for `idleMs`. */
  begin(idleMs: number, lockWaitMs: number): string {
    return `BEGIN ISOLATION LEVEL READ COMMITTED;
      SET LOCAL idle_in_transaction_session_timeout = ${idleMs};
      SET LOCAL lock_timeout = ${lockWaitMs}`;
  }

  /** Locks the rows in the order given, empties expired ones, and adds each `count`. */
  lockAndAdd(rows: readonly RowWrite[]): string {
    return `INSERT INTO ${this.table} AS t (id, count, expires_at)
      SELECT id, count, ${EXPIRES_AT} FROM unnest(${columnsOf(rows)}) AS r (id, count, life)
      ON CONFLICT (id) DO UPDATE SET
        count = excluded.count + CASE WHEN t.expires_at > now() THEN t.count ELSE 0 END,
        state = CASE WHEN t.expires_at > now() THEN t.state END,
        expires_at = greatest(t.expires_at, excluded.expires_at)
      RETURNING id, count, state`;
  }

  /** An empty row expires at once. An upsert, because it always goes by the key and needs no join. */
  overwrite(rows: readonly RowWrite[]): string {
    const states = textArray(rows.map(({ state }) => state));
    return `INSERT INTO ${this.table} AS t (id, count, state, expires_at)
      SELECT id, count, state, ${EXPIRES_AT}
      FROM unnest(${columnsOf(rows)}, ${states}::json[]) AS r (id, count, life, state)
      ON CONFLICT (id) DO UPDATE SET count = excluded.count, state = excluded.state,
        expires_at = CASE WHEN excluded.count = 0 AND excluded.state IS NULL THEN now()
          ELSE greatest(t.expires_at, excluded.expires_at) END`;
  }

  select(ids: readonly string[]): string {
    return `SELECT id, count, state FROM ${this.table}
      WHERE id = ANY (${textArray(ids)}::text[]) AND expires_at > now()`;
  }

  /** It waits for no lock, so it can be part of no deadlock. */
  deleteExpired(most: number): string {
    return `DELETE FROM ${this.table} WHERE id = ANY (ARRAY(
      SELECT id FROM ${this.table} WHERE expires_at <= now()
      ORDER BY expires_at LIMIT ${most} FOR UPDATE SKIP LOCKED))`;
  }

  time(): string {
    return 'SELECT floor(extract(epoch FROM clock_timestamp()) * 1000)';
  }
}

function columnsOf(rows: readonly RowWrite[]): string {
  const ids = textArray(rows.map(({ id }) => id));
  const counts = rows.map(({ count }) => Number(count));
  const lives = rows.map(({ lifeMs }) => Math.min(Math.max(0, lifeMs), MAX_LIFE_MS));
  return `${ids}::text[], '{${counts.join()}}'::bigint[], '{${lives.join()}}'::float8[]`;
}

function textArray(texts: readonly (string | undefined)[]): string {
  const quoted = texts.map((text) =>
    text === undefined ? 'NULL' : `"${text.replace(/["\\]/g, '\\$&')}"`,
  );
  return escapeLiteral(`{${quoted.join()}}`);
}
