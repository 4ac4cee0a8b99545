import { lengthMs, type BucketTally } from '../counters/algorithms';
import { sum } from './chain';
import { ceilingOf } from './counters';
import type { LimitResult } from './limit';

/**
 * The room that one key is expected to have in one chain: the store's last answer, less the charges
 * sent since. It only chooses when to ask. The store decides each charge.
 */
export class Forecast {
  /** What a token bucket regains each millisecond. Other limits show new room only in an answer. */
  refill = 0;
  /** Amounts are multiplied by this, as in a bucket's tally, so that they stay whole. */
  private scale = 1;
  private capacity = 0;
  private room = 0;
  private atMs = 0;
  /** The sum of all corrections, so that two answers do not correct the same error twice. */
  private corrected = 0;

  /** Takes a cost that is being sent. Gives a mark to pass to `learn` with its answer. */
  take(cost: number, nowMs: number): number {
    this.room = this.roomAt(nowMs) - cost * this.scale;
    this.atMs = nowMs;
    return this.room - this.corrected;
  }

  /** Without a mark, the answer replaces the forecast. */
  learn(results: readonly LimitResult[], nowMs: number, mark?: number): void {
    const [{ window, tally }] = results;
    const bucket = window.algorithm === 'token-bucket' ? (tally as BucketTally) : undefined;
    const scale = (this.scale = bucket ? lengthMs(window) : 1);
    const sizes = results.map(({ input }) => Math.min(ceilingOf(input), 2 ** 52) * scale);
    const free = results.map(({ used }, i) => Math.max(0, sizes[i] - used));
    const held = sum(results.map(({ reserved }) => reserved)) * scale;
    const room = (bucket ? sizes[0] - bucket[0] : sum(free)) - held;
    [this.capacity, this.refill] = [sum(sizes), bucket?.[1] ?? 0];
    if (mark === undefined) [this.room, this.atMs] = [room, nowMs];
    else this.correct((room - mark - this.corrected) / scale);
  }

  correct(amount: number): void {
    this.room += Math.round(amount * this.scale);
    this.corrected += Math.round(amount * this.scale);
  }

  /** How long until `cost` fits. `Infinity` if only the store can tell. */
  delayMs(cost: number, nowMs: number): number {
    const lacking = cost * this.scale - this.roomAt(nowMs);
    return lacking > 0 ? Math.ceil(lacking / this.refill) : 0;
  }

  private roomAt(nowMs: number): number {
    return Math.min(this.capacity, this.room + Math.max(0, nowMs - this.atMs) * this.refill);
  }
}
