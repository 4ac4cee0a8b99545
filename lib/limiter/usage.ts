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
  /** Of a limit with `grants`: the live ones, in the order in which they are spent. */
  grants?: GrantUsage[];
}

export interface GrantUsage extends Pick<LimitUsage, 'limit' | 'used' | 'remaining'> {
  id: string;
  /** In RFC 3339. Missing if it never expires. */
  expires?: string;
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
  if (result.grants) usage.grants = result.grants.flatMap(usageOfGrant);
  return usage;
}

function usageOfGrant({ input, capacity: limit, used, remaining }: LimitResult): GrantUsage[] {
  return (input.grants ?? []).map(({ id, expiresMs }) => {
    const usage = { id, limit, used, remaining };
    return expiresMs === Infinity ? usage : { ...usage, expires: rfc3339(expiresMs) };
  });
}

/** Whether a result has figures to show. A `once` limit never has, and others may not in an outage. */
export function hasUsage({ isKnown, input }: LimitResult): boolean {
  return isKnown && input.limit.kind !== 'once';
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
    if (!hasUsage(result) || (best && hasRoom(best))) continue;
    const isSooner = result.capacity > 0 && result.resetMs < (best?.resetMs ?? Infinity);
    if (!best?.capacity || hasRoom(result) || isSooner) best = result;
  }
  return best;
}

function hasRoom({ used, capacity, input, grants }: LimitResult): boolean {
  return grants?.some(hasRoom) ?? used < capacity + (input.overage ?? 0);
}
