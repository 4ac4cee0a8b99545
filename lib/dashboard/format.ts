import type { Override } from '../charging/events';
import { DAY_MS } from '../counters/period';
import type { LimitDescription } from '../gate/describe';
import type { Count } from './key-state';

const whole = new Intl.NumberFormat('en-US');
const compact = new Intl.NumberFormat('en-US', {
  notation: 'compact',
  maximumSignificantDigits: 3,
  roundingMode: 'trunc', // So that 999,999 of 1,000,000 does not read as all of it.
});
const days = new Intl.DateTimeFormat('en-GB', { timeZone: 'UTC', dateStyle: 'medium' });
const months = new Intl.DateTimeFormat('en-GB', {
  timeZone: 'UTC',
  month: 'short',
  year: 'numeric',
});

/** `1,250,000` */
export const exact = (amount: number): string =>
  amount === Infinity ? 'unlimited' : whole.format(amount);

/** `1.25M` */
export const rounded = (amount: number): string =>
  amount < 10_000 ? whole.format(amount) : compact.format(amount);

/** `14:30`, or `14:30:05`. All times are in UTC. */
export const timeOfDay = (ms: number, hasSeconds = ms % 60_000 >= 1000): string =>
  new Date(ms).toISOString().slice(11, hasSeconds ? 19 : 16);

/** `Feb 2027` */
export const month = (ms: number): string => months.format(ms);

/** `28 Feb 2027, 14:30`, or the day alone at midnight. */
export function moment(time: string, hasSeconds?: true): string {
  const ms = Date.parse(time);
  const clock = timeOfDay(ms, hasSeconds);
  return clock === '00:00' ? days.format(ms) : `${days.format(ms)}, ${clock}`;
}

/** The name of a calendar month. Its middle is in that month in every time zone. */
export function monthOf({ per, anchored }: LimitDescription, count: Count): string | undefined {
  const [startMs, endMs] = [Date.parse(count.start ?? ''), Date.parse(count.reset ?? '')];
  const isNearFirst = new Date(startMs + DAY_MS).getUTCDate() <= 2;
  const isMonth = per === 'month' && Math.abs((endMs - startMs) / DAY_MS - 30) < 3;
  return isMonth && !anchored && isNearFirst ? month((startMs + endMs) / 2) : undefined;
}

/** `Feb 2027`, `15 Jan – 14 Feb 2027` for whole days, or else the exact bounds. */
export function periodOf(limit: LimitDescription, count: Count): string {
  const { start, reset } = count;
  if (reset === undefined) return '';
  if (start === undefined) return `until ${moment(reset)}`;
  const [startMs, endMs] = [Date.parse(start), Date.parse(reset)];
  const isWholeDays = startMs % DAY_MS === 0 && endMs % DAY_MS === 0;
  const end = days.format(startMs) === days.format(endMs) ? timeOfDay(endMs) : moment(reset);
  const bounds = `${days.format(startMs)}, ${timeOfDay(startMs)} – ${end}`;
  return monthOf(limit, count) ?? (isWholeDays ? days.formatRange(startMs, endMs - 1) : bounds);
}

/** `the period Feb 2027`, or `the grant promo` */
export function countName(limit: LimitDescription, count: Count): string {
  if (count.grant !== undefined) return `the grant ${count.grant}`;
  if (limit.per === 'lifetime') return 'the whole lifetime';
  return count.reset ? `the period ${periodOf(limit, count)}` : 'the current period';
}

/** `tokens per month, by key` */
export function summaryOf(limit: LimitDescription): string {
  const { unit = 'requests', per, by, shadow, grants } = limit;
  const total = grants ? 'from grants' : 'in total';
  const window = per === undefined ? 'at once' : per === 'lifetime' ? total : `per ${per}`;
  return `${unit} ${window}, by ${by}${shadow ? ', shadow' : ''}`;
}

export const partOf = ({ block, add }: Override): 'block' | 'add' | 'limit' =>
  block ? 'block' : add ? 'add' : 'limit';

/** `Limit 5,000`, `100 more` or `Blocked` */
export const effectOf = ({ limit = 0, add, block }: Override): string =>
  block ? 'Blocked' : add ? `${exact(add)} more` : `Limit ${exact(limit)}`;

/** `until 28 Feb 2027` */
export const endOf = (until?: string): string => `until ${until ? moment(until) : 'it is lifted'}`;
