import { setImmediate as nextTurn } from 'node:timers/promises';
import {
  applyCharge,
  applyRefund,
  overflowIn,
  planCharge,
  readingOf,
  type Reading,
} from '../counters/charge-rules';
import type { AlgorithmName, Counter, Tally } from '../counters/counter';
import { withWindowBefore, type Stored } from '../counters/stored';
import { checkChoice, checkFields, checkPositive } from '../support/options';
import { faultOf, overflowRejection } from './rejection';
import {
  MAX_OVERRIDES,
  type ChargeResult,
  type ListedCounter,
  type ListQuery,
  type StoredOverrideChange,
  type InternalStore,
  type Store,
  type StoredOverrides,
} from './store';
import { TallyTable, type WindowCounters, type TableState } from './tally-table';

/**
 * One page of a listing looks at this many counters, or ends sooner with this many found. With few
 * rows a page, a search for the largest soon learns how small a count it can pass over.
 */
const PAGE_COUNTERS = 100_000;
const PAGE_ROWS = 100;

export interface MemoryStoreOptions {
  /** The most callers that have a counter of their own in one window of one limit. Default: 1,000,000. */
  maxKeys?: number;
  /**
   * What callers past `maxKeys` get: a counter that others may share, a 503, or admission without
   * being counted. Default: `'share'`.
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

export class MemoryStore implements InternalStore {
  readonly algorithms: readonly AlgorithmName[] = ['sliding', 'token-bucket', 'concurrent'];

  /** A charge that would take a count past this is an error. */
  protected readonly largestCount: number = Number.MAX_SAFE_INTEGER;
  /** By gate, and then by id. */
  private readonly overrides = new Map<string, Map<string, StoredOverrideChange>>();
  private overridesVersion = 0;

  constructor(
    protected readonly table: TallyTable,
    private readonly whenFull: WhenFull,
  ) {}

  charge(counters: readonly Counter[], nowMs: number): ChargeResult {
    return this.chargeKnown(counters, nowMs) ?? this.chargeAny(counters, nowMs, this.whenFull);
  }

  /** Usage that has happened is kept even past `maxKeys`. */
  add(counters: readonly Counter[], nowMs: number): ChargeResult {
    return this.chargeAny(counters, nowMs, 'grow');
  }

  refund(counters: readonly Counter[], nowMs: number): void {
    for (const counter of counters) {
      const state = this.table.find(counter, nowMs);
      applyRefund(state, nowMs);
      this.table.write(state, nowMs);
    }
  }

  /** Whether `charge` would find room under the limits. */
  fits(counters: readonly Counter[], nowMs: number): boolean {
    return planCharge(this.statesOf(counters, nowMs), nowMs) !== undefined;
  }

  read(counters: readonly Counter[], nowMs: number): readonly Tally[] {
    return this.inspect(counters, nowMs).used;
  }

  inspect(counters: readonly Counter[], nowMs: number): Reading {
    return readingOf(this.statesOf(counters, nowMs), nowMs);
  }

  reset(counters: readonly Counter[]): void {
    for (const counter of counters.flatMap(withWindowBefore)) this.table.delete(counter);
  }

  async *list(query: ListQuery, nowMs: number): AsyncIterable<ListedCounter[]> {
    for (const [windowId, page] of this.table.pagesUnder(query.prefixes, nowMs)) {
      const entries = page.own.entries();
      for (let isDone = false; !isDone; await nextTurn()) {
        const rows: ListedCounter[] = [];
        isDone = listPage(entries, windowId, page, query, rows);
        yield rows;
      }
    }
  }

  writeOverride(gate: string, change: StoredOverrideChange, nowMs: number): boolean {
    const overrides = this.overrides.get(gate) ?? new Map<string, StoredOverrideChange>();
    this.overrides.set(gate, overrides);
    overrides.delete(change.id);
    if (overrides.size >= MAX_OVERRIDES) {
      for (const { id, untilMs } of overrides.values()) if (untilMs <= nowMs) overrides.delete(id);
    }
    if (change.text !== undefined) {
      if (overrides.size >= MAX_OVERRIDES) return false;
      overrides.set(change.id, change);
    }
    this.overridesVersion++;
    return true;
  }

