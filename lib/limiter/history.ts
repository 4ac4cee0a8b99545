import { storeDown, type StoreAccess } from '../access/store-access';
import { rfc3339 } from '../counters/instant';
import type { Series } from '../counters/series';
import { codedError, show } from '../support/errors';
import { counterOf, windowOf } from './counters';
import type { Limit, LimitInput, LimitResult } from './limit';
import { resultOf } from './results';
import { resets } from './usage';

/** Whether a limit's counts belong to windows that can be told apart afterwards. */
export function hasHistory(limit: Limit, series: Series): boolean {
  return resets(limit) && series.algorithm === 'calendar';
}

/** The inputs' usage in the windows that held `atMs`, of the limits that still keep those. */
export async function readPast(
  store: StoreAccess,
  given: readonly LimitInput[],
  atMs: number,
): Promise<LimitResult[]> {
  await store.clockSync;
  const nowMs = store.now();
  const inputs = keptInputs(given, atMs, nowMs);
  const counters = inputs.map((input) => counterOf(input, windowOf(input, atMs)));
  const reading = await store.counters.inspect(counters, nowMs);
  // This process's own counts know too little of the past to be invoiced.
  if (reading.unknown) throw storeDown();
  // A period reads the same whoever asks: by its record, and without today's holds.
  return counters.map(({ window }, i) => {
    const { limit = inputs[i].max, endMs = window.endMs } = reading.periods?.[i] ?? {};
    const figures = nowMs < window.endMs ? reading : { ...reading, reserved: undefined };
    return resultOf({ ...inputs[i], max: limit }, { ...window, endMs }, figures, i, nowMs);
  });
}

/**
 * Leaves out the inputs whose limits no longer keep the window at `atMs`. Throws if that includes
 * the limit with the longest `keep`.
 */
function keptInputs(inputs: readonly LimitInput[], atMs: number, nowMs: number): LimitInput[] {
  const kept = inputs.filter((input) => nowMs < windowOf(input, atMs).endMs + input.limit.keepMs);
  const longestMs = Math.max(...inputs.map(({ limit }) => limit.keepMs));
  if (kept.some(({ limit }) => limit.keepMs === longestMs)) return kept;
  throw notKept(
    atMs,
    inputs.find(({ limit }) => limit.keepMs === longestMs && longestMs > 0)?.limit,
  );
}

export function notKept(atMs: number, limit?: Limit): Error {
  const verb = limit?.keepMs ? 'no longer keeps' : 'does not keep';
  const problem = limit ? `limit ${show(limit.name)} ${verb}` : 'no limit keeps';
  const fix = "A limit's keep says how long after its end a window is held";
  return codedError('QUOTAGATE_NOT_KEPT', `${problem} the window of ${rfc3339(atMs)}. ${fix}`);
}
