import { asError } from '../../support/async';
import { retryable } from '../retry';
import { wasNotApplied, type FlexibleLimiter } from './backend';

interface Addition {
  readonly amount: number;
  readonly lifetimeSec: number;
  resolve(total: number): void;
  reject(error: unknown): void;
}

/**
 * Adds to counters. Additions that arrive while their counter is being written leave as one, so a
 * busy caller holds one connection and one row lock instead of the whole pool.
 */
export class Adder {
  private readonly queues = new Map<string, Addition[]>();

  constructor(private readonly limiter: FlexibleLimiter) {}

  /** Gives the counter's total just after this amount, which may be negative, was added. */
  add(key: string, amount: number, lifetimeSec: number): Promise<number> {
    return new Promise((resolve, reject) => {
      const addition = { amount, lifetimeSec, resolve, reject };
      const queue = this.queues.get(key);
      if (queue) queue.push(addition);
      else void this.drain(key, [addition]);
    });
  }

  private async drain(key: string, queue: Addition[]): Promise<void> {
    this.queues.set(key, queue);
    while (queue.length > 0) {
      // A write that never ends, as on a dead connection, must not hold up its counter for good.
      await new Promise<void>((resolve) => {
        const timer = setTimeout(resolve, 1000).unref();
        void this.write(key, queue.splice(0)).then(() => resolve(clearTimeout(timer)));
      });
    }
    this.queues.delete(key);
  }

  private async write(key: string, additions: readonly Addition[]): Promise<void> {
    const sum = additions.reduce((total, { amount }) => total + amount, 0);
    const options = { customDuration: additions[0].lifetimeSec };
    try {
      const { consumedPoints } = await (sum < 0
        ? this.limiter.reward(key, -sum, options)
        : this.limiter.penalty(key, sum, options));
      let total = Number(consumedPoints) - sum;
      for (const { amount, resolve } of additions) resolve((total += amount));
    } catch (error) {
      for (const { amount, lifetimeSec, reject } of additions) {
        const again = (): Promise<number> => this.add(key, amount, lifetimeSec);
        reject(wasNotApplied(asError(error)) ? retryable(error, again) : error);
      }
    }
  }
}