  readOverrides(gate: string, knownVersion: string | undefined): StoredOverrides {
    const version = `${this.overridesVersion}`;
    if (version === knownVersion) return { version };
    const changes = [...(this.overrides.get(gate)?.values() ?? [])];
    return { version, texts: changes.map(({ text }) => text as string) };
  }

  /** A shortcut for the common case: plain calendar counters that are already there. */
  private chargeKnown(counters: readonly Counter[], nowMs: number): ChargeResult | undefined {
    const used = new Array<number>(counters.length);
    const maps = new Array<Map<string, number>>(counters.length);
    let charged = true;
    for (let i = 0; i < counters.length; i++) {
      const { window, key, cost, limit, spills, hold, period } = counters[i];
      if (spills || hold || period?.limit !== undefined) return undefined;
      const counts = this.table.counts(window, nowMs);
      const count = counts?.get(key);
      if (counts === undefined || count === undefined) return undefined;
      if (count + cost > this.largestCount) return undefined;
      maps[i] = counts;
      used[i] = count;
      if (cost > 0 && count + cost > limit) charged = false;
    }
    for (let i = 0; charged && i < counters.length; i++) {
      maps[i].set(counters[i].key, (used[i] += counters[i].cost));
    }
    return { charged, used, full: false };
  }

  private chargeAny(
    counters: readonly Counter[],
    nowMs: number,
    whenFull: WhenFull | 'grow',
  ): ChargeResult {
    const { table } = this;
    const states = this.statesOf(counters, nowMs);
    const plan = planCharge(states, nowMs);
    if (plan === undefined) return { charged: false, ...readingOf(states, nowMs) };
    const overflowing = overflowIn(states, plan, nowMs, this.largestCount);
    if (overflowing) throw faultOf(overflowRejection(overflowing, this.largestCount));
    const { added } = plan;
    let full = false;
    for (let i = 0; i < states.length; i++) {
      const { counter, stored, sharedName } = states[i];
      full ||= sharedName !== undefined;
      if (stored !== undefined || added[i] === 0 || table.hasRoom(counter.window, nowMs)) continue;
      full = true;
      const { isUnshareable, limit } = counter;
      if (whenFull === 'grow' && (isUnshareable || this.whenFull !== 'share')) continue;
      // An unlimited counter never refuses anyone, so a lack of room for it does not either.
      if (isUnshareable || (whenFull === 'deny' && limit !== Infinity)) {
        return { charged: false, full, ...readingOf(this.statesOf(counters, nowMs), nowMs) };
      }
      if (this.whenFull === 'share') states[i].sharedName = table.sharedName(counter);
      else added[i] = 0;
    }
    applyCharge(states, plan, nowMs);
    for (const state of states) table.write(state, nowMs);
    const { used, reserved, periods } = readingOf(states, nowMs);
    return { charged: true, used, reserved, periods, added, full };
  }

  private statesOf(counters: readonly Counter[], nowMs: number): TableState[] {
    const states = new Array<TableState>(counters.length);
    for (let i = 0; i < counters.length; i++) states[i] = this.table.find(counters[i], nowMs);
    return states;
  }
}

/** Moves the next counters from `entries` to `rows`. True if there are no more. */
function listPage(
  entries: Iterable<[string, Stored]>,
  windowId: string,
  { periods }: WindowCounters,
  { least, key: wanted }: ListQuery,
  rows: ListedCounter[],
): boolean {
  let seen = 0;
  for (const [key, stored] of entries) {
    const count = typeof stored === 'number' ? stored : 0;
    if (count >= least && (wanted === undefined || key.endsWith(wanted))) {
      rows.push({ windowId, key, isHashed: false, count, period: periods?.get(key) });
    }
    if (++seen === PAGE_COUNTERS || rows.length === PAGE_ROWS) return false;
  }
  return true;
}
