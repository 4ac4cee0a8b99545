import { charged, fits, stillHeld, usedOf } from '../../counters/algorithms';
import { counterId, withCost, type Counter, type Tally } from '../../counters/counter';
import type { ChargeResult } from '../store';
import { TallyTable } from '../tally-table';

/**
 * Limits in place of a store that is down: it holds the usage last seen there, and what the store
 * is owed for requests decided since. Both are bounded by `maxKeys`.
 */
export class StandIn {
  private readonly table: TallyTable;
  /** By counter id. The `cost` is the net amount, negative where refunds outweigh charges. */
  private readonly debts = new Map<string, Counter>();

  constructor(private readonly maxKeys: number) {
    this.table = new TallyTable(maxKeys);
  }

  get debtCount(): number {
    return this.debts.size;
  }

  remember(counters: readonly Counter[], used: readonly Tally[], nowMs: number): void {
    for (let i = 0; i < counters.length; i++) this.table.copy(counters[i], used[i], nowMs);
  }

  /** `remember` for a reply that knows nothing of what was admitted here while it was on its way. */
  rememberLate(counters: readonly Counter[], result: ChargeResult, nowMs: number): void {
    counters.forEach((counter, i) => {
      const before = this.table.get(counter, nowMs);
      const here = result.charged ? charged(before, counter) : before;
      const there = result.used[i];
      const isMore = usedOf(there, counter.window, nowMs) > usedOf(here, counter.window, nowMs);
      this.table.copy(counter, isMore ? there : here, nowMs);
    });
  }

  read(counters: readonly Counter[], nowMs: number): Tally[] {
    return counters.map((counter) => this.table.get(counter, nowMs));
  }

  /** Decides a charge. What the store is then owed is for the caller to say. */
  charge(counters: readonly Counter[], nowMs: number): ChargeResult {
    const before = this.read(counters, nowMs);
    if (!counters.every((counter, i) => fits(before[i], counter, nowMs))) {
      return { charged: false, used: before };
    }
    if (!counters.every((counter) => counter.cost === 0 || this.canOwe(counter))) {
      return { charged: false, used: before, full: true };
    }
    const used = counters.map((counter, i) => charged(before[i], counter));
    counters.forEach((counter, i) => this.table.set(counter, used[i], nowMs));
    return { charged: true, used };
  }

  refund(counters: readonly Counter[], nowMs: number): void {
    for (const counter of counters) this.table.refund(counter, nowMs);
  }

  forget(counters: readonly Counter[]): void {
    for (const counter of counters) {
      this.table.delete(counter);
      this.debts.delete(counterId(counter));
    }
  }

  /** Notes that the store lacks these costs (1), or holds them and should not (-1). */
  owe(counters: readonly Counter[], sign: 1 | -1): void {
    for (const counter of counters) {
      const id = counterId(counter);
      const cost = (this.debts.get(id)?.cost ?? 0) + sign * counter.cost;
      if (cost === 0) this.debts.delete(id);
      else this.debts.set(id, withCost(counter, cost));
    }
  }

  /** Drops the debts that time has cancelled. */
  dropExpiredDebts(nowMs: number): void {
    for (const [id, debt] of this.debts) if (this.due(debt, nowMs) === 0) this.debts.delete(id);
  }

  /** Gives up the oldest `count` debts, for the caller to pay. */
  takeDebts(count: number, nowMs: number): Counter[] {
    const taken: Counter[] = [];
    for (const [id, debt] of this.debts) {
      if (taken.length === count) break;
      this.debts.delete(id);
      const cost = this.due(debt, nowMs);
      if (cost !== 0) taken.push(withCost(debt, cost));
    }
    return taken;
  }

  private canOwe(counter: Counter): boolean {
    return this.debts.size < this.maxKeys || this.debts.has(counterId(counter));
  }

  private due(debt: Counter, nowMs: number): number {
    const { window, cost } = debt;
    if (window.algorithm !== 'token-bucket') return nowMs < window.expiresMs ? cost : 0;
    if (cost < 0) return nowMs < window.endMs ? cost : 0;
    return stillHeld(this.table.get(debt, nowMs), debt, cost, nowMs);
  }
}
