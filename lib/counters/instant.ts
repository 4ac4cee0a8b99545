import { types } from 'node:util';
import { DAY_MS } from './period';

/** A moment: a `Date`, epoch ms, or RFC 3339 text such as `'2027-01-31T09:30:00Z'`. */
export type Instant = Date | number | string;

export const INSTANT_FORMS =
  "a Date, epoch milliseconds (not seconds) or text such as '2027-01-31T09:30:00Z', from 1970 to 2999";

const RFC_3339 =
  /^\d{4}-(\d\d)-(\d\d)[T ](?:[01]\d|2[0-3]):\d\d:\d\d(?:\.\d+)?(?:Z|[+-]\d\d:\d\d)$/i;
const END_MS = Date.UTC(3000, 0);

/** Epoch ms, or nothing if `value` is no `Instant`. */
export function parseInstant(value: unknown): number | undefined {
  let ms = NaN;
  if (typeof value === 'string') ms = parseText(value);
  else if (types.isDate(value)) ms = value.getTime();
  // Refuses epoch seconds: as milliseconds, any date of this century would fall in early 1970.
  else if (typeof value === 'number' && (value < 9e8 || value > 4.2e9)) ms = Math.floor(value);
  return ms >= 0 && ms < END_MS ? ms : undefined;
}

function parseText(text: string): number {
  const [, month, day] = RFC_3339.exec(text) ?? [];
  // Date.parse would take 30 February for a day in March.
  const exists = +day <= 28 || new Date(text.slice(0, 10)).getUTCMonth() + 1 === +month;
  return exists ? Date.parse(text) : NaN;
}

const MAX_DATES = 1000;
const TWO_DIGITS = Array.from({ length: 60 }, (_, number) => `${number}`.padStart(2, '0'));

// `toISOString` takes over a microsecond, and callers' resets fall on few dates.
const dates = new Map<number, string>();
let latest = { ms: NaN, text: '' };

/** Whole seconds, rounded up. */
export function rfc3339(ms: number): string {
  if (ms !== latest.ms) latest = { ms, text: format(ms) };
  return latest.text;
}

function format(ms: number): string {
  const seconds = Math.ceil(ms / 1000);
  const day = Math.floor(seconds / 86_400);
  let date = dates.get(day);
  if (date === undefined) {
    if (dates.size >= MAX_DATES) dates.clear();
    dates.set(day, (date = new Date(day * DAY_MS).toISOString().split('T')[0]));
  }
  const time = seconds - day * 86_400;
  const [hour, minute] = [Math.floor(time / 3600), Math.floor(time / 60) % 60];
  return `${date}T${TWO_DIGITS[hour]}:${TWO_DIGITS[minute]}:${TWO_DIGITS[time % 60]}Z`;
}
