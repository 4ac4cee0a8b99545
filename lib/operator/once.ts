// The `once` option of the operator's calls.
import type { StoreAccess } from '../access/store-access';
import { usedOf } from '../counters/algorithms';
import { digest, openCounter, type Counter } from '../counters/counter';
import { DAY_MS } from '../counters/period';
import { Series } from '../counters/series';
import { assertOption } from '../support/options';
import { ask, ownCounter, withLock } from './store-calls';

const MAX_ID_LENGTH = 255;

/** Two token buckets of 1, which empty in a day. */
export interface Markers {
  /** Is filled by the first call with the id. */
  readonly started: Counter;
  /** Is filled with `started` by a change that is no charge, and emptied when that has been made. */
  readonly unfinished: Counter;
}

export function checkOnce(id: unknown): void {
  const isId =
    id === undefined || (typeof id === 'string' && id !== '' && id.length <= MAX_ID_LENGTH);
  assertOption(isId, 'once', `text of 1 to ${MAX_ID_LENGTH} characters`, id);
}

/**
 * @param scope The call, the limit's stored name and the key.
 * @param beside The markers are kept with this counter, so that one atomic step can change both.
 */
export function markersOf(
  store: StoreAccess,
  id: string | undefined,
  scope: readonly string[],
  beside?: Counter,
): Markers | undefined {
  if (id === undefined) return undefined;
  store.assertHas('inspect', 'once');
  const key = digest(JSON.stringify([...scope, id]));
  const place = { shard: beside?.shard ?? key, partition: beside?.partition };
  const [started, unfinished] = ['started', 'unfinished'].map((name) => ({
    ...ownCounter(store, [name, DAY_MS, 'token-bucket'], key, 1),
    ...place,
    limit: 1,
    refill: 1,
  }));
  return { started, unfinished };
}

/** Whether a call with this id has made its change. */
export async function isDone(store: StoreAccess, markers: Markers | undefined): Promise<boolean> {
  if (markers === undefined) return false;
  const counters = [markers.started, markers.unfinished];
  const nowMs = store.now();
  const tallies = await ask(store, () => store.store.read(counters, nowMs));
  const [started, unfinished] = tallies.map((it, i) => usedOf(it, counters[i].window, nowMs));
  return started > unfinished;
}

/**
 * Runs `change` and gives true, unless a call with this id has made it. Only a charge can be refused,
 * so any other change needs a lock. After a failure, the markers tell whether it was made.
 *
 * @param change Must refund or reset the counters that it is given, in the same step if it can.
 */
export async function runOnce(
  store: StoreAccess,
  markers: Markers | undefined,
  change: (unfinished: Counter[]) => Promise<unknown>,
): Promise<boolean> {
  if (markers === undefined) return change([]).then(() => true);
  const { started, unfinished } = markers;
  return withLock(store, started.key, async () => {
    const nowMs = store.now();
    const { used } = await ask(store, () => store.store.charge([started, unfinished], nowMs));
    if (usedOf(used[1], unfinished.window, nowMs) === 0) return false;
    await change([unfinished]);
    return true;
  });
}

/**
 * For a store with only the four methods, which can hold no lock. The id is used before the change
 * is sent, so a change that fails is not made by a second call either.
 */
export async function useId(store: StoreAccess, scope: readonly string[]): Promise<boolean> {
  const days = new Series([store.gateName, '', 'used'], DAY_MS);
  const key = digest(JSON.stringify(scope));
  const nowMs = store.now();
  const counters = [0, 1].map((day) => ({
    ...openCounter(days.shifted(nowMs, day), key, 1),
    limit: 1,
  }));
  return (await ask(store, () => store.store.charge(counters, nowMs))).charged;
}
