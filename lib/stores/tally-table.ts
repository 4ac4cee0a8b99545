import { randomUUID } from 'node:crypto';
import type { CounterState } from '../counters/charge-rules';
import {
  digest,
  GRACE_MS,
  openCounter,
  type Counter,
  type PeriodRecord,
  type Window,
} from '../counters/counter';
import type { Leases } from '../counters/leases';
import { isWindowless } from '../counters/series';
import { emptyAtMs, expiryMs, steppedBack, type Stored } from '../counters/stored';
import { detached } from '../support/text';

const MIN_SHARED_COUNTERS = 65_536;
/** How many buckets a newcomer to a full page looks at, in search of one that has refilled. */
const SEARCH_LENGTH = 32;

/** The counters of one window. Empty ones are not kept. */
export interface WindowCounters {
  /** By the caller's key. */
  readonly own: Map<string, Stored>;
  /** Those of the callers who found `own` full. */
  shared: Map<string, Stored> | undefined;
  /** By the caller's key. */
  periods: Map<string, PeriodRecord> | undefined;
  expiresMs: number;
  /** Buckets and leases expire one by one: this is how far the search for empty ones has got. */
  cursor: Iterator<[string, Stored]> | undefined;
}

/** A counter's state, and where it is kept. */
export interface TableState extends CounterState {
  /** Set if the caller has no counter of its own. */
  sharedName: string | undefined;
}

/**
 * Stored values in this process. A window's counters share one map, which is dropped whole when it
 * expires, so there are no timers and nothing to walk through at a window's end.
 */
export class TallyTable {
  private readonly pages = new Map<string, WindowCounters>();
  private nextExpiryMs = Infinity;
  /** Secret, so that nobody can choose whose counter to share. */
  private seed: string | undefined;
  /** One charge asks for the same key several times. */
  private hashed: { key: string; place: number } | undefined;
  private lastCopy = '';

  /** @param expiryOf When a window's counts may be dropped. */
  constructor(
    private readonly maxKeys: number,
    private readonly expiryOf = (window: Window): number => window.expiresMs,
  ) {}

  /** The callers' own counts in a calendar window, for reading and changing those that are there. */
  counts(window: Window, nowMs: number): Map<string, number> | undefined {
    const page = window.algorithm === 'calendar' ? this.page(window.id, nowMs) : undefined;
    if (page === undefined) return undefined;
    if (window.expiresMs > page.expiresMs) this.keep(window.id, this.expiryOf(window));
    return page.own as Map<string, number>;
  }

  /**
   * A caller keeps using its shared counter until that is empty, since the count may be its own
   * usage.
   */
  find(counter: Counter, nowMs: number): TableState {
    const { window, key, hold } = counter;
    const page = this.page(window.id, nowMs);
    const before = window.algorithm === 'sliding' ? this.pages.get(window.previousId) : undefined;
    const previous = before?.own.get(key) ?? before?.shared?.get(this.sharedName(counter));
    const state: TableState = {
      counter,
      previous,
      stored: page?.own.get(key),
      holds: hold && (this.pages.get(hold.window.id)?.own.get(key) as Leases | undefined),
      period: counter.period && page?.periods?.get(key),
      sharedName: undefined,
    };
    if (state.stored === undefined && page?.shared) {
      const sharedName = this.sharedName(counter);
      const stored = page.shared.get(sharedName);
      if (!isEmpty(stored, window, nowMs)) Object.assign(state, { stored, sharedName });
    }
    // A process has one clock, so if a bucket's time is ahead at all, the clock has stepped back.
    const current = steppedBack(state.stored, counter, nowMs, 0);
    if (current !== state.stored) this.write(Object.assign(state, { stored: current }), nowMs);
    return state;
  }

  /** Whether the window has room for one more caller, among `maxKeys`. */
  hasRoom(window: Window, nowMs: number, maxKeys = this.maxKeys): boolean {
    const page = this.pages.get(window.id);
    if (page === undefined || page.own.size < maxKeys) return true;
    if (isWindowless(window.algorithm)) dropEmpty(page, window, nowMs, SEARCH_LENGTH);
    return page.own.size < maxKeys;
  }

  /** Buckets share only with those that refill at their own rate. */
  sharedName({ key, refill }: Counter): string {
    if (key !== this.hashed?.key) {
      const hash = parseInt(digest((this.seed ??= randomUUID()) + key).slice(0, 8), 16);
      this.hashed = { key, place: hash % Math.max(this.maxKeys, MIN_SHARED_COUNTERS) };
    }
    return [this.hashed.place, refill].join();
  }

