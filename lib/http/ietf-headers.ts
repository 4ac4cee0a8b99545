import { lengthMs } from '../counters/algorithms';
import type { LimitResult } from '../limiter/limit';
import { fallsToMs } from '../limiter/results';
import { resets, tighter } from '../limiter/usage';

/** The largest integer that a structured field can hold. */
const MAX_INTEGER = 999_999_999_999_999;

/** One limit's items in the two fields of draft-ietf-httpapi-ratelimit-headers-10. */
export function ietfItems(result: LimitResult, nowMs: number): [policy: string, standing: string] {
  const { input, capacity, remaining } = result;
  const name = JSON.stringify(input.limit.name); // For printable ASCII, also a structured string.
  const unit = input.limit.kind === 'concurrent' ? 'concurrent-requests' : input.limit.unit;
  const policy = `${name};q=${integer(capacity)}${unit ? `;qu="${unit}"` : ''}`;
  const standing = `${name};r=${integer(remaining)}`;
  if (!resets(input.limit)) return [policy, standing];
  return [`${policy};w=${windowSec(result)}`, `${standing};t=${moreInSec(result, nowMs)}`];
}

/** The fields of draft 6: every limit's policy, and the figures of the one with the least room. */
export function draft6Headers(results: readonly LimitResult[], nowMs: number): [string, string][] {
  if (results.length === 0) return [];
  const tightest = results.reduce(tighter);
  const headers: [string, string][] = [
    ['RateLimit-Limit', `${integer(tightest.capacity)}`],
    ['RateLimit-Remaining', `${integer(tightest.remaining)}`],
  ];
  if (resets(tightest.input.limit)) {
    headers.push(['RateLimit-Reset', `${moreInSec(tightest, nowMs)}`]);
  }
  // The draft requires a window, which a lifetime limit lacks.
  const policies = results
    .filter(({ input }) => resets(input.limit))
    .map((result) => `${integer(result.capacity)};w=${windowSec(result)}`);
  return policies.length > 0 ? [...headers, ['RateLimit-Policy', policies.join(', ')]] : headers;
}

/** A token bucket's window is the time that it takes to fill. */
function windowSec({ input, window, capacity }: LimitResult): number {
  const windowMs = lengthMs(window) * (input.max > 0 ? capacity / input.max : 1);
  return integer(Math.max(1, windowMs / 1000));
}

/** The seconds until there is more room. */
function moreInSec({ window, tally, capacity, used }: LimitResult, nowMs: number): number {
  const moreInMs = fallsToMs(tally, window, Math.max(0, Math.min(used, capacity) - 1)) - nowMs;
  return integer(Math.max(0, moreInMs / 1000));
}

function integer(value: number): number {
  return Math.min(MAX_INTEGER, Math.ceil(value));
}
