import type { GateLimit } from '../charging/compile-limit';
import type { GateConfig } from '../charging/gate-config';
import { usedOf } from '../counters/algorithms';
import { GRACE_MS, type Counter } from '../counters/counter';
import { rfc3339, type Instant } from '../counters/instant';
import { isWindowless, type Series } from '../counters/series';
import { hasHistory, notKept } from '../limiter/history';
import { overridden } from '../limiter/stored-override';
import { resets } from '../limiter/usage';
import { storeDown } from '../stores/store-access';
import { assertOption, checkFields, isWhole } from '../support/options';
import { callerKey, instantOf } from './arguments';
import { findCounters, prefixesOf, seriesOf, type Found } from './stored-counters';

const MAX_TOP = 10_000;

export interface ListOptions {
  /** Lists the periods that held this moment. Default: now. */
  at?: Instant;
  /** Lists this key's kept periods, newest first. */
  key?: string | number;
  /** Lists only the keys that start with this. */
  prefix?: string;
  /** Lists only this many, the largest first. At most 10,000. */
  top?: number;
}

/** One caller's usage of one limit in one period. */
export interface UsageRow {
  /** `null` if the store has only a hash of it. */
  key: string | null;
  hash?: string;
  /** The caller had no key, and `key` is its address. */
  anonymous?: true;
  used: number;
  /** Of a billed limit, the highest that the period was charged under. Missing if it is not known. */
  limit?: number;
  /** How much of `used` is past `limit`. */
  overage?: number;
  /** The period's bounds, in RFC 3339. */
  start?: string;
  reset?: string;
}

export async function* listUsage(
  config: GateConfig,
  limit: GateLimit,
  options: ListOptions,
): AsyncGenerator<UsageRow> {
  checkFields(options, ['at', 'key', 'prefix', 'top'], "gate.list's options");
  const { prefix = '', top } = options;
  const key = options.key === undefined ? undefined : callerKey(config, limit, options.key);
  assertOption(typeof prefix === 'string', 'prefix', 'a string', prefix);
  const isTop = top === undefined || (isWhole(top, 1) && top <= MAX_TOP);
  assertOption(isTop, 'top', `a whole number from 1 to ${MAX_TOP}`, top);
  config.store.assertHas('list', 'gate.list');
  await config.store.clockSync;
  await config.overrides?.apply([]); // A row's limit needs them to be fresh.
  const nowMs = config.store.now();
  const givenMs = instantOf(options.at, 'at');
  if (givenMs !== undefined) checkKept(limit, givenMs, nowMs);
  // A key's history is all of its kept periods.
  const isHistory = key !== undefined && givenMs === undefined && limit.keepMs > 0;
  const atMs = isHistory ? undefined : (givenMs ?? nowMs);
  const query = { least: 0 };

  async function* pages(): AsyncGenerator<Found[]> {
    for (const series of seriesOf(limit)) {
      const isCalendar = series.algorithm === 'calendar';
      const hints = {
        key,
        get least(): number {
          return isCalendar ? Math.max(1, query.least) : 0;
        },
      };
      for await (const page of findCounters(
        config,
        limit,
        series,
        prefixesOf(series, atMs),
        hints,
      )) {
        const wanted = page.filter((found) => prefix === '' || found.key?.startsWith(prefix));
        const counted = isCalendar ? wanted : await withTallies(config, series, wanted, nowMs);
        const isWanted = ({ used, startMs, endMs }: Found): boolean =>
          used > 0 &&
          (!isCalendar ||
            (atMs === undefined ? nowMs < endMs + limit.keepMs : startMs <= atMs && atMs < endMs));
        yield counted.filter(isWanted);
      }
    }
  }

  const toRow = (found: Found): UsageRow => rowOf(found, config, limit, nowMs);
  if (top === undefined && key === undefined) {
    for await (const page of pages()) for (const found of page) yield toRow(found);
    return;
  }
  let kept: Found[] = [];
  for await (const page of pages()) {
    if (page.length === 0) continue;
    kept = kept.concat(page);
    if (top === undefined || kept.length < top) continue;
    kept = kept.sort(byUsage).slice(0, top);
    query.least = kept[top - 1].used + 1;
  }
  yield* kept.sort(top === undefined ? (a, b) => b.startMs - a.startMs : byUsage).map(toRow);
}

function byUsage(a: Found, b: Found): number {
  return b.used - a.used;
}

/** Where callers have periods of their own, a list is given only while every one of those is kept. */
function checkKept(limit: GateLimit, atMs: number, nowMs: number): void {
  const { series, timeZone, keepMs, options } = limit;
  if (!hasHistory(limit, series)) throw notKept(atMs);
  const hasOwnPeriods = options.anchor !== undefined || typeof options.timeZone === 'function';
  const endMs = hasOwnPeriods ? atMs + GRACE_MS : series.at(atMs, timeZone).endMs;
  if (nowMs >= endMs + keepMs) throw notKept(atMs, keepMs > 0 ? limit : undefined);
}

/** A listing has no figures for smooth limits and slots, so they are read. */
async function withTallies(
  { store }: GateConfig,
  series: Series,
  page: readonly Found[],
  nowMs: number,
): Promise<Found[]> {
  const window = series.at(nowMs);
  const counters = page.map(({ counter }): Counter => ({ ...counter, window, period: undefined }));
  const tallies =
    counters.length > 0 ? await store.ask(() => store.store.read(counters, nowMs)) : [];
  if (store.isDown) throw storeDown();
  return page.flatMap((found, i) => {
    // A sliding limit's caller can be found in two windows, and is given for the later one.
    const isEarlier = found.counter.window.id !== window.id;
    if (isEarlier && (tallies[i] as readonly number[])[0] > 0) return [];
    return { ...found, used: usedOf(tallies[i], window, nowMs) };
  });
}

function rowOf(found: Found, config: GateConfig, limit: GateLimit, nowMs: number): UsageRow {
  const { key, used, startMs, endMs, series } = found;
  const row: UsageRow = key === null ? { key, hash: found.hash, used } : { key, used };
  if (series !== limit.series) row.anonymous = true;
  const amount = found.allowance ?? fixedAmount(config, limit, key, nowMs < endMs);
  if (amount !== undefined) {
    Object.assign(row, { limit: amount, overage: Math.max(0, used - amount) });
  }
  if (resets(limit) && series.algorithm === 'calendar' && found.hasExactBounds) {
    Object.assign(row, { start: rfc3339(startMs), reset: rfc3339(endMs) });
  }
  return row;
}

/** A limit's amount, unless that depends on the request. */
function fixedAmount(
  { overrides }: GateConfig,
  { storedAs, options, series }: GateLimit,
  key: string | null,
  isCurrent: boolean,
): number | undefined {
  const { burst, concurrent, limit = concurrent } = options;
  if (burst !== undefined) return typeof burst === 'number' ? burst : undefined;
  if (typeof limit !== 'number') return undefined;
  const applies = key !== null && (isCurrent || isWindowless(series.algorithm));
  return applies && overrides ? overrides.find(storedAs, key).reduce(overridden, limit) : limit;
}
