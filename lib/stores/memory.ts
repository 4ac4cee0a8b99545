import type { AlgorithmName, Counter, Tally } from '../counters/counter';
import { admits, afterCharge } from '../counters/stored';
import { checkChoice, checkFields, checkPositive } from '../support/options';
import type { ChargeResult, Store } from './store';
import { TallyTable } from './tally-table';

export interface MemoryStoreOptions {
  /** The most callers that one limit counts in one window. Default: 1,000,000. */
  maxKeys?: number;
  /** What a new caller gets past `maxKeys`: a 503, or in uncounted. Default: `'deny'`. */
  whenFull?: 'deny' | 'allow';
}

/** Counts in this process, synchronously. A live counter is never evicted. */
export function memoryStore(options: MemoryStoreOptions = {}): Store {
  checkFields(options, ['maxKeys', 'whenFull'], "memoryStore's options");
  const { maxKeys = 1_000_000, whenFull = 'deny' } = options;
  checkPositive(maxKeys, 'maxKeys');
  checkChoice(whenFull, ['deny', 'allow'], 'whenFull');
  return new MemoryStore(new TallyTable(maxKeys), whenFull === 'allow');
}

export class MemoryStore implements Store {
  readonly algorithms = ['sliding', 'token-bucket', 'concurrent'] as readonly AlgorithmName[];

  constructor(
    private readonly table: TallyTable,
    private readonly allowsWhenFull: boolean,
  ) {}

  charge(counters: readonly Counter[], nowMs: number): ChargeResult {
    const { table } = this;
    const used = this.read(counters, nowMs);
    let full = false;
    for (let i = 0; i < counters.length; i++) {
      if (!admits(table.stored(counters[i], nowMs), used[i], counters[i], nowMs))
        return { charged: false, used, full: false };
    }
    for (let i = 0; i < counters.length; i++) {
      const counter = counters[i];
      if (isHeld(used[i]) || counter.cost === 0 || table.hasRoom(counter, nowMs)) continue;
      full = true;
      // A counter with no limit guards nothing, so nobody is turned away for want of it.
      const needed = !this.allowsWhenFull && counter.limit !== Infinity;
      if (needed) return { charged: false, used, full };
    }
    for (let i = 0; i < counters.length; i++) {
      const counter = counters[i];
      if (counter.cost === 0 || (full && !table.hasRoom(counter, nowMs))) continue;
      table.store(counter, afterCharge(table.stored(counter, nowMs), counter, nowMs), nowMs);
      used[i] = table.get(counter, nowMs);
    }
    return { charged: true, used, full };
  }

  add(counters: readonly Counter[], nowMs: number): ChargeResult {
    return this.charge(counters, nowMs);
  }

  refund(counters: readonly Counter[], nowMs: number): void {
    for (const counter of counters) this.table.refund(counter, nowMs);
  }

  read(counters: readonly Counter[], nowMs: number): Tally[] {
    return counters.map((counter) => this.table.get(counter, nowMs));
  }

  reset(counters: readonly Counter[]): void {
    for (const counter of counters) this.table.delete(counter);
  }
}

function isHeld(tally: Tally): tally is number {
  return typeof tally === 'number' && tally > 0;
}
