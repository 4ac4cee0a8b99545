import { rfc3339 } from '../counters/instant';
import type { Limit, LimitResult } from './decision';

/** How one caller stands with one limit. */
export interface LimitUsage {
  /** `Infinity` if unlimited. For a token bucket, its burst. */
  limit: number;
  used: number;
  remaining: number;
  /** When all of the limit is back, in RFC 3339. A lifetime or concurrency limit has none. */
  reset?: string;
  /** Of a limit with `overage`: how much of `used` is past the limit. */
  overage?: number;
}

/** By limit name. */
export type Usage<LimitName extends string = string> = Record<LimitName, LimitUsage>;

/** The three `X-Quota` values. */
export type Quota = Pick<LimitUsage, 'limit' | 'used' | 'reset'>;

export function usageOfResult(result: LimitResult): LimitUsage {
  const { input, capacity, used, remaining } = result;
  const usage: LimitUsage = { limit: capacity, used, remaining };
  if (resets(input.limit)) usage.reset = rfc3339(result.resetMs);
  if (input.overage !== undefined) usage.overage = Math.max(0, used - capacity);
  return usage;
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
