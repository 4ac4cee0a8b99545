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

/** Where two gates have a limit of the same name, the one with less room is shown. */
export function usageOfResults(results: readonly LimitResult[]): Usage {
  const byName = new Map<string, LimitResult>();
  for (const result of results) {
    byName.set(result.input.limit.name, tighter(byName.get(result.input.limit.name), result));
  }
  return Object.fromEntries([...byName].map(([name, result]) => [name, usageOfResult(result)]));
}

/** The result with less room left or, if they are level, the one that is back later. */
export function tighter(one: LimitResult | undefined, other: LimitResult): LimitResult {
  if (one === undefined || other.remaining < one.remaining) return other;
  return other.remaining === one.remaining && other.resetMs > one.resetMs ? other : one;
}

// Formatting a date is slow, and nearly every request asks for the same one.
let lastMs = NaN;
let lastText = '';

/** Whole seconds, rounded up. */
export function rfc3339(ms: number): string {
  if (ms !== lastMs) {
    lastText = new Date(Math.ceil(ms / 1000) * 1000).toISOString().replace('.000', '');
    lastMs = ms;
  }
  return lastText;
}