  /** Keeps a state that `find` gave, and that has been changed since. */
  write({ counter, stored, holds, period, sharedName }: TableState, nowMs: number): void {
    const { window, key, hold } = counter;
    if (hold && holds) {
      const live = holds.count(nowMs) > 0 ? holds : undefined;
      this.put(openCounter(hold.window, key), live, undefined, nowMs);
    }
    const page = this.put(counter, stored, sharedName, nowMs);
    if (stored === undefined) this.pages.get(window.id)?.periods?.delete(key);
    else if (page && period && !sharedName && page.periods?.get(key) !== period) {
      const kept = period.key === undefined ? period : { ...period, key: detached(period.key) };
      (page.periods ??= new Map()).set(this.copyOf(key), kept);
    }
  }

  /** The pages of the windows whose ids, with the colon after them, start with one of `prefixes`. */
  pagesUnder(
    prefixes: readonly string[],
    nowMs: number,
  ): [windowId: string, page: WindowCounters][] {
    this.dropExpired(nowMs);
    return [...this.pages].filter(([id]) => prefixes.some((it) => `${id}:`.startsWith(it)));
  }

  /**
   * A shared count cannot be reset, because others use it. The caller gets a count of 0 of its own.
   */
  delete(counter: Counter): void {
    const { window, key } = counter;
    const page = this.pages.get(window.id);
    const isCountShared = typeof page?.shared?.get(this.sharedName(counter)) === 'number';
    if (isCountShared) page?.own.set(detached(key), 0);
    else page?.own.delete(key);
    page?.periods?.delete(key);
  }

  dropShared(): void {
    for (const page of this.pages.values()) page.shared = undefined;
  }

  private put(
    { window, key }: Counter,
    stored: Stored,
    sharedName: string | undefined,
    nowMs: number,
  ): WindowCounters | undefined {
    if (stored === undefined) {
      const page = this.pages.get(window.id);
      return void (sharedName ? page?.shared?.delete(sharedName) : page?.own.delete(key));
    }
    const isCount = typeof stored === 'number';
    const page = this.keep(window.id, isCount ? this.expiryOf(window) : expiryMs(stored, window));
    const isNew = !page.own.has(key);
    if (sharedName) (page.shared ??= new Map()).set(sharedName, stored);
    else page.own.set(isNew ? this.copyOf(key) : key, stored);
    if (!isCount) dropEmpty(page, window, nowMs - GRACE_MS, isNew ? 2 : 1);
    return page;
  }

  /** A new caller's counters share one copy of its key, which saves memory and misses of the CPU's cache. */
  private copyOf(key: string): string {
    return key === this.lastCopy ? this.lastCopy : (this.lastCopy = detached(key));
  }

  private page(id: string, nowMs: number): WindowCounters | undefined {
    if (nowMs >= this.nextExpiryMs) this.dropExpired(nowMs);
    return this.pages.get(id);
  }

  /** The page, made if need be, which will last until `expiresMs` at least. */
  private keep(id: string, expiresMs: number): WindowCounters {
    let page = this.pages.get(id);
    if (page === undefined) {
      page = {
        own: new Map(),
        shared: undefined,
        periods: undefined,
        expiresMs,
        cursor: undefined,
      };
      this.pages.set(id, page);
      this.nextExpiryMs = Math.min(this.nextExpiryMs, expiresMs);
    } else if (expiresMs > page.expiresMs) page.expiresMs = expiresMs;
    return page;
  }

  private dropExpired(nowMs: number): void {
    this.nextExpiryMs = Infinity;
    for (const [id, { expiresMs }] of this.pages) {
      if (nowMs >= expiresMs) this.pages.delete(id);
      else this.nextExpiryMs = Math.min(this.nextExpiryMs, expiresMs);
    }
  }
}

function isEmpty(stored: Stored, window: Window, nowMs: number): boolean {
  return typeof stored === 'object' ? emptyAtMs(stored, window) <= nowMs : stored === undefined;
}

/** Looks at the next `count` counters, and drops those that were empty by `byMs`. */
function dropEmpty(page: WindowCounters, window: Window, byMs: number, count: number): void {
  page.cursor ??= page.own.entries();
  for (let left = Math.min(count, page.own.size); left > 0; left--) {
    let next = page.cursor.next();
    if (next.done) next = (page.cursor = page.own.entries()).next();
    const [key, stored] = next.value as [string, Stored];
    if (isEmpty(stored, window, byMs)) page.own.delete(key);
  }
}
