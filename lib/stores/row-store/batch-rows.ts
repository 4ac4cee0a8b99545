import { GRACE_MS } from '../../counters/counter';
import type { FoundRow, Row } from '../sql/row';
import { Rows } from '../sql/rows';
import type { TableCall } from '../sql/table';
import { liveRows, valueOf, type CheckedBackend, type RowChange, type StoredRow } from './backend';

/**
 * An empty row that guards others keeps its version for this long. Otherwise a process that had read
 * "no row" could commit over changes that it never saw.
 */
const EMPTY_GUARD_LIFE_MS = 2 * GRACE_MS;

/**
 * One try at a batch: the rows that it read, and the changes that it asks for. Where SQL locks a row
 * (`Rows.toLock`), this gives it a new version, so of two batches that share one, only one commits.
 */
export class BatchRows {
  readonly rows: Rows;
  readonly versions = new Map<string, string>();
  private readonly nowMs = Date.now();

  constructor(
    calls: readonly TableCall[],
    private readonly backend: CheckedBackend,
  ) {
    this.rows = new Rows(calls);
  }

  /** Reads the batch's rows, and `receipts`, whose numbers it fills in. */
  async load(receipts: Map<string, number>): Promise<void> {
    const { rows, backend } = this;
    // A `get` need not be a snapshot. The guards come first, so their versions cover all that follows.
    const guards = [...rows.toLock].map(({ id }) => id);
    const others = rows.all.filter((row) => !rows.toLock.has(row)).map(({ id }) => id);
    for (const ids of [[...receipts.keys(), ...guards], others]) {
      const found = this.decode(await backend.get(ids));
      rows.load(found);
      for (const [id, count] of found) if (receipts.has(id)) receipts.set(id, Number(count));
    }
    for (const prefix of rows.setsToRead()) {
      const pages = [];
      for await (const page of backend.pagesUnder(prefix)) pages.push(this.decode(page));
      rows.loadSet(prefix, pages.flat());
    }
  }

  /** In the order of their ids, which keeps a database that locks them from deadlocks. */
  changes(version: string): RowChange[] {
    const { toLock, toWrite } = this.rows;
    const lifeOf = (row: Row): number => {
      if (!row.isEmpty) return Math.max(row.lifeMs, row.leftMs);
      return toLock.has(row) ? EMPTY_GUARD_LIFE_MS : 0;
    };
    return [...new Set([...toLock, ...toWrite])]
      .sort((a, b) => (a.id < b.id ? -1 : 1))
      .map((row) => {
        const expiresMs = Math.ceil(this.nowMs + lifeOf(row));
        const ifVersion = this.versions.get(row.id);
        return { row: { id: row.id, version, value: valueOf(row), expiresMs }, ifVersion };
      });
  }

  private decode(rows: readonly StoredRow[]): FoundRow[] {
    for (const { id, version } of rows) this.versions.set(id, version);
    return liveRows(rows, this.nowMs);
  }
}
