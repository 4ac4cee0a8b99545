import type { AlgorithmName, Counter, Tally, Window } from '../counters/counter';
import { admits, afterCharge, afterRefund, tallyOf } from '../counters/stored';
import { checkChoice, checkFields, checkPositive } from '../support/options';
import type { ChargeResult, Store } from './store';
import { TallyTable, type Entry } from './tally-table';

export interface MemoryStoreOptions {
  /** The most callers that have a counter of their own in one window of one limit. Default: 1,000,000. */
  maxKeys?: number;
  /**
   * What further callers get: a counter that others may share, a 503, or in uncounted. Default:
   * `'share'`.
   */
  whenFull?: 'share' | 'deny' | 'allow';
}

type WhenFull = Required<MemoryStoreOptions>['whenFull'];

/** Counts in this process, synchronously. A live counter is never evicted. */
export function memoryStore(options: MemoryStoreOptions = {}): Store {
  checkFields(options, ['maxKeys', 'whenFull'], "memoryStore's options");
  const { maxKeys = 1_000_000, whenFull = 'share' } = options;
  checkPositive(maxKeys, 'maxKeys');
  checkChoice(whenFull, ['share', 'deny', 'allow'], 'whenFull');
  return new MemoryStore(new TallyTable(maxKeys), whenFull);
}

export class MemoryStore implements Store {
  readonly algorithms: readonly AlgorithmName[] = ['sliding', 'token-bucket', 'concurrent'];

  constructor(
    protected readonly table: TallyTable,
    private readonly whenFull: WhenFull,
  ) {}

  charge(counters: readonly Counter[], nowMs: number): ChargeResult {
    return this.chargeKnown(counters, nowMs) ?? this.chargeAny(counters, nowMs, this.whenFull);
  }

  /** Usage that has happened is kept even past `maxKeys`. */
  add(counters: readonly Counter[], nowMs: number): ChargeResult {
    return this.chargeAny(counters, nowMs, this.whenFull === 'share' ? 'share' : 'grow');
  }

  refund(counters: readonly Counter[], nowMs: number): void {
    for (const counter of counters) {
      const entry = this.table.find(counter, nowMs);
      this.table.write(entry, afterRefund(entry.stored, counter, nowMs), nowMs);
    }
  }

  read(counters: readonly Counter[], nowMs: number): Tally[] {
    return counters.map((counter) => tallyIn(this.table.find(counter, nowMs), nowMs));
  }

  reset(counters: readonly Counter[]): void {
    for (const counter of counters) this.table.delete(counter);
  }

  protected hasRoom(window: Window, nowMs: number): boolean {
    return this.table.hasRoom(window, nowMs);
  }

  /** The common case by far: calendar counters that are already there. Else it does nothing. */
  private chargeKnown(counters: readonly Counter[], nowMs: number): ChargeResult | undefined {
    const used = new Array<number>(counters.length);
    let counts: Map<string, number> | undefined;
    let charged = true;
    for (let i = counters.length - 1; i >= 0; i--) {
      const { window, key, cost, limit } = counters[i];
      counts = this.table.counts(window, nowMs);
      const count = counts?.get(key);
      if (count === undefined) return undefined;
      used[i] = count;
      if (count + cost > limit) charged = false;
    }
    for (let i = 0; charged && i < counters.length; i++) {
      const { window, key, cost } = counters[i];
      if (i > 0) counts = this.table.counts(window, nowMs);
      counts?.set(key, (used[i] += cost));
    }
    return { charged, used, full: false };
  }

  private chargeAny(
    counters: readonly Counter[],
    nowMs: number,
    whenFull: WhenFull | 'grow',
  ): ChargeResult {
    const { table } = this;
    const entries = new Array<Entry>(counters.length);
    const used = new Array<Tally>(counters.length);
    let charged = true;
    for (let i = 0; i < counters.length; i++) {
      const entry = (entries[i] = table.find(counters[i], nowMs));
      used[i] = tallyIn(entry, nowMs);
      charged &&= admits(entry.stored, used[i], counters[i], nowMs);
    }
    if (!charged) return { charged, used, full: false };

    let full = false;
    let overflow: Entry[] | undefined;
    for (const entry of entries) {
      const { counter, stored } = entry;
      full ||= entry.sharedName !== undefined;
      if (stored !== undefined || counter.cost === 0 || this.hasRoom(counter.window, nowMs)) {
        continue;
      }
      full = true;
      // A counter with no limit guards nothing, so nobody is turned away for want of it.
      const isDenied = whenFull === 'deny' && counter.limit !== Infinity;
      if (isDenied || counter.isUnshareable) return { charged: false, used, full };
      if (whenFull !== 'grow') (overflow ??= []).push(entry);
    }

    for (let i = 0; i < entries.length; i++) {
      const entry = entries[i];
      const { counter } = entry;
      if (counter.cost === 0) continue;
      if (overflow?.includes(entry)) {
        if (whenFull !== 'share') continue;
        entry.sharedName = table.sharedName(counter);
      }
      table.write(entry, afterCharge(entry.stored, counter, nowMs, used[i]), nowMs);
      used[i] = Array.isArray(entry.stored) ? entry.stored : tallyIn(entry, nowMs);
    }
    return { charged, used, full };
  }
}

function tallyIn({ stored, counter, previous }: Entry, nowMs: number): Tally {
  return tallyOf(stored, counter, nowMs, previous);
}
