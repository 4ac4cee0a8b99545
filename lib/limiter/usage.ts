import type { LimitResult } from './decision';

/** How one caller stands with one limit. */
export interface LimitUsage {
  /** `Infinity` if unlimited. For a token bucket, its burst. */
  limit: number;
  used: number;
  remaining: number;
  /** When all of the limit is back, in RFC 3339. */
  reset: string;
}

/** By limit name. */
export type Usage<LimitName extends string = string> = Record<LimitName, LimitUsage>;

/** The three `X-Quota` values. */
export type Quota = Omit<LimitUsage, 'remaining'>;

export function usageOfResult(result: LimitResult): LimitUsage {
  const { capacity, used, remaining } = result;
  return { limit: capacity, used, remaining, reset: rfc3339(result.resetMs) };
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
