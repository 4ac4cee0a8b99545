import { AnchoredSeries, ZonedSeries } from '../counters/local-series';
import { DAY_MS, parseDuration, parsePeriod } from '../counters/period';
import { Series } from '../counters/series';
import { TimeZone } from '../counters/time-zone';
import type { Limit } from '../limiter/limit';
import { optionError, warn } from '../support/errors';
import { assertOption, checkCallbacks, checkChoice } from '../support/options';
import type { LimitOptions } from './limit-options';

export const DEFAULT_LEASE = '30s';
export const ZONE_FORM = "an IANA time zone such as 'Europe/Paris'";

/** How a limit divides time. */
const HOUR_MS = 3_600_000;

export interface LimitWindows extends Pick<Limit, 'kind' | 'keepMs'> {
  readonly series: Series;
  /** Where callers without a key are counted, if they may be. They have no anchor. */
  readonly anonymousSeries: Series | undefined;
  /** The zone of all callers, if it is no function. */
  readonly timeZone: TimeZone | undefined;
  /** How long a slot or a hold lasts unless it is renewed. */
  readonly leaseMs: number;
}

/** @param names The gate's and the limit's. */
export function compileWindows(
  names: string[],
  options: LimitOptions,
  where: string,
): LimitWindows {
  const { concurrent, lease, per, algorithm = 'calendar', anchor, timeZone, keep } = options;
  const forbid = (reason: string, ...fields: (keyof LimitOptions)[]): void => {
    const given = fields.find((field) => options[field] !== undefined);
    if (given) throw optionError(`${where}: ${given} ${reason}`);
  };
  const both = (
    seriesOf: (names: string[]) => Series,
  ): Pick<LimitWindows, 'series' | 'anonymousSeries'> => ({
    series: seriesOf(names),
    anonymousSeries: options.anonymous && seriesOf([...names, 'address']),
  });

  const leaseMs = parseDuration(lease ?? DEFAULT_LEASE, `${where}: lease`);

  if (concurrent !== undefined) {
    forbid('cannot stand beside concurrent', 'limit', 'per', 'algorithm', 'burst', 'overage');
    forbid('cannot stand beside concurrent', 'timeZone', 'anchor', 'keep');
    forbid('cannot stand beside concurrent', 'spillTo', 'refundWhen', 'thresholds');
    const series = both((path) => new Series(path, leaseMs, 'concurrent'));
    return { ...series, kind: 'concurrent', keepMs: 0, timeZone: undefined, leaseMs };
  }
  const period = parsePeriod(per, `${where}: per`);
  checkChoice(algorithm, ['calendar', 'sliding', 'token-bucket'], `${where}: algorithm`);
  if (algorithm === 'token-bucket' && (period === 'month' || period === 'year')) {
    const fixed = period === 'month' ? '30d' : '365d';
    throw optionError(`${where}: a token bucket needs a fixed length; use per: '${fixed}'`);
  }
  if (algorithm !== 'calendar') forbid("needs algorithm: 'calendar'", 'timeZone', 'anchor', 'keep');
  if (period === 'lifetime') {
    checkChoice(algorithm, ['calendar'], `${where} is for a lifetime, so its algorithm`);
    forbid("has no meaning with per: 'lifetime'", 'timeZone', 'anchor', 'keep');
  } else if (typeof period === 'number' && period % DAY_MS !== 0) {
    forbid("needs per: 'month', 'day', 'week', 'year' or a number of days", 'timeZone', 'anchor');
  }
  checkCallbacks({ anchor }, `${where}: `);
  const zone = TimeZone.named(timeZone);
  const isZone = zone !== undefined || ['undefined', 'function'].includes(typeof timeZone);
  assertOption(isZone, `${where}: timeZone`, `${ZONE_FORM}, or a function`, timeZone);
  const keepMs = keep === undefined ? 0 : parseDuration(keep, `${where}: keep`);
  if (keepMs > 0 && keepMs < HOUR_MS && (period === 'month' || period === 'year')) {
    const problem = `${where} keeps a ${period} for less than an hour after its end`;
    warn('QUOTAGATE_SHORT_KEEP', `${problem}; 'm' means minutes, so write days, as in '400d'`);
  }

  const seriesOf = (path: string[]): Series => {
    if (period !== 'lifetime' && anchor && path === names) {
      return new AnchoredSeries(path, period, keepMs);
    }
    if (period !== 'lifetime' && timeZone) return new ZonedSeries(path, period, keepMs);
    return new Series(path, period, algorithm, undefined, keepMs);
  };
  const isRate = typeof period === 'number' && period < DAY_MS;
  if (isRate) forbid('is for a quota, of a day or longer', 'thresholds');
  const kind = period === 'lifetime' ? period : isRate ? 'rate' : 'quota';
  return { ...both(seriesOf), kind, keepMs, timeZone: zone, leaseMs };
}
