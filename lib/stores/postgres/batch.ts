// The statements of one batch, on a connection that has been found for it.
import { RECEIPT_LIFE_MS, type Receipt } from '../receipts';
import { decideWithReceipts, receiptsToRead, type Results } from '../sql/batch';
import type { FoundRow, Row } from '../sql/row';
import { Rows } from '../sql/rows';
import type { TableCall } from '../sql/table';
import type { Query } from './database';
import type { PostgresStatements } from './sql';

/** Answers a batch of reads, with no lock. */
export async function readBatch(
  calls: readonly TableCall[],
  sql: PostgresStatements,
  query: Query,
): Promise<Results> {
  const rows = new Rows(calls);
  const read = async (text: string): Promise<FoundRow[]> =>
    (await query<FoundRow>(sql.outsideBatch(text))).rows;
  rows.load(await read(sql.select(idsOf(rows.all))));
  for (const prefix of rows.setsToRead()) rows.loadSet(prefix, await read(sql.selectUnder(prefix)));
  return rows.decide();
}

/** One transaction: lock the rows, decide here, and write what differs. */
export class WriteBatch {
  private readonly rows: Rows;
  /** The number that each receipt had before this batch, by name. */
  private readonly receipts: Map<string, number>;

  constructor(
    private readonly calls: readonly TableCall[],
    private readonly sql: PostgresStatements,
    private readonly query: Query,
  ) {
    this.rows = new Rows(calls);
    this.receipts = receiptsToRead(calls);
  }

  /**
   * Locks the rows and reads them, in one round trip. It also adds the costs, in the hope that all
   * will fit, and 1 to the receipt. Gives the number that the receipt had.
   */
  async lock(begin: string, receiptName: string): Promise<number> {
    const { rows, receipts, sql } = this;
    receipts.set(receiptName, 0);
    // One order for all processes rules out deadlocks.
    const toLock = [...rows.toLock].sort((a, b) => (a.id < b.id ? -1 : 1));
    const receipt = { id: receiptName, costs: 1, lifeMs: RECEIPT_LIFE_MS };
    const statements = [begin, sql.lockAndAdd([receipt, ...toLock])];
    const toRead = idsOf(rows.all.filter((row) => !rows.toLock.has(row)));
    toRead.push(...[...receipts.keys()].filter((name) => name !== receiptName));
    // A statement of its own sees what was committed while the first one waited for a lock.
    if (toRead.length > 0) statements.push(sql.select(toRead));

    const found = (await this.query<FoundRow>(statements.join('; '))).rows;
    rows.load(found, true);
    for (const [id, count] of found) {
      if (receipts.has(id)) receipts.set(id, Number(count) - (id === receiptName ? 1 : 0));
    }
    for (const prefix of rows.setsToRead()) {
      rows.loadSet(prefix, (await this.query<FoundRow>(sql.selectUnder(prefix))).rows);
    }
    return receipts.get(receiptName) as number;
  }

  decide(receipt: Receipt): Results {
    return decideWithReceipts(this.rows, this.calls, receipt, this.receipts);
  }

  get needsCommit(): boolean {
    return this.rows.needsCommit;
  }

  /** Corrects the rows that `lock` did not already leave as they should be, and commits. */
  async commit(): Promise<void> {
    const { rows, sql } = this;
    const isWrong = (row: Row): boolean =>
      row.isEmpty ||
      row.needsLongerLife ||
      row.count - row.costs !== row.countBefore ||
      row.state !== row.stateBefore;
    const corrections = [
      ...[...rows.toLock].filter(isWrong),
      ...rows.toWrite.filter((row) => !rows.toLock.has(row)),
    ];
    const emptied = corrections.filter(({ isEmpty }) => isEmpty);
    const filled = corrections.filter(({ isEmpty }) => !isEmpty);
    const statements = [];
    if (emptied.length > 0) statements.push(sql.delete(idsOf(emptied)));
    if (filled.length > 0) statements.push(sql.overwrite(filled));
    await this.query([...statements, 'COMMIT'].join('; '));
  }
}

function idsOf(rows: readonly Row[]): string[] {
  return rows.map(({ id }) => id);
}
