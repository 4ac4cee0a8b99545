import type { FoundRow, Row } from '../sql/row';
import { rangeEnd } from '../sql/table';
import { valuesOf, type SqliteDatabase, type SqliteStatement } from './driver';

/** What the two queries give for a row: its place among the ids asked for, or its id, comes first. */
type Selected = [name: number | string, count: number, state: string | null, expiresMs: number];

/**
 * The prepared statements on one table, which is made if it is missing. A batch's rows pass in and
 * out as one JSON text, because each call of a driver costs more than SQLite's work on a row.
 */
export class SqliteStatements {
  private readonly selectIds: SqliteStatement;
  private readonly selectRange: SqliteStatement;
  private readonly selectExpired: SqliteStatement;
  private readonly setCounts: SqliteStatement;
  private readonly setStates: SqliteStatement;
  private readonly setAll: SqliteStatement;
  private readonly deleteIds: SqliteStatement;

  constructor(
    private readonly database: SqliteDatabase,
    private readonly name: string,
  ) {
    const table = `"${name}"`;
    // With a rowid, counters that are made together share a page, so a commit writes fewer pages.
    database.exec(`CREATE TABLE IF NOT EXISTS ${table} (
  id TEXT NOT NULL PRIMARY KEY,
  count INTEGER NOT NULL,
  state TEXT,
  expires_at INTEGER NOT NULL
)`);
    const select = (first: string): string =>
      `SELECT json_group_array(json_array(${first}, count, state, expires_at))`;
    this.selectIds = database.prepare(
      `${select('ids.key')} FROM json_each(?) AS ids CROSS JOIN ${table} AS t ON t.id = ids.value`,
    );
    this.selectRange = database.prepare(`${select('id')} FROM ${table} WHERE id > ? AND id < ?`);
    this.selectExpired = database.prepare(
      `SELECT json_group_array(id) FROM (SELECT id FROM ${table} WHERE expires_at <= ? LIMIT ?)`,
    );
    // OR FAIL spares SQLite a journal for the statement. A failure rolls the transaction back anyway.
    const upsert = (values: string, ...columns: string[]): SqliteStatement =>
      database.prepare(`INSERT OR FAIL INTO ${table} (id, count, state, expires_at)
        SELECT ${values} FROM json_each(?) WHERE TRUE
        ON CONFLICT (id) DO UPDATE SET ${columns.map((it) => `${it} = excluded.${it}`).join()}`);
    const whole = 'value ->> 0, value ->> 1, value ->> 2, value ->> 3';
    this.setCounts = upsert('key, value, NULL, 0', 'count');
    this.setStates = upsert(whole, 'count', 'state');
    this.setAll = upsert(whole, 'count', 'state', 'expires_at');
    this.deleteIds = database.prepare(
      `DELETE FROM ${table} WHERE id IN (SELECT value FROM json_each(?))`,
    );
    // Last, so that another's table of this name has failed above, and is left alone.
    database.exec(`CREATE INDEX IF NOT EXISTS "${name}_expires_at" ON ${table} (expires_at)`);
  }

  read(rows: readonly Row[], nowMs: number): FoundRow[] {
    const selected = jsonOf<Selected[]>(this.selectIds.get(JSON.stringify(idsOf(rows))));
    return liveRows(selected, (index) => rows[index as number].id, nowMs);
  }

  readUnder(prefix: string, nowMs: number): FoundRow[] {
    return liveRows(jsonOf(this.selectRange.get(prefix, rangeEnd(prefix))), String, nowMs);
  }

  /**
   * Sets as few columns as it can. An expiry is rounded up to a second, so that most writes need not
   * touch it or its index. With no rows, it still takes the write lock.
   */
  write(rows: readonly Row[], nowMs: number): void {
    const [emptied, withState, extended]: Row[][] = [[], [], []];
    const counts: string[] = [];
    for (const row of rows) {
      if (row.isEmpty) emptied.push(row);
      else if (row.needsLongerLife) extended.push(row);
      else if (row.state !== row.stateBefore) withState.push(row);
      else counts.push(`${JSON.stringify(row.id)}:${row.count}`);
    }
    const columnsOf = ({ id, count, state, lifeMs }: Row): unknown[] => [
      id,
      count,
      state,
      Math.ceil((nowMs + lifeMs) / 1000) * 1000,
    ];
    this.lock();
    if (counts.length > 0) this.setCounts.run(`{${counts.join()}}`);
    if (withState.length > 0) this.setStates.run(JSON.stringify(withState.map(columnsOf)));
    if (extended.length > 0) this.setAll.run(JSON.stringify(extended.map(columnsOf)));
    if (emptied.length > 0) this.deleteIds.run(JSON.stringify(idsOf(emptied)));
  }

  deleteExpired(most: number): number {
    const ids = jsonOf<string[]>(this.selectExpired.get(Date.now(), most));
    if (ids.length === 0) return 0;
    this.lock();
    this.deleteIds.run(JSON.stringify(ids));
    return ids.length;
  }

  select(query: string): unknown[][] {
    return this.database.prepare(query).all().map(valuesOf);
  }

  /**
   * Takes the write lock, with a statement that is thrown away. In libsql, a prepared one that
   * finds the file locked stays in progress, and keeps the connection from committing.
   */
  private lock(): void {
    this.database.exec(`DELETE FROM "${this.name}" WHERE 0`);
  }
}

function idsOf(rows: readonly Row[]): string[] {
  return rows.map(({ id }) => id);
}

function jsonOf<T>(result: unknown): T {
  return JSON.parse(valuesOf(result)[0] as string) as T;
}

function liveRows(
  selected: readonly Selected[],
  idOf: (name: Selected[0]) => string,
  nowMs: number,
): FoundRow[] {
  return selected
    .filter(([, , , expiresMs]) => expiresMs > nowMs)
    .map(([name, count, state, expiresMs]) => [idOf(name), count, state, expiresMs - nowMs]);
}
