// `gate.revision`: lets only one of two corrections through, if both were decided on the same figures.
import type { StoreAccess } from '../access/store-access';
import type { GateLimit } from '../charging/compile-limit';
import { usedOf } from '../counters/algorithms';
import { digest, type Counter } from '../counters/counter';
import { codedError } from '../support/errors';
import { markersOf } from './once';
import { ask, ownCounter } from './store-calls';

function revisionCounter(store: StoreAccess, { storedAs }: GateLimit, key: string): Counter {
  return ownCounter(store, ['revisions', 'lifetime'], digest(JSON.stringify([storedAs, key])), 1);
}

export async function readRevision(
  store: StoreAccess,
  limit: GateLimit,
  key: string,
): Promise<number> {
  const counters = [revisionCounter(store, limit, key)];
  const [count] = await ask(store, () => store.store.read(counters, store.now()));
  return count as number;
}

/** It rejects if a call with another `once` has used `revision`. */
export async function useRevision(
  store: StoreAccess,
  limit: GateLimit,
  key: string,
  revision: number,
  once: string | undefined,
): Promise<void> {
  const counters: Counter[] = [{ ...revisionCounter(store, limit, key), limit: revision + 1 }];
  const marker = markersOf(store, once, ['revision', limit.storedAs, key], counters[0])?.started;
  if (marker) counters.push(marker);
  const nowMs = store.now();
  const { charged, used } = await ask(store, () => store.store.charge(counters, nowMs));
  if (charged || (marker && usedOf(used[1], marker.window, nowMs) > 0)) return;
  throw codedError('QUOTAGATE_CONFLICT', 'the usage has been corrected since it was read');
}
