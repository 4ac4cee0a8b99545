import { Socket } from 'node:net';
import type { Duplex } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import { Pool, type PoolClient, type PoolConfig, type QueryArrayResult } from 'pg';
import { asError } from '../../support/async';
import { isLockTimeout, isLoginFailure, isMissingTable, LoginError } from './errors';
import type { PostgresStatements } from './sql';

/** After this long without an answer, a connection is given up for dead. */
const DEAD_AFTER_MS = 5000;
const MAX_CLOSE_MS = 1000;

const DEFAULTS: PoolConfig = {
  // One for the batches, one for deleting expired rows, one for the clock, lists and overrides.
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

/** Runs statements. Gives the rows of them all, and how many rows the last one changed. */
export type Query = <Row = string[]>(text: string) => Promise<{ rows: Row[]; changed: number }>;

/** The store's own connections, opened when needed, to a database that has the table. */
export class Database {
  private pool: Pool | undefined;
  private setUp: Promise<void> | undefined;
  /** The connections that were opened since one last failed. Older ones may be just as dead. */
  private trusted = new WeakSet<PoolClient>();
  private readonly sockets = new Set<Duplex>();
  /** That of the connection which is being opened. */
  private openingSocket: (Duplex & { bytesRead?: number }) | undefined;
  private readonly config: PoolConfig;

  constructor(
    config: PoolConfig,
    private readonly sql: PostgresStatements,
  ) {
    const stream = (...args: []): Duplex => this.track(config.stream?.(...args) ?? new Socket());
    this.config = { ...DEFAULTS, ...config, stream };
  }

  get isOpen(): boolean {
    return this.pool !== undefined;
  }

  /** Lends `work` a connection. If it fails, the connection is ended, and any transaction with it. */
  async session<T>(work: (query: Query) => Promise<T>): Promise<T> {
    const client = await this.connect();
    const query = queryOn(client);
    try {
      await (this.setUp ??= this.setUpTable(query));
      const result = await work(query);
      client.release();
      return result;
    } catch (error) {
      if (isMissingTable(error)) this.setUp = undefined;
      if (!isLockTimeout(error)) this.trusted = new WeakSet();
      client.release(true);
      throw error;
    }
  }

  /** A silent connection never confirms its end, so it is cut. */
  async close(): Promise<void> {
    const { pool } = this;
    const sockets = [...this.sockets];
    this.pool = undefined;
    await Promise.race([pool?.end(), sleep(MAX_CLOSE_MS, undefined, { ref: false })]);
    for (const socket of sockets) socket.destroy();
  }

  private async connect(): Promise<PoolClient> {
    for (;;) {
      let client;
      try {
        client = await (this.pool ??= this.openPool()).connect();
      } catch (cause) {
        // pg's own errors have no code. A timeout or a hang-up has closed the socket; the rest have not.
        const socket = this.openingSocket;
        const isServerThere = Boolean(socket?.bytesRead) && !socket?.destroyed;
        if (!isLoginFailure(cause, isServerThere)) throw cause;
        throw new LoginError(asError(cause).message, { cause });
      }
      if (this.trusted.has(client)) return client;
      client.release(true);
    }
  }

  private openPool(): Pool {
    // A connection's failure reaches whoever uses it next. Unheard, the event would end the process.
    const ignore = (): void => {};
    return new Pool(this.config).on('error', ignore).on('connect', (client) => {
      this.trusted.add(client.on('error', ignore));
      this.openingSocket = undefined;
    });
  }

  private track(socket: Duplex): Duplex {
    this.sockets.add((this.openingSocket = socket));
    return socket.once('close', () => this.sockets.delete(socket));
  }

  /** Looks first, so that an app whose migration made the table needs no right to create one. */
  private async setUpTable(query: Query): Promise<void> {
    const { sql } = this;
    try {
      if ((await query(sql.findTable())).rows.length === 0) await query(sql.createTable());
      await query(sql.checkAccess());
    } catch (error) {
      this.setUp = undefined;
      throw error;
    }
  }
}

function queryOn(client: PoolClient): Query {
  return async <Row>(text: string) => {
    const reply = await client.query({ text, rowMode: 'array', types: AS_TEXT });
    const results: QueryArrayResult[] = [reply].flat();
    const rows = ([] as unknown[]).concat(...results.map((result) => result.rows)) as Row[];
    return { rows, changed: results.at(-1)?.rowCount ?? 0 };
  };
}
