import { GRACE_MS, type Window } from '../counters/counter';
import type { Series } from '../counters/series';

/** Allows for the most that clocks may differ, and as much again for a call that is slow to arrive. */
const LOOK_AHEAD_MS = 2 * GRACE_MS;

/** The windows of a series in which a key's recent attempts can lie. */
export class RecentWindows {
  private soFar: readonly Window[] = [];
  private withNext: readonly Window[] = [];

  constructor(readonly series: Series) {}

  /** Latest first: the next window if a faster clock may have begun it, this one and the last. */
  at(nowMs: number): readonly Window[] {
    const { series } = this;
    const current = series.at(nowMs);
    if (current !== this.soFar[0]) {
      this.soFar = [current, series.shifted(nowMs, -1)];
      this.withNext = [series.shifted(nowMs, 1), ...this.soFar];
    }
    return current.endMs - nowMs > LOOK_AHEAD_MS ? this.soFar : this.withNext;
  }
}
