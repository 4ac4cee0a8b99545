import { methodsOf } from '../operation';
import type { InternalStore } from '../store';
import { listCounters } from './list';
import { overridesId, readOverrides } from './overrides';
import type { Table } from './table';

/** All of a store that is the same for every SQL database. */
export function sqlMethods(table: Table): InternalStore {
  return {
    ...batchMethods(table),
    list: (query) => listCounters(table, query),
    readOverrides: (gate, knownVersion) => readOverrides(table, gate, knownVersion),
  };
}

/** The part of a store whose calls go through batches of `Rows`. */
export function batchMethods(table: Pick<Table, 'add'>): InternalStore {
  return {
    ...methodsOf(table),
    algorithms: ['sliding', 'token-bucket', 'concurrent'],
    timeoutMs: 2000,
    async inspect(counters, nowMs) {
      const { used, reserved, periods } = await table.add({ kind: 'read', counters, nowMs });
      return { used, reserved, periods };
    },
    async writeOverride(gate, change, nowMs) {
      const setId = overridesId(gate);
      return (await table.add({ kind: 'override', counters: [], nowMs, setId, change })).charged;
    },
  };
}

/** Waits until the calls made so far have been answered. Their own callers hear of any failure. */
export async function drain(table: Pick<Table, 'add'>): Promise<void> {
  await table.add({ kind: 'read', counters: [], nowMs: 0 }).catch(() => {});
}
