import { Pool, type PoolClient, type PoolConfig, type QueryArrayResult } from 'pg';
import { asError } from '../../support/async';
import type { Statements } from './sql';

/** After this long without an answer, a connection is given up for dead. */
const DEAD_AFTER_MS = 5000;

const DEFAULTS: PoolConfig = {
  // One for the batches, one for deleting expired rows, one for the clock and for retries.
  max: 3,
  fallback_application_name: 'quotagate',
  allowExitOnIdle: true,
  keepAlive: true,
  idleTimeoutMillis: 60_000,
  connectionTimeoutMillis: DEAD_AFTER_MS,
  query_timeout: DEAD_AFTER_MS,
};

/** The app may have changed how `pg` parses numbers and JSON for the whole process. */
const AS_TEXT = { getTypeParser: () => String };

const UNDEFINED_TABLE = '42P01';
const LOCK_NOT_AVAILABLE = '55P03';

/** Runs statements, and gives the result of the last. */
export type Query = (text: string) => Promise<QueryArrayResult<string[]>>;

/** The store's own connections, opened when needed, to a database that has the table. */
export class Database {
  replyCount = 0;
  private pool: Pool | undefined;
  private setUp: Promise<void> | undefined;

  constructor(
    private readonly config: PoolConfig,
    private readonly sql: Statements,
  ) {}

  get isOpen(): boolean {
    return this.pool !== undefined;
  }

  /** Lends `work` a connection. If it fails, the connection is ended, and any transaction with it. */
  async session<T>(work: (query: Query) => Promise<T>): Promise<T> {
    const client = await (this.pool ??= this.openPool()).connect();
    const query: Query = (text) => this.query(client, text);
    try {
      await (this.setUp ??= this.setUpTable(query));
      const result = await work(query);
      client.release();
      return result;
    } catch (error) {
      if (codeOf(error) === UNDEFINED_TABLE) this.setUp = undefined;
      client.release(true);
      throw error;
    }
  }

  async close(): Promise<void> {
    const { pool } = this;
    this.pool = undefined;
    await pool?.end();
  }

  private async query(client: PoolClient, text: string): ReturnType<Query> {
    const results = await client.query<string[]>({ text, rowMode: 'array', types: AS_TEXT });
    this.replyCount++;
    return Array.isArray(results) ? results.at(-1) : results;
  }

  private openPool(): Pool {
    // A connection's failure reaches whoever uses it next. Unheard, the event would end the process.
    const ignore = (): void => {};
    return new Pool({ ...DEFAULTS, ...this.config })
      .on('error', ignore)
      .on('connect', (client) => client.on('error', ignore));
  }

  /** Looks first, so that an app whose migration made the table needs no right to create one. */
  private async setUpTable(query: Query): Promise<void> {
    try {
      if ((await query(this.sql.findTable())).rowCount === 0) await query(this.sql.createTable());
      await query(this.sql.checkAccess());
    } catch (error) {
      this.setUp = undefined;
      throw error;
    }
  }
}

function codeOf(error: unknown): string {
  return String((asError(error) as { code?: unknown }).code);
}

export function isLockTimeout(error: unknown): boolean {
  return codeOf(error) === LOCK_NOT_AVAILABLE;
}

/** A wrong password or role; no such database or schema; no permission; some other table. */
const DENIED_CODES = /^(28...|3D000|3F000|42501|42703|42804|42809|42P10)$/;
/** What PgBouncer and the client itself say of the same, and of TLS, with no code of its own. */
const DENIED_MESSAGES =
  /authentication failed|no such (database|user)|^SASL|SSL (required|connections)|certificate/;

/** Whether the server has turned the app away, for a reason that waiting will not mend. */
export function isDenial(error: unknown): boolean {
  return DENIED_CODES.test(codeOf(error)) || DENIED_MESSAGES.test(asError(error).message);
}
