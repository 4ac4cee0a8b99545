import { algorithms, charged, lengthMs, refilled, type BucketTally } from './algorithms';
import { GRACE_MS, type Counter, type Tally, type Window } from './counter';
import { Leases } from './leases';

/**
 * What a store keeps under one counter's id, or `undefined` for nothing. A store that decides in
 * this process passes it through the functions below, which change `Leases` in place.
 */
export type Stored = number | BucketTally | Leases | undefined;

/** @param previous What a sliding limit holds under `window.previousId`. */
export function tallyOf(stored: Stored, counter: Counter, nowMs: number, previous?: Stored): Tally {
  switch (counter.window.algorithm) {
    case 'calendar':
      return (stored ?? 0) as number;
    case 'sliding':
      return [stored ?? 0, previous ?? 0] as number[];
    case 'token-bucket':
      return refilled(stored as BucketTally | undefined, counter, nowMs);
    case 'concurrent':
      return (stored as Leases | undefined)?.count(nowMs) ?? 0;
  }
}

/** @param cost The counter's share of its chain's cost. */
export function afterCharge(stored: Stored, counter: Counter, cost: number, nowMs: number): Stored {
  const { window, holder = '' } = counter;
  if (cost === 0) return afterRefusal(stored, counter, nowMs);
  if (window.algorithm !== 'concurrent') {
    return storedOf(charged(tallyOf(stored, counter, nowMs), counter, cost), window);
  }
  return ((stored as Leases | undefined) ?? new Leases()).hold(holder, nowMs + lengthMs(window));
}

/**
 * A refusal changes nothing, with one exception. If the clock has stepped back, a bucket is stored
 * with the new time. Otherwise a spent bucket would never start to refill.
 */
export function afterRefusal(stored: Stored, counter: Counter, nowMs: number): Stored {
  return steppedBack(stored, counter, nowMs, GRACE_MS);
}

/** Moves a bucket from more than `skewMs` ahead to `nowMs`. */
export function steppedBack(
  stored: Stored,
  counter: Counter,
  nowMs: number,
  skewMs: number,
): Stored {
  if (stored === undefined || counter.window.algorithm !== 'token-bucket') return stored;
  const [level, refill, atMs] = stored as BucketTally;
  return atMs > nowMs + skewMs ? [level, refill, nowMs] : stored;
}

export function afterRefund(stored: Stored, counter: Counter, nowMs: number): Stored {
  const { window, cost, holder = '' } = counter;
  if (stored === undefined || cost === 0) return stored;
  if (stored instanceof Leases) {
    stored.release(holder);
    return stored.count(nowMs) > 0 ? stored : undefined;
  }
  const tally = algorithms[window.algorithm].add(tallyOf(stored, counter, nowMs), window, -cost);
  return storedOf(tally, window);
}

/** What to reset for a counter: a sliding limit also reads the window before. */
export function withWindowBefore(counter: Counter): Counter[] {
  const { window } = counter;
  if (window.algorithm !== 'sliding') return [counter];
  return [counter, { ...counter, window: { ...window, id: window.previousId } }];
}

/** When the bucket will have refilled, or the last lease will have ended, by the gate's clock. */
export function emptyAtMs(stored: BucketTally | Leases, window: Window): number {
  if (stored instanceof Leases) return stored.lastEndMs;
  return algorithms['token-bucket'].fallsToMs(stored, window, 0);
}

/** When a store may drop the value, by the gate's clock. `Infinity` if a bucket never refills. */
export function expiryMs(stored: NonNullable<Stored>, window: Window): number {
  return typeof stored === 'number' ? window.expiresMs : emptyAtMs(stored, window) + GRACE_MS;
}

/** What to store for a tally, other than one of slots. */
export function storedOf(tally: Tally, window: Window): Stored {
  const amount = typeof tally === 'number' ? tally : tally[0];
  if (amount === 0) return undefined;
  return window.algorithm === 'token-bucket' ? (tally as BucketTally) : amount;
}
