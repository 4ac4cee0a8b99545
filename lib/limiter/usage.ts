import { rfc3339 } from '../counters/instant';
import type { Limit, LimitResult } from './limit';

/** How one caller stands with one limit. */
export interface LimitUsage {
  /** `Infinity` if unlimited. For a token bucket, its burst. */
  limit: number;
  used: number;
  /** The room that requests under way hold. Only a limit on which room is reserved has it. */
  reserved?: number;
  /** What is neither used nor reserved. */
  remaining: number;
  /** When all of the limit is back, in RFC 3339. A lifetime or concurrency limit has none. */
  reset?: string;
  /** Of a limit with `overage`: how much of `used` was past the limit in force when it was used. */
  overage?: number;
  /** Of a limit with a finite `overage`: the most that can be used. */
  cap?: number;
}

/** By limit name. */
export type Usage<LimitName extends string = string> = Record<LimitName, LimitUsage>;

/** The three `X-Quota` values. */
export type Quota = Pick<LimitUsage, 'limit' | 'used' | 'reset'>;

export function usageOfResult(result: LimitResult): LimitUsage {
  const { input, capacity, used, reserved, remaining, included = capacity } = result;
  const usage: LimitUsage = { limit: capacity, used, remaining };
  if (resets(input.limit)) usage.reset = rfc3339(result.resetMs);
  if (input.limit.showsReserved || reserved > 0) usage.reserved = reserved;
  if (input.overage !== undefined) usage.overage = Math.max(0, used - included);
  if (capOf(result) !== undefined) usage.cap = capOf(result);
  return usage;
}

/** The limit plus its overage, if there is some and it has an end. */
export function capOf({ input: { overage = 0 }, capacity }: LimitResult): number | undefined {
  return overage > 0 && capacity + overage < Infinity ? capacity + overage : undefined;
}

export function resets({ kind }: Limit): boolean {
  return kind === 'rate' || kind === 'quota';
}

/** Whether it shows in the `X-Quota` headers, and has thresholds. */
export function isQuota({ kind }: Limit): boolean {
  return kind === 'quota' || kind === 'lifetime';
}

/** The results must be of limits with different names. */
export function usageOfResults(results: readonly LimitResult[]): Usage {
  const usage: Usage = {};
  for (const result of results) usage[result.input.limit.name] = usageOfResult(result);
  return usage;
}

/** The result with less room left or, if they are level, the one that is back later. */
export function tighter(one: LimitResult | undefined, other: LimitResult): LimitResult {
  if (one === undefined || other.remaining < one.remaining) return other;
  return other.remaining === one.remaining && other.resetMs > one.resetMs ? other : one;
}

/** The one result that headers show of a chain: the first that has room, or else the one that is back first. */
export function shownOf(results: readonly LimitResult[]): LimitResult | undefined {
  let best: LimitResult | undefined;
  for (const result of results) {
    if (!result.isKnown || (best && hasRoom(best))) continue;
    const isSooner = result.capacity > 0 && result.resetMs < (best?.resetMs ?? Infinity);
    if (!best?.capacity || hasRoom(result) || isSooner) best = result;
  }
  return best;
}

function hasRoom({ used, capacity, input }: LimitResult): boolean {
  return used < capacity + (input.overage ?? 0);
}
