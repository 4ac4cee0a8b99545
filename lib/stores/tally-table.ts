import { algorithms, refilled, type BucketTally } from '../counters/algorithms';
import { GRACE_MS, type Counter, type Tally, type Window } from '../counters/counter';

/** The counters of one window, by the caller's key. Empty counters are not kept. */
interface Page {
  readonly held: Map<string, Tally>;
  expiresMs: number;
  /** Token buckets expire one by one: this is how far the search for refilled ones has got. */
  cursor?: Iterator<[string, Tally]>;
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

  get(counter: Counter, nowMs: number): Tally {
    if (nowMs >= this.nextExpiryMs) this.dropExpired(nowMs);
    const { window, key } = counter;
    const held = this.pages.get(window.id)?.held.get(key);
    switch (window.algorithm) {
      case 'calendar':
        return held ?? 0;
      case 'sliding':
        return [held ?? 0, this.pages.get(window.previousId)?.held.get(key) ?? 0] as number[];
      case 'token-bucket':
        return refilled(held as BucketTally | undefined, counter, nowMs);
    }
  }

  /** Whether `set` would keep the counter's window within `maxKeys`. */
  hasRoom({ window, key }: Counter, nowMs: number): boolean {
    const page = this.pages.get(window.id);
    if (page === undefined || page.held.size < this.maxKeys || page.held.has(key)) return true;
    if (window.algorithm === 'token-bucket' && nowMs >= (page.searchedAtMs ?? 0) + 1000) {
      page.searchedAtMs = nowMs;
      page.cursor = undefined;
      dropRefilled(page, window, nowMs, page.held.size);
    }
    return page.held.size < this.maxKeys;
  }

  set({ window, key }: Counter, tally: Tally, nowMs: number): void {
    if (nowMs >= this.nextExpiryMs) this.dropExpired(nowMs);
    const amount = typeof tally === 'number' ? tally : tally[0];
    if (amount === 0) return void this.pages.get(window.id)?.held.delete(key);
    const page = this.pageOf(window.id, window.expiresMs);
    if (window.algorithm !== 'token-bucket') return put(page, key, amount);
    put(page, key, tally);
    page.expiresMs = Math.max(page.expiresMs, refilledMs(tally, window) + GRACE_MS);
    dropRefilled(page, window, nowMs - GRACE_MS, 2);
  }

  /** `set` for a calendar counter that `get` has just found, which is the common case by far. */
  update({ window, key }: Counter, count: number): void {
    this.pages.get(window.id)?.held.set(key, count);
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
    const { window, cost } = counter;
    const tally = algorithms[window.algorithm].add(this.get(counter, nowMs), window, -cost);
    this.set(counter, tally, nowMs);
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

function put({ held }: Page, key: string, tally: Tally): void {
  // A key cut from a header or a body would keep all of that text alive, so a new one is copied.
  held.set(held.has(key) ? key : (JSON.parse(JSON.stringify(key)) as string), tally);
}

function refilledMs(tally: Tally, window: Window): number {
  return algorithms['token-bucket'].fallsToMs(tally, window, 0);
}

/** Looks at the next `count` buckets, and drops those that had refilled by `byMs`. */
function dropRefilled(page: Page, window: Window, byMs: number, count: number): void {
  page.cursor ??= page.held.entries();
  for (let looked = 0; looked < count; looked++) {
    const next = page.cursor.next();
    if (next.done) return (page.cursor = undefined);
    if (refilledMs(next.value[1], window) <= byMs) page.held.delete(next.value[0]);
  }
}
