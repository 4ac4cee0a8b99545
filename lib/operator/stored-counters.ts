// Turns what a store lists back into callers and periods.
import type { StoreAccess } from '../access/store-access';
import type { GateLimit } from '../charging/compile-limit';
import {
  digest,
  isPlainKey,
  type AlgorithmName,
  type Counter,
  type Window,
} from '../counters/counter';
import { parseGrantKey } from '../counters/grant';
import { boundedKey, HASH_MARK, prefixableKey } from '../counters/key';
import { AnchoredSeries, ZonedSeries } from '../counters/local-series';
import { DAY_MS, type Period } from '../counters/period';
import { idPrefix, Series } from '../counters/series';
import { counterOf, windowOf } from '../limiter/counters';
import type { LimitInput } from '../limiter/limit';
import type { ListedCounter, ListQuery } from '../stores/store';
import { ask, isSharded } from './store-calls';

/** The series in which an anchor, a grant or an id comes before the caller's key. */
const PREFIXED_KINDS = ['anchored', 'grants', 'once'];

/** A stored counter, with whose it is and for which period. */
export interface Found {
  /** It may be one that the limit had under earlier settings. */
  readonly series: Series;
  /** To read or change it. */
  readonly counter: Counter;
  /** `null` if the store has only `hash`. */
  readonly key: string | null;
  readonly hash: string | undefined;
  readonly grant?: string;
  readonly used: number;
  /** The usage that its period record includes. */
  readonly included: number | undefined;
  readonly startMs: number;
  readonly endMs: number;
  /** False if the caller's zone or anchor is not recorded, so that the bounds are UTC's. */
  readonly hasExactBounds: boolean;
}

export interface Search extends Omit<ListQuery, 'key'> {
  /** Only this caller's counters are given. */
  readonly key?: string;
}

export function seriesOf({ series, anonymousSeries }: GateLimit): Series[] {
  return anonymousSeries ? [series, anonymousSeries] : [series];
}

export const isAnonymous = ({ names }: Series): boolean => names.includes('address', 2);

/** The windows of a series that can hold `atMs`. */
export function prefixesAt(series: Series, atMs: number): string[] {
  return series.idsAt(atMs).map((id) => `${id}:`);
}

/** All that is stored for a series' callers, also under another `per`, `algorithm` or `anchor`. */
export function allPrefixes(series: Series): string[] {
  const last = isAnonymous(series) ? ['address'] : [];
  const kinds = [[], ...PREFIXED_KINDS.map((kind) => [kind])];
  return kinds.map((kind) => idPrefix([...series.names.slice(0, 2), ...kind, ...last]));
}

/** What a store lists, a page at a time. It rejects if the store is down at any point. */
export async function* pagesOf(
  store: StoreAccess,
  query: ListQuery,
): AsyncGenerator<readonly ListedCounter[]> {
  const listing = store.store.list?.(query, store.now()) as AsyncIterable<ListedCounter[]>;
  const pages = listing[Symbol.asyncIterator]();
  try {
    for (;;) {
      const { done, value: page } = await ask(store, () => pages.next());
      if (done) return;
      yield page;
    }
  } finally {
    pages.return?.().catch(() => {});
  }
}

export async function* findCounters(
  store: StoreAccess,
  limit: GateLimit,
  search: Search,
): AsyncGenerator<Found[]> {
  const { key } = search;
  // A grant or an id is followed by another form of an unusual key, so that takes a second query.
  const prefixesByKey = new Map<string | undefined, string[]>();
  for (const prefix of search.prefixes) {
    const stored = key && (/\/(grants|once)\b/.test(prefix) ? prefixableKey : boundedKey)(key);
    prefixesByKey.set(stored, [...(prefixesByKey.get(stored) ?? []), prefix]);
  }
  const read = readerFor(limit);
  for (const [stored, prefixes] of prefixesByKey) {
    const query: ListQuery = {
      prefixes,
      key: stored,
      get least() {
        return search.least;
      },
    };
    for await (const page of pagesOf(store, query)) {
      const found = page.filter(({ count }) => count >= query.least).map(read);
      yield key === undefined
        ? found
        : found.flatMap((it) => (isOf(it, key) ? { ...it, key } : []));
    }
  }
}

/** Whether the input leaves its counters open: their grants, their period's bounds or their shard. */
export async function needsSearch(
  store: StoreAccess,
  { options }: GateLimit,
  { series, anchorMs, timeZone, shard, keyPrefix }: LimitInput,
): Promise<boolean> {
  if (options.grants && keyPrefix === undefined) return true;
  if (isAnonymous(series) || series.algorithm !== 'calendar') return false;
  if ((options.anchor && anchorMs === undefined) || (options.timeZone && !timeZone)) return true;
  return shard === null && store.store.list !== undefined && isSharded(store);
}

