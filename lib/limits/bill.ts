import { algorithms, usedOf } from '../counters/algorithms';
import type { Counter, Tally, Window } from '../counters/counter';
import type { Series } from '../counters/series';
import type { StoreDecision } from '../stores/gate-store';
import type { MaybePromise } from '../support/async';
import type { Limit } from './limit';

/** What one request asks of one limit, and how it stands. The store sees it as a counter. */
export class Line implements Counter {
  window!: Window;
  key = '';
  cost = 0;
  limit = 0;
  refill = 0;
  shard: string | undefined = undefined;

  series: Series;
  /** The key as the app gave it. */
  caller = '';
  /** What the caller may spend in a window. */
  allowance = 0;
  /** What the caller may spend at once, if that differs. */
  burst: number | undefined = undefined;
  /** What the request costs. */
  price = 1;
  tally: Tally = 0;
  used = 0;
  /** A shadow limit would have refused the request, and so holds none of its cost. */
  wouldRefuse = false;
  /** The highest threshold that this request has reported, in percent. */
  reported = 0;

  /** @param rule The limit itself, since a counter's `limit` is its number. */
  constructor(readonly rule: Limit) {
    this.series = rule.series;
  }

  /** The most that can be in use. */
  get capacity(): number {
    const { allowance } = this;
    return allowance === 0 || allowance === Infinity ? allowance : (this.burst ?? allowance);
  }

  get remaining(): number {
    return Math.max(0, this.capacity - this.used);
  }

  /** When all of the capacity is back. */
  get resetMs(): number {
    const { tally, window } = this;
    return typeof tally === 'number' ? window.endMs : this.fallsToMs(0);
  }

  /** Makes this the counter to charge at `nowMs`. */
  prepare(nowMs: number): void {
    const window = (this.window = this.series.at(nowMs));
    const isBucket = window.algorithm === 'token-bucket';
    const isBottomless = isBucket && this.allowance === Infinity;
    this.cost = isBottomless ? 0 : this.price;
    this.refill = isBucket && !isBottomless ? this.allowance : 0;
    this.limit = this.cost === 0 || this.rule.isShadow ? Infinity : this.capacity;
  }

  record(tally: Tally, nowMs: number): void {
    this.tally = tally;
    this.used = usedOf(tally, this.window, nowMs);
  }

  /** When the request would fit. */
  fitsAtMs(): number {
    return this.fallsToMs(this.capacity - this.cost);
  }

  /** The same caller under the same limit, not yet priced or charged. */
  again(): Line {
    const { series, caller, key, shard, allowance, burst, reported } = this;
    const fields = { series, caller, key, shard, allowance, burst, reported };
    return Object.assign(new Line(this.rule), fields);
  }

  private fallsToMs(target: number): number {
    const { window } = this;
    const atMs = algorithms[window.algorithm].fallsToMs(this.tally, window, target);
    return atMs === Infinity ? window.endMs : atMs; // A bucket with a limit of 0 never refills.
  }
}

/** Why a bill was not charged. */
export type Denial =
  | { readonly reason: 'exhausted'; readonly line: Line; readonly waitSec: number }
  | { readonly reason: 'too-costly'; readonly line: Line }
  | { readonly reason: 'unavailable'; readonly waitSec: number };

/** What one request asks of one bucket, and what came of it. */
export class Bill {
  nowMs = 0;
  /** Whether the lines hold real usage. They do not while a store is down and nothing stands in. */
  isKnown = false;
  /** Set when the request was let through. */
  receipt: StoreDecision | undefined = undefined;
  denial: Denial | undefined = undefined;
  /** Whether `plan` gave a name, and `planRank` is not just the default. */
  namedPlan = false;
  isRefunded = false;
  refunding: MaybePromise<void> = undefined;

  constructor(
    readonly bucket: string,
    public lines: readonly Line[],
    /** The caller's place among the plans, once asked for. */
    public planRank: number | undefined,
  ) {}

  record(used: readonly Tally[]): void {
    const { lines, nowMs } = this;
    for (let i = 0; i < lines.length; i++) lines[i].record(used[i], nowMs);
    this.isKnown = true;
  }
}
