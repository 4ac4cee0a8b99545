import { show } from '../../support/errors';
import { accessRejection } from '../rejection';
import type { FoundRow, Row } from '../sql/row';
import { rangeEnd } from '../sql/table';

/** `id`, `version` and `value` are ASCII. */
export interface StoredRow {
  readonly id: string;
  readonly version: string;
  readonly value: string;
  /** The epoch ms from which the database may drop the row. */
  readonly expiresMs: number;
}

export interface RowChange {
  readonly row: StoredRow;
  /** The version that the row must have now. `undefined`: there must be no such row. */
  readonly ifVersion: string | undefined;
}

/** A database of rows. Its reads must see every commit that has ended. */
export interface RowBackend {
  /** The rows that exist, in any order. */
  get(ids: string[]): PromiseLike<readonly StoredRow[]>;
  /** The first `most` rows with `after < id < before`, in byte order. */
  scan(after: string, before: string, most: number): PromiseLike<readonly StoredRow[]>;
  /** Makes all the changes and gives true; or, if a version differs, makes none and gives false. */
  commit(changes: RowChange[]): PromiseLike<boolean>;
}

const PAGE_ROWS = 2000;
/** After this long a call counts as failed, so that a dead connection cannot stop all later calls. */
const MAX_CALL_MS = 5000;

/** Makes the app's backend fail on time, and reject an answer that would lead to a wrong count. */
export class CheckedBackend {
  constructor(private readonly backend: RowBackend) {}

  async get(ids: string[]): Promise<readonly StoredRow[]> {
    return ids.length === 0 ? [] : checkRows('get', await inTime(this.backend.get(ids)));
  }

  async *pagesUnder(prefix: string): AsyncIterable<readonly StoredRow[]> {
    const before = rangeEnd(prefix);
    for (let after = prefix, isFull = true; isFull;) {
      const page = checkRows('scan', await inTime(this.backend.scan(after, before, PAGE_ROWS)));
      for (const { id } of page) {
        check(after < id && id < before, 'scan must give the ids of its range in byte order', id);
        after = id;
      }
      isFull = page.length >= PAGE_ROWS;
      yield page;
    }
  }

  async commit(changes: RowChange[]): Promise<boolean> {
    const isCommitted = await inTime(this.backend.commit(changes));
    check(typeof isCommitted === 'boolean', 'commit must give true or false', isCommitted);
    return isCommitted;
  }
}

/** A row's `value` is its count, and then a space and its state if it has one. */
export function valueOf({ count, state }: Pick<Row, 'count' | 'state'>): string {
  return state === undefined ? `${count}` : `${count} ${state}`;
}

/** Decodes the rows that hold something and have not expired. */
export function liveRows(rows: readonly StoredRow[], nowMs: number): FoundRow[] {
  return rows
    .filter(({ value, expiresMs }) => value !== '0' && expiresMs > nowMs)
    .map(({ id, value, expiresMs }) => {
      const stateAt = value.indexOf(' ') + 1;
      return [id, parseInt(value), stateAt > 0 ? value.slice(stateAt) : null, expiresMs - nowMs];
    });
}

function checkRows(method: string, rows: readonly StoredRow[]): readonly StoredRow[] {
  const rule = `${method} must give a list of { id, version, value, expiresMs }: three strings and a number`;
  check(Array.isArray(rows), rule, rows);
  for (const row of rows) {
    const hasTexts = [row?.id, row?.version, row?.value].every((it) => typeof it === 'string');
    check(hasTexts && Number.isFinite(row.expiresMs), rule, row);
  }
  return rows;
}

function check(ok: boolean, rule: string, given: unknown): void {
  if (!ok) throw accessRejection(new TypeError(`rowStore's ${rule}, not ${show(given)}`));
}

function inTime<T>(reply: PromiseLike<T>): Promise<T> {
  let timer: NodeJS.Timeout;
  return new Promise<T>((resolve, reject) => {
    const giveUp = (): void => reject(new Error(`no answer in ${MAX_CALL_MS} ms`));
    timer = setTimeout(giveUp, MAX_CALL_MS).unref();
    Promise.resolve(reply).then(resolve, reject);
  }).finally(() => clearTimeout(timer));
}
