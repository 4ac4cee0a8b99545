import { createPool, type PoolOptions, type QueryError, type ResultSetHeader } from 'mysql2';
import type { RowBackend, StoredRow } from 'quotagate/row-store';

export const CREATE_TABLE = `CREATE TABLE IF NOT EXISTS quotagate_rows (
  id VARCHAR(3000) PRIMARY KEY, version VARCHAR(64) NOT NULL, value LONGTEXT NOT NULL,
  expiresMs BIGINT NOT NULL, INDEX (expiresMs)
) ENGINE InnoDB CHARACTER SET ascii COLLATE ascii_bin`;

const CONFLICTS = ['ER_DUP_ENTRY', 'ER_LOCK_DEADLOCK', 'ER_CHECKREAD'];

/** Rows in MariaDB or MySQL, through a pool of its own. */
export function mysqlBackend(options: PoolOptions): RowBackend & { close(): Promise<void> } {
  // The server ends a connection that is silent for 3 s, so a frozen process cannot keep its locks.
  const settings = "SET wait_timeout = 3, sql_mode = 'TRADITIONAL'";
  const pool = createPool(options)
    .on('connection', (connection) => connection.query(settings, () => {}))
    .promise();
  const select = async (where: string, ...values: unknown[]) =>
    (await pool.query(`SELECT * FROM quotagate_rows WHERE ${where}`, values))[0] as StoredRow[];

  async function sweep(): Promise<void> {
    const sql = 'DELETE FROM quotagate_rows WHERE expiresMs <= ? ORDER BY expiresMs LIMIT 1000';
    while ((await pool.query<ResultSetHeader>(sql, [Date.now()]))[0].affectedRows === 1000);
  }
  const timer = setInterval(() => sweep().catch(() => {}), 2000).unref(); // the gate reports outages

  return {
    get: (ids) => select('id IN (?)', ids),
    scan: (after, before, most) =>
      select('id > ? AND id < ? ORDER BY id LIMIT ?', after, before, most),
    async commit(changes) {
      const old = changes.flatMap(({ row, ifVersion }) => (ifVersion ? [[row.id, ifVersion]] : []));
      const ids = old.map(([id]) => id);
      const rows = changes.map(({ row }) => [row.id, row.version, row.value, row.expiresMs]);
      const connection = await pool.getConnection();
      try {
        await connection.beginTransaction();
        // The old rows must all be there to delete, and the new ones must then all be free to insert.
        const where = old.length > 0 ? 'id IN (?) AND (id, version) IN (?)' : 'FALSE';
        const sql = `DELETE FROM quotagate_rows WHERE ${where}`;
        const [deleted] = await connection.query<ResultSetHeader>(sql, [ids, old]);
        const isCurrent = deleted.affectedRows === old.length;
        if (isCurrent) await connection.query('INSERT INTO quotagate_rows VALUES ?', [rows]);
        await (isCurrent ? connection.commit() : connection.rollback());
        return isCurrent;
      } catch (error) {
        await connection.rollback().catch(() => connection.destroy());
        if (CONFLICTS.includes((error as QueryError).code)) return false;
        throw error;
      } finally {
        connection.release();
      }
    },
    close: () => (clearInterval(timer), pool.end()),
  };
}
