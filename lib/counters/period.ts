import { optionError, showAll } from '../support/errors';
import { assertOption, isWhole } from '../support/options';

/**
 * A length of time, such as `'500ms'`, `'10s'`, `'15m'`, `'6h'` or `'7d'`. A number is milliseconds,
 * and must be a multiple of 1,000 everywhere but in `maxWait`.
 */
export type Duration =
  number | `${number}${'ms' | 's' | 'm' | 'h' | 'd'}` | 'second' | 'minute' | 'hour' | 'day';

const NAMED_PERIODS = ['week', 'month', 'year', 'lifetime'] as const;

/** A window's length: milliseconds, a calendar week, month or year, or all time. */
export type Period = number | (typeof NAMED_PERIODS)[number];

export type RepeatingPeriod = Exclude<Period, 'lifetime'>;

/** Where a lifetime's one window ends. It is finite, so that every store can use it as an expiry. */
export const LIFETIME_MS = Date.UTC(9000, 0);

export const DAY_MS = 86_400_000;
const MEAN_MS = { week: 7 * DAY_MS, month: 30.436_875 * DAY_MS, year: 365.2425 * DAY_MS };
const MONTHS_IN = { month: 1, year: 12 };
const A_MONDAY_MS = Date.UTC(1970, 0, 5);

const UNIT_MS: Record<string, number> = { ms: 1, s: 1000, m: 60_000, h: 3_600_000, d: DAY_MS };
const MAX_DURATION_MS = 1e7 * DAY_MS;

/** Refuses a number such as 60 or 3600, which was most likely meant as seconds. */
export function parseDuration(given: unknown, option: string, alsoAllowed = ''): number {
  const ms = parseAnyDuration(given, option, alsoAllowed);
  if (typeof given !== 'number' || ms % 1000 === 0) return ms;
  const fix = `write '${ms}s' for seconds, '${ms}ms' for milliseconds, or '${ms}d' for days`;
  throw optionError(`${option} is ${ms}, which needs a unit; ${fix}`);
}

/** Takes any number of milliseconds. */
export function parseAnyDuration(given: unknown, option: string, alsoAllowed = ''): number {
  const text = typeof given === 'string' ? given : '';
  const spelt = /^(second|minute|hour|day)$/.test(text) ? `1${text[0]}` : text;
  const match = /^(\d{1,15})(ms|[smhd])$/.exec(spelt);
  const ms = match ? Number(match[1]) * UNIT_MS[match[2]] : given;
  const expected = `'second', 'minute', 'hour', 'day'${alsoAllowed}, a length such as '15m' or '400d', or milliseconds`;
  assertOption(isWhole(ms, 1) && ms < MAX_DURATION_MS, option, expected, given);
  return ms;
}

export function parsePeriod(given: unknown, option: string): Period {
  const named = NAMED_PERIODS.find((name) => name === given);
  return named ?? parseDuration(given, option, `, ${showAll(NAMED_PERIODS)}`);
}

export function meanLengthMs(period: RepeatingPeriod): number {
  return typeof period === 'number' ? period : MEAN_MS[period];
}

/** The start of the UTC window that holds `nowMs`, or of the one `shift` windows later. */
export function windowStart(period: Period, nowMs: number, shift = 0): number {
  if (typeof period === 'number') return (Math.floor(nowMs / period) + shift) * period;
  if (period === 'lifetime') return shift * LIFETIME_MS;
  if (period === 'week') return A_MONDAY_MS + windowStart(MEAN_MS.week, nowMs - A_MONDAY_MS, shift);
  const months = MONTHS_IN[period];
  return monthStart((Math.floor(monthOf(nowMs) / months) + shift) * months);
}

export function addPeriods(fromMs: number, period: RepeatingPeriod, count: number): number {
  return period === 'month' || period === 'year'
    ? addMonths(fromMs, count * MONTHS_IN[period])
    : fromMs + count * meanLengthMs(period);
}

// Months are numbered from January 1970. With anchors each request needs several, and `Date` is slow.
const monthStarts = new Map<number, number>();

function monthStart(month: number): number {
  let startMs = monthStarts.get(month);
  if (startMs === undefined) monthStarts.set(month, (startMs = Date.UTC(1970, month)));
  return startMs;
}

function monthOf(atMs: number): number {
  const guess = Math.floor(atMs / MEAN_MS.month);
  if (atMs < monthStart(guess)) return guess - 1;
  return atMs < monthStart(guess + 1) ? guess : guess + 1;
}

/** The same time of day `count` months on: on the same day of the month, or on its last. */
function addMonths(fromMs: number, count: number): number {
  const month = monthOf(fromMs);
  const atMs = monthStart(month + count) + fromMs - monthStart(month);
  const daysOver = Math.floor((atMs - monthStart(month + count + 1)) / DAY_MS) + 1;
  return atMs - Math.max(0, daysOver) * DAY_MS;
}

export function secondsUntil(atMs: number, nowMs: number): number {
  return Math.max(1, Math.ceil((atMs - nowMs) / 1000));
}
