import type { Database } from './database';
import type { Statements } from './sql';

const ROWS_AT_ONCE = 1000;
const GAP_MS = 5000;

/** Deletes expired rows while the store is in use. It has no timer, so an idle app sends nothing. */
export class Sweeper {
  private dueMs = 0;

  constructor(
    private readonly database: Database,
    private readonly sql: Statements,
  ) {}

  sweepIfDue(): void {
    if (performance.now() < this.dueMs) return;
    this.dueMs = Infinity;
    void this.sweep()
      .catch(() => {}) // Charges meet the same trouble and report it. The rows wait for the next sweep.
      .then(() => (this.dueMs = performance.now() + GAP_MS));
  }

  private async sweep(): Promise<void> {
    const text = this.sql.deleteExpired(ROWS_AT_ONCE);
    while (this.database.isOpen) {
      const { rowCount } = await this.database.session((query) => query(text));
      if (rowCount !== ROWS_AT_ONCE) return;
    }
  }
}
