import type { BucketTally } from '../counters/algorithms';
import { GRACE_MS, type Counter, type Tally, type Window } from '../counters/counter';
import type { Leases } from '../counters/leases';
import {
  afterRefund,
  afterRefusal,
  emptyAtMs,
  expiryMs,
  storedOf,
  tallyOf,
  type Stored,
} from '../counters/stored';

/** The counters of one window, by the caller's key. Empty counters are not kept. */
interface Page {
  readonly held: Map<string, Stored>;
  expiresMs: number;
  /** Buckets and leases expire one by one: this is how far the search for empty ones has got. */
  cursor?: Iterator<[string, Stored]>;
  searchedAtMs?: number;
}

/**
 * Tallies in this process. A window's counters share one map, which is dropped whole when it
 * expires, so there are no timers and nothing to walk through at a window's end.
 */
export class TallyTable {
  private readonly pages = new Map<string, Page>();
  private nextExpiryMs = Infinity;

  constructor(private readonly maxKeys: number) {}

  stored(counter: Counter, nowMs: number): Stored {
    if (nowMs >= this.nextExpiryMs) this.dropExpired(nowMs);
    const held = this.pages.get(counter.window.id)?.held;
    const stored = held?.get(counter.key);
    // A process has one clock, so a bucket from the future means that it has stepped back.
    const current = afterRefusal(stored, counter, nowMs, 0);
    if (current !== stored) held?.set(counter.key, current);
    return current;
  }

  get(counter: Counter, nowMs: number): Tally {
    const { window, key } = counter;
    const stored = this.stored(counter, nowMs);
    if (window.algorithm !== 'sliding') return tallyOf(stored, counter, nowMs);
    return tallyOf(stored, counter, nowMs, this.pages.get(window.previousId)?.held.get(key));
  }

  /** Whether `set` would keep the counter's window within `maxKeys`. */
  hasRoom({ window, key }: Counter, nowMs: number): boolean {
    const page = this.pages.get(window.id);
    if (page === undefined || page.held.size < this.maxKeys || page.held.has(key)) return true;
    const expiresAlone =
      window.algorithm === 'token-bucket' || (window.algorithm as string) === 'concurrent';
    if (expiresAlone && nowMs >= (page.searchedAtMs ?? 0) + 1000) {
      page.searchedAtMs = nowMs;
      page.cursor = undefined;
      dropRefilled(page, window, nowMs, page.held.size);
    }
    return page.held.size < this.maxKeys;
  }

  set(counter: Counter, tally: Tally, nowMs: number): void {
    if ((counter.window.algorithm as string) === 'concurrent') return;
    this.store(counter, storedOf(tally, counter.window), nowMs);
  }

  store({ window, key }: Counter, stored: Stored, nowMs: number): void {
    if (nowMs >= this.nextExpiryMs) this.dropExpired(nowMs);
    if (stored === undefined) return void this.pages.get(window.id)?.held.delete(key);
    const expiresMs = expiryMs(stored, window);
    const page = this.pageOf(window.id, Math.min(expiresMs, window.expiresMs));
    put(page, key, stored);
    page.expiresMs = Math.max(page.expiresMs, expiresMs);
    if (typeof stored !== 'number') dropRefilled(page, window, nowMs - GRACE_MS, 2);
  }

  /** `set`, for a tally that came from elsewhere and so may bring news of the window before. */
  copy(counter: Counter, tally: Tally, nowMs: number): void {
    if (!this.hasRoom(counter, nowMs)) return;
    this.set(counter, tally, nowMs);
    const { window, key } = counter;
    if (window.algorithm !== 'sliding') return;
    const [, previous] = tally as readonly number[];
    const page = this.pageOf(window.previousId, window.endMs + GRACE_MS);
    if (previous === 0) page.held.delete(key);
    else if (page.held.size < this.maxKeys || page.held.has(key)) put(page, key, previous);
  }

  /** Takes the counter's cost off it. */
  refund(counter: Counter, nowMs: number): void {
    this.store(counter, afterRefund(this.stored(counter, nowMs), counter, nowMs), nowMs);
  }

  delete({ window, key }: Counter): void {
    this.pages.get(window.id)?.held.delete(key);
    if (window.algorithm === 'sliding') this.pages.get(window.previousId)?.held.delete(key);
  }

  private pageOf(id: string, expiresMs: number): Page {
    let page = this.pages.get(id);
    if (page === undefined) {
      this.pages.set(id, (page = { held: new Map(), expiresMs }));
      this.nextExpiryMs = Math.min(this.nextExpiryMs, expiresMs);
    }
    return page;
  }

  private dropExpired(nowMs: number): void {
    this.nextExpiryMs = Infinity;
    for (const [id, { expiresMs }] of this.pages) {
      if (nowMs >= expiresMs) this.pages.delete(id);
      else this.nextExpiryMs = Math.min(this.nextExpiryMs, expiresMs);
    }
  }
}

function put({ held }: Page, key: string, tally: Stored): void {
  // A key cut from a header or a body would keep all of that text alive, so a new one is copied.
  held.set(held.has(key) ? key : (JSON.parse(JSON.stringify(key)) as string), tally);
}

/** Looks at the next `count` buckets, and drops those that had refilled by `byMs`. */
function dropRefilled(page: Page, window: Window, byMs: number, count: number): void {
  page.cursor ??= page.held.entries();
  for (let looked = 0; looked < count; looked++) {
    const next = page.cursor.next();
    if (next.done) return (page.cursor = undefined);
    if (emptyAtMs(next.value[1] as BucketTally | Leases, window) <= byMs)
      page.held.delete(next.value[0]);
  }
}
