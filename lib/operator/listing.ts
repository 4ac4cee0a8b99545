// `gate.list`.
import { setTimeout as sleep } from 'node:timers/promises';
import type { GateLimit } from '../charging/compile-limit';
import type { GateConfig } from '../charging/gate-config';
import { usedOf } from '../counters/algorithms';
import { GRACE_MS, type Counter } from '../counters/counter';
import type { Instant } from '../counters/instant';
import type { Series } from '../counters/series';
import { hasHistory, notKept } from '../limiter/history';
import { optionError } from '../support/errors';
import { assertOption, checkFields, isWhole } from '../support/options';
import { inputsOfKey, instantOf } from './arguments';
import { ask } from './store-calls';
import {
  allPrefixes,
  findCounters,
  isKept,
  prefixesAt,
  seriesOf,
  type Found,
} from './stored-counters';
import { rowOf, type UsageRow } from './usage-row';

export type { UsageRow };

const MAX_TOP = 10_000;
/** The gate may follow its store's clock, by which the app's "now" can be a little in the future. */
const MAX_SKEW_MS = 2000;

export interface ListOptions {
  /** Lists the periods that held this moment. Default: now. */
  at?: Instant;
  /** Lists the periods whose `reset` is later than this, and has passed. */
  endedAfter?: Instant;
  /** Lists the periods whose `reset` is this or earlier. It may not be in the future. */
  endedBy?: Instant;
  /** Lists this key's kept periods, newest first. */
  key?: string | number;
  /** Lists only the keys that start with this. */
  prefix?: string;
  /** Lists only this many, the largest first. At most 10,000. */
  top?: number;
}

/** Which periods a listing is about. */
interface Periods {
  prefixesOf(series: Series): string[];
  has(found: Found): boolean;
}

export async function* listUsage(
  config: GateConfig,
  limit: GateLimit,
  options: ListOptions,
): AsyncGenerator<UsageRow> {
  const fields = ['at', 'endedAfter', 'endedBy', 'key', 'prefix', 'top'];
  checkFields(options, fields, "gate.list's options");
  const { store } = config;
  const { prefix = '', top } = options;
  const sources: { series: Series; key?: string }[] =
    options.key === undefined
      ? seriesOf(limit).map((series) => ({ series }))
      : inputsOfKey(config, limit, options.key);
  assertOption(typeof prefix === 'string', 'prefix', 'a string', prefix);
  const isTop = top === undefined || (isWhole(top, 1) && top <= MAX_TOP);
  assertOption(isTop, 'top', `a whole number from 1 to ${MAX_TOP}`, top);
  if (limit.kind === 'once') throw optionError('a limit with once has no usage to list');
  store.assertHas('list', 'gate.list');
  await store.clockSync;
  await config.overrides?.apply([]); // A row's limit needs them to be fresh.
  const isEnded = (options.endedAfter ?? options.endedBy) !== undefined;
  const periods = await (isEnded ? endedPeriods : periodsAt)(config, limit, options);
  const isCalendar = limit.series.algorithm === 'calendar';
  let least = 1;

  async function* pages(): AsyncGenerator<Found[]> {
    for (const { series, key } of sources) {
      const search = {
        key,
        prefixes: periods.prefixesOf(series),
        get least(): number {
          return isCalendar ? least : 0;
        },
      };
      for await (const page of findCounters(store, limit, search)) {
        const wanted = page.filter((found) => prefix === '' || found.key?.startsWith(prefix));
        yield isCalendar ? wanted.filter(periods.has) : await withTallies(config, series, wanted);
      }
    }
  }

  const toRow = (found: Found): UsageRow => rowOf(found, config, limit);
  if (top === undefined && options.key === undefined) {
    for await (const page of pages()) for (const found of page) yield toRow(found);
    return;
  }
  let kept: Found[] = [];
  for await (const page of pages()) {
    if (page.length === 0) continue;
    kept = kept.concat(page);
    if (top === undefined || kept.length < top) continue;
    kept = kept.sort(byUsage).slice(0, top);
    least = kept[top - 1].used + 1;
  }
  yield* kept.sort(top === undefined ? (a, b) => b.startMs - a.startMs : byUsage).map(toRow);
}

function byUsage(a: Found, b: Found): number {
  return b.used - a.used;
}

function periodsAt({ store }: GateConfig, limit: GateLimit, { at, key }: ListOptions): Periods {
  const nowMs = store.now();
  const givenMs = instantOf(at, 'at');
  if (givenMs === undefined && key !== undefined && limit.keepMs > 0) {
    return { prefixesOf: allPrefixes, has: (found) => isKept(found, limit, nowMs) };
  }
  if (givenMs !== undefined) checkKept(limit, givenMs, nowMs);
  const atMs = givenMs ?? nowMs;
  return {
    prefixesOf: (series) => prefixesAt(series, atMs),
    has: ({ startMs, endMs }) => startMs <= atMs && atMs < endMs,
  };
}

/** It rejects if a period in the range may have expired, since an invoice would then lack it. */
async function endedPeriods(
  { store }: GateConfig,
  limit: GateLimit,
  { at, endedAfter, endedBy }: ListOptions,
): Promise<Periods> {
  if (at !== undefined) throw optionError('give gate.list at, or endedAfter and endedBy, not both');
  const afterMs = instantOf(endedAfter, 'endedAfter');
  const byMs = instantOf(endedBy, 'endedBy') ?? store.now();
  if (byMs > store.now() && byMs <= store.now() + MAX_SKEW_MS) await sleep(byMs - store.now() + 2);
  const nowMs = store.now();
  assertOption(byMs <= nowMs, 'endedBy', 'now or in the past', endedBy);
  assertOption((afterMs ?? 0) <= byMs, 'endedAfter', 'no later than endedBy', endedAfter);
  const fromMs = afterMs ?? byMs;
  if (limit.keepMs === 0 || nowMs > fromMs + limit.keepMs) throw notKept(fromMs, limit);
  return {
    prefixesOf: allPrefixes,
    has(found) {
      const resetMs = Math.ceil(found.endMs / 1000) * 1000;
      return (afterMs ?? 0) < resetMs && resetMs <= byMs && isKept(found, limit, nowMs);
    },
  };
}

/** Where callers have periods of their own, a list is given only while every one of those is kept. */
function checkKept(limit: GateLimit, atMs: number, nowMs: number): void {
  const { series, timeZone, keepMs, options } = limit;
  if (!hasHistory(limit, series)) throw notKept(atMs, limit);
  const hasOwnPeriods = options.anchor !== undefined || typeof options.timeZone === 'function';
  const endMs = hasOwnPeriods ? atMs + GRACE_MS : series.at(atMs, timeZone).endMs;
  if (nowMs >= endMs + keepMs) throw notKept(atMs, limit);
}

/** A listing has no figures for smooth limits and slots, so they are read. */
async function withTallies(
  { store }: GateConfig,
  series: Series,
  page: readonly Found[],
): Promise<Found[]> {
  const nowMs = store.now();
  const window = series.at(nowMs);
  const counters = page.map(({ counter }): Counter => ({ ...counter, window, period: undefined }));
  const tallies =
    counters.length > 0 ? await ask(store, () => store.store.read(counters, nowMs)) : [];
  return page.flatMap((found, i) => {
    // A sliding limit's caller can be found in two windows, and is given for the later one.
    const isEarlier = found.counter.window.id !== window.id;
    if (isEarlier && (tallies[i] as readonly number[])[0] > 0) return [];
    const used = usedOf(tallies[i], window, nowMs);
    return used > 0 ? { ...found, used } : [];
  });
}
