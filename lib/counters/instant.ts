import { types } from 'node:util';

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
  // Any date of this century, given in seconds, would pass for one in early 1970.
  else if (typeof value === 'number' && (value < 9e8 || value > 4.2e9)) ms = Math.floor(value);
  return ms >= 0 && ms < END_MS ? ms : undefined;
}

function parseText(text: string): number {
  const [, month, day] = RFC_3339.exec(text) ?? [];
  // Date.parse would take 30 February for a day in March.
  const exists = +day <= 28 || new Date(text.slice(0, 10)).getUTCMonth() + 1 === +month;
  return exists ? Date.parse(text) : NaN;
}
