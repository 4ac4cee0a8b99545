import type { RowChange, StoredRow } from './backend';

const MAX_ROWS = 20_000;
/** An outdated row costs two more round trips, and this makes that rare where processes share keys. */
const MIN_QUIET_COMMITS = 20;

/**
 * Rows as this process last wrote them. While no other process changes them, a batch need not read
 * them first: if one is out of date after all, the commit fails.
 */
export class WrittenRows {
  private readonly rows = new Map<string, StoredRow>();
  /** How many commits in a row have found every row as it was remembered. */
  private quietCommits = 0;

  /** Nothing, if the rows must be read. A row that this process has not written is taken not to exist. */
  recall(ids: readonly string[]): StoredRow[] | undefined {
    if (this.quietCommits < MIN_QUIET_COMMITS) return undefined;
    return ids.map((id) => this.rows.get(id)).filter((row) => row !== undefined);
  }

  /** Call it with the changes of a commit that went through. */
  remember(changes: readonly RowChange[]): void {
    this.quietCommits++;
    if (this.rows.size > MAX_ROWS) this.rows.clear();
    for (const { row, ifVersion } of changes) {
      if (this.rows.get(row.id)?.version !== ifVersion) this.distrust();
      this.rows.set(row.id, row);
    }
  }

  distrust(): void {
    this.quietCommits = 0;
  }
}
