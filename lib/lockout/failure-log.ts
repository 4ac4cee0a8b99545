import { openCounter, type Counter, type Window } from '../counters/counter';
import { Series } from '../counters/series';
import type { GateStore } from '../stores/gate-store';

/** Keeps a time, and the sum of a few, inside the 32 bits of an SQL counter. */
const MAX_TICKS = 2 ** 28;

/** Thrown when the store can neither be read nor be stood in for. */
export class Unavailable extends Error {}

export async function readCounts(
  ledger: GateStore,
  counters: readonly Counter[],
  nowMs: number,
): Promise<readonly number[]> {
  const counts = counters.length > 0 ? await ledger.read(counters, nowMs) : [];
  if (counts === undefined) throw new Unavailable();
  return counts as readonly number[];
}

/**
 * The times at which each key failed, kept in nothing but counters, so that every store can hold
 * them. In each window a key has a count of its entries, and each numbered entry has two counters:
 * how many failures it holds, and the sum of their times. An entry holds one failure, unless
 * processes that were cut off from the store each used its number; it then gives their mean time.
 */
export class FailureLog {
  readonly series: Series;
  private readonly failures: Series;
  private readonly times: Series;
  private readonly tickMs: number;

  /** @param spanMs How far back the log must reach. */
  constructor(
    names: readonly string[],
    spanMs: number,
    private readonly ledger: GateStore,
  ) {
    const seriesOf = (part: string): Series => new Series([...names, part], spanMs, 'calendar', 2);
    this.series = seriesOf('entries');
    this.failures = seriesOf('failures');
    this.times = seriesOf('times');
    this.tickMs = Math.ceil(spanMs / MAX_TICKS);
  }

  /** False if the store had no room for it. */
  async add(key: string, nowMs: number): Promise<boolean> {
    const window = this.series.at(nowMs);
    const numbered = await this.ledger.charge([needed(openCounter(window, key), 1)], nowMs);
    if (!numbered.charged) return false;
    const [time, failures] = this.entry(window, key, numbered.used[0] as number);
    const ticks = 1 + Math.floor((nowMs - window.startMs) / this.tickMs);
    return (await this.ledger.charge([needed(time, ticks), needed(failures, 1)], nowMs)).charged;
  }

  /** The times of the key's last `count` failures, latest first. */
  async latest(key: string, count: number, nowMs: number): Promise<number[]> {
    const timesMs: number[] = [];
    for (const [window, entries] of await this.windows(key, nowMs)) {
      for (let last = entries; last > 0 && timesMs.length < count; last -= count) {
        const counters = this.entries(window, key, Math.max(1, last - count + 1), last);
        const held = await readCounts(this.ledger, counters, nowMs);
        for (let i = 0; i < held.length; i += 2) {
          const [ticks, failures] = [held[i], held[i + 1]];
          if (ticks === 0) continue; // Still being written, by an attempt that is still reserved.
          const atMs = window.startMs + Math.floor(ticks / failures - 1) * this.tickMs;
          timesMs.push(...Array<number>(failures).fill(atMs));
        }
      }
    }
    return timesMs.sort((a, b) => b - a).slice(0, count);
  }

  async clear(key: string, nowMs: number): Promise<void> {
    for (const [window, entries] of await this.windows(key, nowMs)) {
      const counters = [...this.entries(window, key, 1, entries), openCounter(window, key)];
      await this.ledger.reset(counters, nowMs);
    }
  }

  /** Latest first, with their counts of entries. A faster clock may have begun the next one. */
  private async windows(key: string, nowMs: number): Promise<[Window, number][]> {
    const windows = [1, 0, -1].map((shift) => this.series.shifted(nowMs, shift));
    const counters = windows.map((window) => openCounter(window, key));
    const counts = await readCounts(this.ledger, counters, nowMs);
    return windows.map((window, i) => [window, counts[i]]);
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
function needed(counter: Counter, cost: number): Counter {
  return { ...counter, cost, isUnshareable: true };
}
