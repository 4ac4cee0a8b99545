import { lengthMs } from '../counters/algorithms';
import type { LimitResult } from '../limiter/limit';
import { fallsToMs } from '../limiter/results';
import { resets, tighter } from '../limiter/usage';

/** The largest integer that a structured field can hold. */
const MAX_INTEGER = 999_999_999_999_999;

/** Draft 10 allows only these in `qu`. Any other unit goes in a parameter with a vendor's prefix. */
const REGISTERED_UNITS = ['requests', 'content-bytes', 'concurrent-requests'];

/** One limit's items in the two fields of draft-ietf-httpapi-ratelimit-headers-10. */
export function ietfItems(result: LimitResult, nowMs: number): [policy: string, standing: string] {
  const { input, capacity, remaining } = result;
  const name = JSON.stringify(input.limit.name); // For printable ASCII, also a structured string.
  const unit = input.limit.kind === 'concurrent' ? 'concurrent-requests' : input.limit.unit;
  const unitParameter = unit && REGISTERED_UNITS.includes(unit) ? 'qu' : 'quotagate-unit';
  const policy = `${name};q=${integer(capacity)}${unit ? `;${unitParameter}="${unit}"` : ''}`;
  const standing = `${name};r=${integer(remaining)}`;
  if (!resets(input.limit)) return [policy, standing];
  return [`${policy};w=${windowSec(result)}`, `${standing};t=${moreInSec(result, nowMs)}`];
}

/** The fields of draft 6: the limits' policies, and the figures of the one with the least room. */
export function draft6Headers(all: readonly LimitResult[], nowMs: number): [string, string][] {
  // The draft requires a window and a reset, which a lifetime limit lacks.
  const results = all.filter(({ input }) => resets(input.limit));
  if (results.length === 0) return [];
  const tightest = results.reduce(tighter);
  // It also forbids two policies of one size, so each size is given by its tightest limit.
  const policies = [...new Set(results.map(({ capacity }) => integer(capacity)))].map((size) => {
    const ofSize = results.filter(({ capacity }) => integer(capacity) === size);
    return `${size};w=${windowSec(ofSize.reduce(tighter))}`;
  });
  return [
    ['RateLimit-Limit', `${integer(tightest.capacity)}`],
    ['RateLimit-Remaining', `${integer(tightest.remaining)}`],
    ['RateLimit-Reset', `${moreInSec(tightest, nowMs)}`],
    ['RateLimit-Policy', policies.join(', ')],
  ];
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
