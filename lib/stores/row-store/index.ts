import { optionError } from '../../support/errors';
import { operationQueue } from '../operation';
import { batchMethods, drain } from '../sql/methods';
import type { TableCall } from '../sql/table';
import type { InternalStore, Store } from '../store';
import { CheckedBackend, type RowBackend } from './backend';
import { Commits } from './commits';
import { listCounters, readOverrides } from './scans';

export type { RowBackend, RowChange, StoredRow } from './backend';

/** A store with every feature, on any database that can read rows and change several atomically. */
export function rowStore(rowBackend: RowBackend): Store {
  for (const method of ['get', 'scan', 'commit'] as const) {
    if (typeof rowBackend?.[method] === 'function') continue;
    throw optionError(`rowStore's backend has no ${method} method; it needs get, scan and commit`);
  }
  const backend = new CheckedBackend(rowBackend);
  const commits = new Commits(backend);
  // One commit at a time keeps calls in order, and lets each take all that came meanwhile.
  const queue = operationQueue<TableCall>((calls) => commits.send(calls), Infinity);
  const store: InternalStore = {
    ...batchMethods(queue),
    list: ({ prefixes }) => listCounters(backend, prefixes),
    readOverrides: (gate, knownVersion) => readOverrides(backend, gate, knownVersion),
    get replyCount() {
      return commits.replyCount;
    },
    close: () => drain(queue),
  };
  return store;
}
