import { GRACE_MS, type Window } from './counter';
import { addPeriods, DAY_MS, meanLengthMs, windowStart, type RepeatingPeriod } from './period';
import { Series } from './series';
import type { TimeZone } from './time-zone';

/** How much later than in UTC the same date, or the same anchored period, can end in some zone. */
const DATE_SLACK_MS = DAY_MS;
const ANCHOR_SLACK_MS = 5 * DAY_MS;
const MAX_IDS = 1000;
const MAX_LISTED_DAYS = 100;

/**
 * Days, weeks, months or years that begin at local midnight. A window is named by its dates, just as
 * in UTC, so a caller who changes zone finds the same count for the same date.
 */
export class ZonedSeries extends Series {
  private readonly latest = new WeakMap<TimeZone, Window>();

  constructor(names: readonly string[], period: RepeatingPeriod, keepMs: number) {
    super(names, period, 'calendar', 1, keepMs + DATE_SLACK_MS);
  }

  override at(nowMs: number, zone?: TimeZone): Window {
    if (zone === undefined) return super.at(nowMs);
    const latest = this.latest.get(zone);
    if (latest && nowMs >= latest.startMs && nowMs < latest.endMs) return latest;
    const localMs = zone.localTime(nowMs);
    const start = (shift: number): number => zone.instant(windowStart(this.period, localMs, shift));
    const { number, startMs, endMs } = locate(start, 0, nowMs);
    const window = { ...this.shifted(localMs, number), startMs, endMs };
    this.latest.set(zone, window);
    return window;
  }

  override idsAt(atMs: number): string[] {
    const times = [atMs - DATE_SLACK_MS, atMs, atMs + DATE_SLACK_MS];
    return [...new Set(times.map((ms) => this.shifted(ms, 0).id))];
  }
}

/**
 * Periods of whole days, counted from each caller's own anchor. A window is named by the day on
 * which it would start in UTC, whatever the zone, so any number of callers share a few names. The
 * anchor itself goes into the counter's key.
 */
export class AnchoredSeries extends Series {
  declare readonly period: RepeatingPeriod;
  private readonly ids = new Map<number, string>();
  private readonly longestMs: number;

  constructor(names: readonly string[], period: RepeatingPeriod, keepMs: number) {
    super([...names, 'anchored'], period, 'calendar', 1, keepMs + ANCHOR_SLACK_MS);
    this.longestMs = Math.ceil(meanLengthMs(period) / DAY_MS) * DAY_MS;
  }

  override at(nowMs: number, zone?: TimeZone, anchorMs = 0): Window {
    const { period, longestMs } = this;
    const localMs = zone ? zone.localTime(anchorMs) : anchorMs;
    const start = (count: number): number =>
      zone && count !== 0
        ? zone.instant(addPeriods(localMs, period, count))
        : addPeriods(anchorMs, period, count);
    const guess = Math.floor((nowMs - anchorMs) / meanLengthMs(period));
    const { number, startMs, endMs } = locate(start, guess, nowMs);
    const day = Math.floor(addPeriods(anchorMs, period, number) / DAY_MS);
    const id = this.idOf(day);
    const expiresMs = day * DAY_MS + longestMs + this.keepMs + GRACE_MS;
    return {
      id,
      previousId: id,
      algorithm: 'calendar',
      startMs,
      endMs,
      nextEndMs: endMs,
      expiresMs,
    };
  }

  override idsAt(atMs: number): string[] {
    const { longestMs } = this;
    const first = Math.floor((atMs - longestMs - ANCHOR_SLACK_MS) / DAY_MS);
    const length = (longestMs + 2 * ANCHOR_SLACK_MS) / DAY_MS + 1;
    // Past that, it is quicker to look at all of the series.
    return length > MAX_LISTED_DAYS
      ? [this.id]
      : Array.from({ length }, (_, i) => this.idOf(first + i));
  }

  /** Reuses each id string, so that a store's Map does not have to hash it again. */
  private idOf(day: number): string {
    let id = this.ids.get(day);
    if (id === undefined) {
      if (this.ids.size >= MAX_IDS) this.ids.clear();
      this.ids.set(day, (id = [this.id, (day * DAY_MS) / 1000].join(':')));
    }
    return id;
  }
}

/** Finds the window that holds `nowMs`, from a guess at its number. */
function locate(
  start: (number: number) => number,
  guess: number,
  nowMs: number,
): { number: number; startMs: number; endMs: number } {
  let number = guess;
  let startMs = start(number);
  while (nowMs < startMs) startMs = start(--number);
  let endMs = start(number + 1);
  while (nowMs >= endMs) {
    startMs = endMs;
    endMs = start(++number + 1);
  }
  return { number, startMs, endMs };
}
