import type { GateStore, StoreDecision } from '../access/gate-store';
import { openCounter, type Counter, type Window } from '../counters/counter';
import { Series } from '../counters/series';

/** Keeps a time, and the sum of a few, inside the 32 bits of an SQL counter. */
const MAX_TICKS = 2 ** 28;

/**
 * The times at which each key failed, kept in nothing but counters, so that every store can hold
 * them. In each window a key has a count of its entries, and each numbered entry has two counters:
 * how many failures it holds, and the sum of their times. An entry holds one failure, unless
 * processes that were cut off from the store each used its number; it then gives their mean time.
 */
export class FailureLog {
  /** The counts of entries. A key has had no more failures than they add up to. */
  readonly series: Series;
  private readonly failures: Series;
  private readonly times: Series;
  private readonly tickMs: number;

  /** @param spanMs How far back the log must reach. */
  constructor(names: readonly string[], spanMs: number) {
    const seriesOf = (part: string): Series => new Series([...names, part], spanMs, 'calendar', 2);
    this.series = seriesOf('entries');
    this.failures = seriesOf('failures');
    this.times = seriesOf('times');
    this.tickMs = Math.ceil(spanMs / MAX_TICKS);
  }

  async add(store: GateStore, key: string, nowMs: number): Promise<StoreDecision> {
    const window = this.series.at(nowMs);
    const numbered = await store.charge([[exact(openCounter(window, key), 1)]], nowMs);
    if (!numbered.charged) return numbered;
    const [time, failures] = this.entry(window, key, numbered.used[0] as number);
    const ticks = 1 + Math.floor((nowMs - window.startMs) / this.tickMs);
    return store.charge([[exact(time, ticks)], [exact(failures, 1)]], nowMs);
  }

  /**
   * The times of a key's last `wanted` failures, latest first, or nothing if the store is down.
   *
   * @param heads The key's counters in `series`, latest first.
   * @param entryCounts What they hold.
   */
  async latest(
    store: GateStore,
    heads: readonly Counter[],
    entryCounts: readonly number[],
    wanted: number,
    nowMs: number,
  ): Promise<number[] | undefined> {
    const timesMs: number[] = [];
    for (const [at, { window, key }] of heads.entries()) {
      for (let last = entryCounts[at]; last > 0 && timesMs.length < wanted; last -= wanted) {
        const counters = this.entries(window, key, Math.max(1, last - wanted + 1), last);
        const held = (await store.read(counters, nowMs)) as number[] | undefined;
        if (held === undefined) return undefined;
        for (let i = 0; i < held.length; i += 2) {
          const [ticks, failures] = [held[i], held[i + 1]];
          if (ticks === 0) continue; // Still being written, by an attempt that is still reserved.
          const atMs = window.startMs + Math.floor(ticks / failures - 1) * this.tickMs;
          timesMs.push(...Array<number>(failures).fill(atMs));
        }
      }
    }
    return timesMs.sort((a, b) => b - a).slice(0, wanted);
  }

  /** Every counter of a key in one window, its count of entries last. */
  countersOf(head: Counter, entryCount: number): Counter[] {
    return [...this.entries(head.window, head.key, 1, entryCount), head];
  }

  private entries(window: Window, key: string, first: number, last: number): Counter[] {
    const length = last - first + 1;
    return Array.from({ length }, (_, i) => this.entry(window, key, first + i)).flat();
  }

  private entry({ startMs }: Window, key: string, number: number): Counter[] {
    return [this.times, this.failures].map((series) => ({
      ...openCounter(series.at(startMs), `${number}:${key}`),
      shard: key,
    }));
  }
}

/** A full store must refuse it, since a shared entry would give the wrong time. */
function exact(counter: Counter, cost: number): Counter {
  return { ...counter, cost, isUnshareable: true };
}
