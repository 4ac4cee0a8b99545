// From the limiter's inputs to the store's counters.
import { isPlainKey, type Counter, type PeriodRecord, type Window } from '../counters/counter';
import { boundedKey, MAX_KEY_LENGTH } from '../counters/key';
import type { LimitInput } from './decision';

/** What one step asks of each input, in order. */
export interface Amounts {
  readonly costs: readonly number[];
  /** The room to hold from then on, or `undefined` to leave the request's hold as it is. */
  readonly weights: readonly (number | undefined)[];
}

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

/** The places of the inputs in each chain. An input that stands alone is a chain of one. */
export function chainsIn(inputs: readonly LimitInput[]): number[][] {
  const chains: number[][] = [];
  for (let i = 0; i < inputs.length; i++) {
    if (isSpiltTo(inputs, i)) chains[chains.length - 1].push(i);
    else chains.push([i]);
  }
  return chains;
}

export function isSpiltTo(inputs: readonly LimitInput[], index: number): boolean {
  return index > 0 && inputs[index - 1].limit.spillTo === inputs[index].limit.name;
}

/**
 * The counters of a charge. A chain that is asked for nothing always fits.
 *
 * @param amounts Default: the inputs' own `cost` and `reserve`.
 * @param isUsed The costs have been incurred, so they fit whatever the limits.
 */
export function chargeOf(
  inputs: readonly LimitInput[],
  nowMs: number,
  amounts?: Amounts,
  isUsed = false,
): Counter[] {
  const counters = new Array<Counter>(inputs.length);
  let isAsked = false;
  for (let i = 0; i < inputs.length; i++) {
    const input = inputs[i];
    const cost = amounts ? amounts.costs[i] : input.cost;
    const weight = amounts ? amounts.weights[i] : input.reserve;
    const spills = input.limit.spillTo !== undefined;
    isAsked ||= !isUsed && (cost > 0 || !!weight);
    const limit = spills || isAsked ? ceilingOf(input) : Infinity;
    counters[i] = counterOf(input, windowOf(input, nowMs), cost, limit, spills, weight);
    isAsked &&= spills;
  }
  return counters;
}

/** With only a window, a counter to read or reset. `weight` is as in `Amounts`. */
export function counterOf(
  input: LimitInput,
  window: Window,
  cost = 0,
  limit = Infinity,
  spills = false,
  weight?: number,
): Counter {
  const { max, shard, anchorMs, holder } = input;
  const { records, outage } = input.limit;
  const { holds } = input.series;
  const isBucket = window.algorithm === 'token-bucket';
  const isBottomless = isBucket && max === Infinity;
  const key = boundedKey(input.key);
  return {
    window,
    key: anchorMs === undefined ? key : `${Math.floor(anchorMs / 1000)}:${key}`,
    cost: isBottomless ? 0 : cost,
    limit,
    refill: isBucket && !isBottomless ? max : 0,
    shard: shard === null ? undefined : (shard ?? key),
    holder: holds ? undefined : holder,
    isUnshareable: outage.isBilled,
    spills,
    hold: holds && {
      window: holds,
      holder: weight === undefined ? undefined : holder,
      weight: weight ?? 0,
    },
    period: records === 'none' ? undefined : recordOf(input, window, key),
    outage,
  };
}

/** @param bounded The input's key after `boundedKey`. */
function recordOf(input: LimitInput, window: Window, bounded: string): PeriodRecord | undefined {
  const { key, limit } = input;
  const isHashed = key.length <= MAX_KEY_LENGTH && (bounded !== key || !isPlainKey(key));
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
