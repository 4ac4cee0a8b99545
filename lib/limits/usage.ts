import type { Line } from './bill';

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

export function usageOfLine(line: Line): LimitUsage {
  const { capacity, used, remaining } = line;
  return { limit: capacity, used, remaining, reset: rfc3339(line.resetMs) };
}

/** Where two gates have a limit of the same name, the one with less room is shown. */
export function usageOfLines(lines: readonly Line[]): Usage {
  const byName = new Map<string, Line>();
  for (const line of lines) byName.set(line.rule.name, tighter(byName.get(line.rule.name), line));
  return Object.fromEntries([...byName].map(([name, line]) => [name, usageOfLine(line)]));
}

/** The line with less room left or, if they are level, the one that is back later. */
export function tighter(one: Line | undefined, other: Line): Line {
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
