import { randomInt } from 'node:crypto';
import { asciiJson } from '../support/text';
import type { PeriodRecord } from './counter';

/** Follows a counter's id to name its period record, which then sorts straight after the counter. */
export const PERIOD_SUFFIX = '!period';

/** The counter that a stored name is about: its own, or its period record's. */
export function withoutPeriodSuffix(name: string): string {
  return name.endsWith(PERIOD_SUFFIX) ? name.slice(0, -PERIOD_SUFFIX.length) : name;
}

/** How a billed record reads if it has no stamp, as one written by 0.3.0 has not. */
export const NO_STAMP = -1;

/**
 * A stamp is stored as a fraction of `endMs`, too small to change its value: this text, and then
 * the stamp's digits. As a fifth item it would need a `null` for a missing key, on which 0.3.0 fails.
 */
export const STAMP_MARK = '.0000000000000000';
const STAMP = new RegExp(`^[^"]*\\${STAMP_MARK}(\\d+)`);

/** The stored form: `[limit, startMs, endMs, key]`, where a limit of -1 is none and -2 is `Infinity`. */
export function encodePeriod({ limit = -1, startMs, endMs, key, stamp }: PeriodRecord): string {
  const end = stamp === undefined || stamp === NO_STAMP ? endMs : `${endMs}${STAMP_MARK}${stamp}`;
  const rest = key === undefined ? '' : `,${asciiJson(key)}`;
  return `[${limit === Infinity ? -2 : limit},${startMs},${end}${rest}]`;
}

export function decodePeriod(text: string): PeriodRecord {
  const [limit, startMs, endMs, key] = JSON.parse(text) as [number, number, number, string?];
  if (limit === -1) return { limit: undefined, startMs, endMs, key, stamp: undefined };
  const stamp = Number(STAMP.exec(text)?.[1] ?? NO_STAMP);
  return { limit: limit === -2 ? Infinity : limit, startMs, endMs, key, stamp };
}

/**
 * The record once a count of `used` has gained `cost`. A period keeps its first record, and only the
 * usage that it includes changes: a unit is overage if it is past the limit and within the cap that
 * are in force as it is used.
 */
export function recordAfterCharge(
  kept: PeriodRecord | undefined,
  given: PeriodRecord,
  used: number,
  cost: number,
): PeriodRecord {
  const { limit, cap = 0 } = given;
  if (limit === undefined) return kept ?? given;
  // A count with no billed record has been read by the limit in force.
  const over = Math.max(0, used - (kept?.limit ?? limit));
  const room = Math.max(0, limit - (used - over));
  const overAfter = Math.min(Math.max(over, cap), over + Math.max(0, cost - room));
  const included = overAfter > 0 ? used + cost - overAfter : Math.max(limit, used + cost);
  if (included === kept?.limit) return kept;
  const isNew = kept?.limit === undefined;
  const { startMs, endMs, key } = isNew ? given : kept;
  return {
    limit: included,
    startMs,
    endMs,
    key,
    stamp: isNew ? randomInt(1, 2 ** 30) : kept.stamp,
  };
}

/** Whether the count has been reset since the charge that a refund hands back. */
export function wasReset(kept: PeriodRecord | undefined, given: PeriodRecord | undefined): boolean {
  if (given?.stamp === undefined) return false;
  if (kept === undefined) return true;
  const { stamp = NO_STAMP } = kept;
  return stamp !== NO_STAMP && stamp !== given.stamp;
}
