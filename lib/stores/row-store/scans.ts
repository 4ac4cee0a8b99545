// The reads that need no batch: a listing, and a gate's overrides.
import { parseCounterId } from '../../counters/counter';
import { decodePeriod, withoutPeriodSuffix } from '../../counters/period-record';
import { memberId } from '../sql/lease-set';
import { overridesId, versionId } from '../sql/overrides';
import type { ListedCounter, StoredOverrides } from '../store';
import { liveRows, type CheckedBackend } from './backend';

/** A period record follows its count, perhaps on the next page. So each page holds one counter back. */
export async function* listCounters(
  backend: CheckedBackend,
  prefixes: readonly string[],
): AsyncIterable<ListedCounter[]> {
  let last: { id: string; counter: ListedCounter } | undefined;
  for (const prefix of prefixes) {
    for await (const page of backend.pagesUnder(prefix)) {
      const listed: ListedCounter[] = [];
      for (const [rowId, count, state] of liveRows(page, Date.now())) {
        if (rowId.includes(' ')) continue; // It belongs to a set of holds.
        const id = withoutPeriodSuffix(rowId);
        if (last?.id !== id) {
          if (last) listed.push(last.counter);
          last = { id, counter: { ...parseCounterId(id), count: Number(count) } };
        }
        if (id !== rowId) last.counter = { ...last.counter, period: decodePeriod(state as string) };
      }
      yield listed;
    }
  }
  if (last) yield [last.counter];
}

/** The version is read first, so a change during the scan is seen again at the next poll. */
export async function readOverrides(
  backend: CheckedBackend,
  gate: string,
  knownVersion: string | undefined,
): Promise<StoredOverrides> {
  const setId = overridesId(gate);
  const version = (await backend.get([versionId(setId)])).at(0)?.value ?? 'none';
  if (version === knownVersion) return { version };
  const texts: string[] = [];
  for await (const page of backend.pagesUnder(memberId(setId, ''))) {
    for (const [, , text] of liveRows(page, Date.now())) texts.push(text as string);
  }
  return { version, texts };
}
