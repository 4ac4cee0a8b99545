import { codedError, show } from '../support/errors';
import type { LimitInput } from './decision';
import { windowOf } from './results';
import { resets, rfc3339 } from './usage';

/**
 * The inputs whose window at `atMs` can still be read. A limit that keeps no history is left out.
 * It is an error if one that does has let the window go, or if nothing is left.
 */
export function keptInputs(
  inputs: readonly LimitInput[],
  atMs: number,
  nowMs: number,
): LimitInput[] {
  const isKept = (input: LimitInput): boolean =>
    resets(input.limit) &&
    input.series.algorithm === 'calendar' &&
    nowMs < windowOf(input, atMs).endMs + input.limit.keepMs;
  const kept = inputs.filter(isKept);
  const gone = inputs.find((input) => input.limit.keepMs > 0 && !kept.includes(input));
  if (kept.length > 0 && gone === undefined) return kept;
  const problem = gone ? `limit ${show(gone.limit.name)} no longer keeps` : 'no limit keeps';
  const fix = "A limit's keep says how long after its end a window is held";
  throw codedError('QUOTAGATE_NOT_KEPT', `${problem} the window of ${rfc3339(atMs)}. ${fix}`);
}
