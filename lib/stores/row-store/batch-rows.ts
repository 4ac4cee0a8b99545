import { GRACE_MS } from '../../counters/counter';
import type { FoundRow, Row } from '../sql/row';
import { Rows } from '../sql/rows';
import type { TableCall } from '../sql/table';
import { liveRows, valueOf, type CheckedBackend, type RowChange, type StoredRow } from './backend';
import type { WrittenRows } from './written-rows';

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
  /** Some rows were not read, so what is decided holds only if it is committed. */
  isRecalled = false;
  private readonly nowMs = Date.now();

  constructor(
    calls: readonly TableCall[],
    private readonly backend: CheckedBackend,
  ) {
    this.rows = new Rows(calls);
  }

  /**
   * Reads the batch's rows, and `receipts`, whose numbers it fills in.
   *
   * @param written May stand in for the read of the receipts and guards.
   */
  async load(receipts: Map<string, number>, written?: WrittenRows): Promise<void> {
    const { rows, backend } = this;
    // A `get` need not be a snapshot. The guards come first, so their versions cover all that follows.
    const guards = [...rows.toLock].map(({ id }) => id);
    const others = rows.all.filter((row) => !rows.toLock.has(row)).map(({ id }) => id);
    const first = [...receipts.keys(), ...guards];
    const recalled = written?.recall(first);
    this.isRecalled = recalled !== undefined;
    const found = this.decode(recalled ?? (await backend.get(first)));
    for (const [id, count] of found) if (receipts.has(id)) receipts.set(id, Number(count));
    rows.load(found);
    rows.load(this.decode(await backend.get(others)));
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
