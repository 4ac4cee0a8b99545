import { lengthMs } from '../../counters/algorithms';
import { counterId, withCost, type Counter } from '../../counters/counter';
import { isWindowless } from '../../counters/series';
import type { LocalFallback } from './local-fallback';

interface Change {
  /** Its `cost` is the net amount, which is negative where refunds outweigh charges. */
  readonly counter: Counter;
  readonly atMs: number;
  /** A slot that the store has never heard of, and so need not be told to free. */
  readonly isUnsent: boolean;
}

/** What one partition of the store must be told: one change for each counter, or each slot. */
export class Unsynced {
  private readonly changes = new Map<string, Change>();

  constructor(private readonly local: LocalFallback) {}

  get size(): number {
    return this.changes.size;
  }

  get hasUsage(): boolean {
    return [...this.changes.values()].some(({ counter }) => isUsage(counter));
  }

  has(counter: Counter): boolean {
    return this.size > 0 && this.changes.has(idOf(counter));
  }

  /** Notes that the store lacks these costs (1), or holds them and should not (-1). */
  add(counters: readonly Counter[], sign: number, atMs: number): void {
    for (const counter of counters) {
      if (counter.cost === 0) continue;
      const id = idOf(counter);
      const before = this.changes.get(id);
      // A renewal, unlike a first charge, is held to no limit.
      const isUnsent = before?.isUnsent ?? (sign > 0 && counter.limit !== Infinity);
      const slotCost = sign < 0 && isUnsent ? 0 : sign;
      const cost = isSlot(counter) ? slotCost : (before?.counter.cost ?? 0) + sign * counter.cost;
      if (cost === 0) this.delete(id);
      else {
        if (before === undefined) this.local.unsyncedCount++;
        this.changes.set(id, { counter: withCost(counter, cost), atMs, isUnsent });
      }
    }
  }

  /** Gives up the oldest `count` changes, less what time has cancelled, for the caller to write. */
  take(count: number, nowMs: number): Counter[] {
    const taken: Counter[] = [];
    for (const [id, change] of this.changes) {
      if (count-- === 0) break;
      this.delete(id);
      const cost = this.due(change, nowMs);
      if (cost !== 0) taken.push(withCost(change.counter, cost));
    }
    return taken;
  }

  dropExpired(nowMs: number): void {
    for (const [id, change] of this.changes) if (this.due(change, nowMs) === 0) this.delete(id);
  }

  forget(counter: Counter): void {
    const { window } = counter;
    this.delete(idOf(counter));
    if (window.algorithm !== 'sliding') return;
    this.delete(idOf({ ...counter, window: { ...window, id: window.previousId } }));
  }

  private delete(id: string): void {
    if (this.changes.delete(id)) this.local.unsyncedCount--;
  }

  private due({ counter, atMs }: Change, nowMs: number): number {
    const { window, cost } = counter;
    if (cost > 0) return this.local.stillHeld(counter, nowMs);
    const runsOut = isWindowless(window.algorithm);
    return nowMs < (runsOut ? atMs + lengthMs(window) : window.expiresMs) ? cost : 0;
  }
}

export function isSlot({ window }: Counter): boolean {
  return window.algorithm === 'concurrent';
}

/** Slots are no usage: those that are never written lapse by themselves. */
export function isUsage(counter: Counter): boolean {
  return counter.cost !== 0 && !isSlot(counter);
}

function idOf(counter: Counter): string {
  return isSlot(counter) ? `${counterId(counter)} ${counter.holder}` : counterId(counter);
}
