// From the limiter's inputs to the store's counters.
import { isPlainKey, type Counter, type PeriodRecord, type Window } from '../counters/counter';
import { boundedKey, MAX_KEY_LENGTH, prefixableKey } from '../counters/key';
import type { LimitInput } from './limit';

export function capacityOf({ max, burst }: LimitInput): number {
  return max === 0 || max === Infinity ? max : (burst ?? max);
}

/** The most that a charge may take the counter to. */
export function ceilingOf(input: LimitInput): number {
  return input.limit.isShadow ? Infinity : capacityOf(input) + (input.overage ?? 0);
}

export function windowOf({ series, timeZone, anchorMs }: LimitInput, atMs: number): Window {
  return series.at(atMs, timeZone, anchorMs);
}

/**
 * With only a window, a counter to read or reset.
 *
 * @param holder Names the request's lease, which is to have `weight`. Without it, the lease stays as it is.
 */
export function counterOf(
  input: LimitInput,
  window: Window,
  cost = 0,
  limit = Infinity,
  spills = false,
  holder?: string,
  weight = 0,
): Counter {
  const { max, shard } = input;
  const { records, outage, kind } = input.limit;
  const { holds } = input.series;
  const isBucket = window.algorithm === 'token-bucket';
  const isBottomless = isBucket && max === Infinity;
  // A store takes a slot as a cost of 1, and any other lease as a hold.
  const isSlot = window.algorithm === 'concurrent';
  const key = boundedKey(input.key);
  return {
    window,
    key: counterKey(input, key),
    cost: isSlot ? weight : isBottomless ? 0 : cost,
    limit,
    refill: isBucket && !isBottomless ? max : 0,
    shard: shard === null ? undefined : (shard ?? key),
    holder: isSlot ? holder : undefined,
    isUnshareable: outage.isBilled || kind === 'once',
    spills,
    hold: holds && { window: holds, holder, weight },
    period: records === 'none' ? undefined : recordOf(input, window, key),
    outage,
    owner: input.key.length > MAX_KEY_LENGTH ? key : input.key,
  };
}

/** @param bounded The input's key after `boundedKey`. */
function counterKey({ key, keyPrefix, anchorMs }: LimitInput, bounded: string): string {
  if (anchorMs !== undefined) return `${Math.floor(anchorMs / 1000)}:${bounded}`;
  return keyPrefix === undefined ? bounded : keyPrefix + prefixableKey(key);
}

function recordOf(input: LimitInput, window: Window, bounded: string): PeriodRecord | undefined {
  const { key, limit } = input;
  const isHashed =
    key.length <= MAX_KEY_LENGTH &&
    (bounded !== key || (limit.hashesUnusualKeys && !isPlainKey(key)));
  // Many callers share a window, and it has the bounds that are all that such a record needs.
  if (!isHashed && !limit.outage.isBilled) return limit.records === 'all' ? window : undefined;
  return {
    limit: limit.outage.isBilled ? input.max : undefined,
    cap: input.overage,
    startMs: window.startMs,
    endMs: window.endMs,
    key: isHashed ? key : undefined,
  };
}
