import { counterId, digest, type Counter } from '../../counters/counter';
import { chargeInTurn, type PartialStore } from '../in-turn';
import { allResumable, repeatable, resumable } from '../retry';
import type { ChargeResult, Store } from '../store';
import { Adder } from './adder';
import { checkBackend, type FlexibleLimiter } from './backend';

export type { FlexibleLimiter };

/**
 * Counts wherever a rate-limiter-flexible limiter does: PostgreSQL, MySQL, SQLite, MongoDB and
 * others. The limiter's own `points` and `duration` play no part.
 */
export function flexibleStore(limiter: FlexibleLimiter): Store {
  return new FlexibleStore(limiter, checkBackend(limiter));
}

/** Hashed whole, because SQL keys are short and MySQL's ignore case. */
const keyOf = (counter: Counter): string => `v1:${digest(counterId(counter))}`;

class FlexibleStore implements Store, PartialStore {
  private readonly adder: Adder;

  constructor(
    private readonly limiter: FlexibleLimiter,
    readonly maxLifetimeMs: number,
  ) {
    this.adder = new Adder(limiter);
  }

  charge(counters: readonly Counter[], nowMs: number): Promise<ChargeResult> {
    const groups = counters.map((counter) => [counter]);
    return chargeInTurn(this, counters, groups, nowMs);
  }

  /** The backends cannot add on a condition, so this adds, looks, and takes back an excess. */
  chargeGroup([counter]: readonly Counter[], nowMs: number): Promise<ChargeResult> {
    const { cost, limit } = counter;
    return resumable(this.add(counter, cost, nowMs), (total) => {
      if (total <= limit) return { charged: true, used: [Math.max(0, total)] };
      const refused = { charged: false, used: [total - cost] };
      return resumable(this.subtract(counter, cost, nowMs), () => refused);
    });
  }

  refund(counters: readonly Counter[], nowMs: number): Promise<void> {
    // Reading first spares a counter that was reset from being negative even for a moment.
    const refundOne = (counter: Counter): Promise<void> =>
      resumable(
        repeatable(() => this.held(counter)),
        (held) => this.subtract(counter, Math.min(held, counter.cost), nowMs),
      );
    return allResumable(counters.map(refundOne));
  }

  read(counters: readonly Counter[]): Promise<number[]> {
    return Promise.all(counters.map((counter) => this.held(counter)));
  }

  async reset(counters: readonly Counter[]): Promise<void> {
    await Promise.all(counters.map((counter) => this.limiter.delete(keyOf(counter))));
  }

  private async held(counter: Counter): Promise<number> {
    const points = await this.limiter.get(keyOf(counter));
    return Math.max(0, Number(points?.consumedPoints ?? 0));
  }

  private add(counter: Counter, amount: number, nowMs: number): Promise<number> {
    const lifetimeSec = Math.max(1, Math.ceil((counter.window.expiresMs - nowMs) / 1000));
    return this.adder.add(keyOf(counter), amount, lifetimeSec);
  }

  /** Puts back whatever part of `amount` took the counter below zero. */
  private subtract(counter: Counter, amount: number, nowMs: number): Promise<void> {
    if (amount === 0) return Promise.resolve();
    return resumable(this.add(counter, -amount, nowMs), (total) => {
      if (total >= 0) return;
      return resumable(this.add(counter, Math.min(amount, -total), nowMs), () => {});
    });
  }
}
