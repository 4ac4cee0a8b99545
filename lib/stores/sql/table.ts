import type { Counter } from '../../counters/counter';
import type { QueuedOperation, OperationResult } from '../operation';
import type { StoredOverrideChange } from '../store';

export const DEFAULT_TABLE = 'quotagate_counters';

/** A call of `Store.writeOverride`. Its result is `charged` if there was room. */
export interface OverrideWrite {
  readonly kind: 'override';
  readonly counters: readonly Counter[];
  readonly nowMs: number;
  /** The id of the set of the gate's overrides. */
  readonly setId: string;
  readonly change: StoredOverrideChange;
}

/** What a batch is made of. */
export type TableCall = QueuedOperation | OverrideWrite;

/** One database's table, whose columns are `id`, `count`, `state` and `expires_at`. */
export interface Table {
  /** Quoted, for use in SQL. */
  readonly name: string;
  /** SQL that is true for a row which has not expired. */
  readonly isLive: string;
  /** Text as an SQL literal. */
  quote(text: string): string;
  /** Runs a query that changes nothing, outside any batch. Numbers may come back as text. */
  select(query: string): Promise<unknown[][]>;
  /** Runs a call in the next batch. */
  add(call: TableCall): Promise<OperationResult>;
}

/** Ids are printable ASCII, so this sorts after all that start with `prefix`. */
export function rangeEnd(prefix: string): string {
  return `${prefix}\x7f`;
}
