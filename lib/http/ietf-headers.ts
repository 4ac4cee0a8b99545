import { lengthMs } from '../counters/algorithms';
import type { LimitResult } from '../limiter/decision';
import { fallsToMs } from '../limiter/results';
import { resets } from '../limiter/usage';

/** The largest integer that a structured field can hold. */
const MAX_INTEGER = 999_999_999_999_999;

/** One limit's items in the two fields of draft-ietf-httpapi-ratelimit-headers-10. */
export function ietfItems(result: LimitResult, nowMs: number): [policy: string, standing: string] {
  const { input, window, tally, capacity, used, remaining } = result;
  const name = JSON.stringify(input.limit.name); // For printable ASCII, also a structured string.
  const unit = input.limit.kind === 'concurrent' ? 'concurrent-requests' : input.limit.unit;
  const policy = `${name};q=${integer(capacity)}${unit ? `;qu="${unit}"` : ''}`;
  const standing = `${name};r=${integer(remaining)}`;
  if (!resets(input.limit)) return [policy, standing];
  // A token bucket's window is the time that it takes to fill.
  const windowMs = lengthMs(window) * (input.max > 0 ? capacity / input.max : 1);
  const moreInMs = fallsToMs(tally, window, Math.max(0, Math.min(used, capacity) - 1)) - nowMs;
  return [
    `${policy};w=${integer(Math.max(1, windowMs / 1000))}`,
    `${standing};t=${integer(Math.max(0, moreInMs / 1000))}`,
  ];
}

function integer(value: number): number {
  return Math.min(MAX_INTEGER, Math.ceil(value));
}
