import { counterId, digest, type Counter } from '../../counters/counter';
import { chargeInTurn, type PartialStore } from '../in-turn';
import { overflowRejection } from '../rejection';
import { allResumable, repeatable, resumable } from '../retry';
import type { ChargeResult, Store } from '../store';
import { Adder } from './adder';
import { checkBackend, type Capacity, type FlexibleLimiter } from './backend';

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
  readonly maxLifetimeMs: number;
  readonly maxCount: number;
  readonly timeoutMs: number;
  readonly chargesInTurn = true;
  replyCount = 0;
  private readonly adder: Adder;

  constructor(
    private readonly limiter: FlexibleLimiter,
    capacity: Capacity,
  ) {
    this.maxLifetimeMs = capacity.maxLifetimeMs;
    this.maxCount = capacity.maxCount;
    this.timeoutMs = capacity.timeoutMs;
    this.adder = new Adder(limiter, this.maxCount);
  }

  charge(counters: readonly Counter[], nowMs: number): Promise<ChargeResult> {
    const groups = counters.map((counter) => [counter]);
    return chargeInTurn(this, counters, groups, nowMs);
  }

  /** The backends cannot add on a condition, so this adds, looks, and takes back an excess. */
  chargeGroup([counter]: readonly Counter[], nowMs: number): Promise<ChargeResult> {
    const { cost, limit } = counter;
    const refuse = (held: number): ChargeResult => {
      if (limit > this.maxCount) throw overflowRejection(counter, this.maxCount);
      return { charged: false, used: [held] };
    };
    return resumable(this.add(counter, cost, nowMs), (total) => {
      if (total <= Math.min(limit, this.maxCount)) {
        return { charged: true, used: [Math.max(0, total)] };
      }
      if (total === Infinity) {
        return resumable(
          repeatable(() => this.held(counter)),
          refuse,
        );
      }
      return resumable(this.subtract(counter, cost, nowMs), () => refuse(total - cost));
    });
  }

  undo(counters: readonly Counter[], nowMs: number): Promise<void> {
    return allResumable(counters.map((counter) => this.subtract(counter, counter.cost, nowMs)));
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

  async readRest(counters: readonly Counter[]): Promise<{ used: number[] }> {
    return { used: await this.read(counters) };
  }

  async reset(counters: readonly Counter[]): Promise<void> {
    await Promise.all(counters.map((counter) => this.limiter.delete(keyOf(counter))));
  }

  private async held(counter: Counter): Promise<number> {
    const points = await this.limiter.get(keyOf(counter));
    this.replyCount++;
    return Math.max(0, Number(points?.consumedPoints ?? 0));
  }

  private add(counter: Counter, amount: number, nowMs: number): Promise<number> {
    const lifetimeSec = Math.max(1, Math.ceil((counter.window.expiresMs - nowMs) / 1000));
    return this.adder.add(keyOf(counter), amount, lifetimeSec).then((total) => {
      this.replyCount++;
      return total;
    });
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