/** One key's counts in the periods that hold `atMs`. The latest is first. */
export async function findPeriods(
  store: StoreAccess,
  limit: GateLimit,
  search: Omit<Search, 'least'>,
  atMs: number,
): Promise<Found[]> {
  store.assertHas('list', 'a key without the caller that gives its zone, anchor or shard');
  const periods: Found[] = [];
  for await (const page of findCounters(store, limit, { ...search, least: 1 })) {
    periods.push(...page.filter(({ startMs, endMs }) => startMs <= atMs && atMs < endMs));
  }
  return periods.sort((a, b) => b.startMs - a.startMs);
}

/** An input's counter at `atMs`, before it has been read. */
export function unreadOf(input: LimitInput, atMs: number): Found {
  const { series, key } = input;
  const counter = { ...counterOf(input, windowOf(input, atMs)), hold: undefined };
  const { startMs, endMs } = counter.window;
  const unread = { hash: undefined, used: 0, included: undefined, hasExactBounds: true };
  const grant = input.grants && parseGrantKey(counter.key).grant;
  return { ...unread, series, counter, key, grant, startMs, endMs };
}

/** Whether it is the count of a period that is running, or that the limit still keeps. */
export function isKept({ series, endMs }: Found, { keepMs }: GateLimit, nowMs: number): boolean {
  return series.algorithm === 'calendar' && nowMs < endMs + keepMs;
}

function isOf({ key, hash }: Found, wanted: string): boolean {
  return key === wanted || (key === null && hash === digest(wanted));
}

/** Makes a function that reads a limit's listed counters. It remembers the windows that callers share. */
export function readerFor(limit: GateLimit): (listed: ListedCounter) => Found {
  const known = new Map<string, { series: Series; window: Window }>();
  return ({ windowId, key, isHashed, count, partition, period }) => {
    let shared = known.get(windowId);
    if (shared === undefined) {
      const series = seriesNamed(windowId, limit);
      known.set(windowId, (shared = { series, window: windowNamed(windowId, series, limit) }));
    }
    const { series } = shared;
    const isAnchored = series instanceof AnchoredSeries;
    const hasAnchor = isAnchored && !isHashed;
    const kind = series.names[2];
    const ownKey =
      PREFIXED_KINDS.includes(kind) && !isHashed ? key.slice(key.indexOf(':') + 1) : key;
    const isHidden = isHashed || ownKey[0] === HASH_MARK;
    const window =
      hasAnchor && !period
        ? windowNamed(windowId, series, limit, parseInt(key) * 1000)
        : shared.window;
    const { startMs, endMs } = period ?? window;
    const hasOwnZone = !isAnonymous(series) && typeof limit.options.timeZone === 'function';
    const shard = period?.key ? boundedKey(period.key) : isHashed ? undefined : ownKey;
    // Another store would keep only a hash of an unusual key from memory, so a copy must record it.
    const recordedKey = period?.key ?? (isHidden || isPlainKey(ownKey) ? undefined : ownKey);
    return {
      series,
      counter: {
        window,
        key,
        cost: 0,
        limit: Infinity,
        refill: 0,
        shard: limit.options.shardBy && !isAnonymous(series) ? undefined : shard,
        isHashed,
        partition,
        period: (period ?? recordedKey) ? { startMs, endMs, key: recordedKey } : undefined,
      },
      key: period?.key ?? (isHidden ? null : ownKey),
      hash: isHidden ? ownKey.slice(1) : undefined,
      grant: kind === 'grants' ? parseGrantKey(key).grant : undefined,
      used: count,
      included: period?.limit,
      startMs,
      endMs,
      hasExactBounds: period !== undefined || (!hasOwnZone && hasAnchor === isAnchored),
    };
  };
}

/** The limit's series that has this window, or else one with the settings that the id names. */
function seriesNamed(windowId: string, limit: GateLimit): Series {
  const present = seriesOf(limit).find(({ id }) => `${windowId}:`.startsWith(`${id}:`));
  if (present) return present;
  const [, gate, path, length, algorithm] = windowId.split(':');
  const names = [gate, ...path.split('/')].map(decodeURIComponent);
  const period = (Number(length) || length) as Period;
  const { keepMs, options } = limit;
  const isDays = typeof period === 'number' ? period % DAY_MS === 0 : period !== 'lifetime';
  if (period !== 'lifetime' && isDays && algorithm === 'calendar') {
    if (names[2] === 'anchored') return new AnchoredSeries(names.slice(0, 2), period, keepMs);
    if (options.timeZone) return new ZonedSeries(names, period, keepMs);
  }
  return new Series(names, period, algorithm as AlgorithmName, undefined, keepMs);
}

/** A window's id ends in the day on which it starts in UTC. In a zone it can start some days off. */
function windowNamed(id: string, series: Series, limit: GateLimit, anchorMs?: number): Window {
  const namedMs = Math.round(Number(id.slice(id.lastIndexOf(':') + 1)) * 1000) || 0;
  const windowAt = (halfDays: number): Window =>
    series.at(namedMs + (halfDays * DAY_MS) / 2, limit.timeZone, anchorMs ?? namedMs);
  for (let halfDays = 0; halfDays <= 12; halfDays++) {
    const window = windowAt(halfDays);
    if (window.id === id) return window;
  }
  return { ...windowAt(0), id };
}
