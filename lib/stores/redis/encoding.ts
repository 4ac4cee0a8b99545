import { plainKey, type Counter, type Tally, type Window } from '../../counters/counter';
import type { Outcomes } from '../batch-queue';
import type { Operation } from '../operation';
import { overflowRejection, unreadableRejection } from '../rejection';
import type { ChargeResult } from '../store';
import { ALGORITHMS, BATCH, KINDS, SINGLE, STATUS, type Call } from './script';

const TALLY_WIDTH = { calendar: 1, sliding: 2, 'token-bucket': 3, concurrent: 1 } as const;

/** `SINGLE` answers with an integer, and some clients round those that come near 2^53. */
const MAX_SINGLE_LIMIT = 2 ** 52;

/** One window id within a batch. */
interface WindowUse {
  readonly keyStart: string;
  /** Each caller's place in the script's keys. */
  readonly places: Map<string, number>;
  /** What its last counter asked. The next one nearly always asks the same. */
  term?: { readonly counter: Counter; readonly nowMs: number; readonly place: number };
}

/** @param number The call's number, or 0 if it only reads. */
export function encode(
  operations: readonly Operation[],
  prefix: string,
  receipt: string,
  number: number,
): Call {
  const { kind, counters, nowMs } = operations[0];
  if (operations.length === 1 && kind === 'charge' && counters.length === 1) {
    const { window, key, cost, limit } = counters[0];
    if (window.algorithm === 'calendar' && cost > 0 && limit <= MAX_SINGLE_LIMIT) {
      return {
        script: SINGLE,
        keys: [receipt, `${prefix}${window.id}:${plainKey(key)}`],
        args: [`${number}`, `${cost}`, `${limit}`, `${lifetimeMs(window, nowMs)}`],
      };
    }
  }
  const keys = [receipt];
  return { script: BATCH, keys, args: [`${number}`, encodeBatch(operations, prefix, keys)] };
}

/** Adds the operations' keys to `keys`, and gives the JSON. */
function encodeBatch(operations: readonly Operation[], prefix: string, keys: string[]): string {
  const terms: unknown[] = [];
  const list: number[] = [];
  const windows = new Map<string, WindowUse>();
  const useOf = (id: string): WindowUse => {
    let use = windows.get(id);
    if (use === undefined) {
      windows.set(id, (use = { keyStart: `${prefix}${id}:`, places: new Map() }));
    }
    return use;
  };
  const placeOf = ({ keyStart, places }: WindowUse, key: string): number => {
    let place = places.get(key);
    if (place === undefined) places.set(key, (place = keys.push(keyStart + plainKey(key))));
    return place;
  };

  for (const { kind, counters, nowMs } of operations) {
    list.push(KINDS[kind], counters.length);
    for (const counter of counters) {
      const { window, key } = counter;
      const use = useOf(window.id);
      if (use.term?.nowMs !== nowMs || !asksTheSame(use.term.counter, counter)) {
        use.term = { counter, nowMs, place: terms.push(termOf(counter, nowMs)) };
      }
      const previous = window.algorithm === 'sliding' ? placeOf(useOf(window.previousId), key) : 0;
      list.push(use.term.place, placeOf(use, key), previous);
    }
  }
  return JSON.stringify([terms, list]);
}

function asksTheSame(a: Counter, b: Counter): boolean {
  return (
    a.window === b.window &&
    a.cost === b.cost &&
    a.limit === b.limit &&
    a.refill === b.refill &&
    a.holder === b.holder
  );
}

function termOf({ window, cost, limit, refill, holder }: Counter, nowMs: number): unknown[] {
  const { algorithm, startMs, endMs } = window;
  const term = [
    ALGORITHMS[algorithm],
    cost,
    limit > Number.MAX_SAFE_INTEGER ? -1 : limit,
    lifetimeMs(window, nowMs),
  ];
  if (algorithm === 'calendar') return term;
  return [...term, nowMs, endMs - nowMs, endMs - startMs, refill, holder ? plainKey(holder) : ''];
}

/** Redis takes no lifetime under 1 ms. */
function lifetimeMs(window: Window, nowMs: number): number {
  return Math.max(1, window.expiresMs - nowMs);
}

export function decode(operations: readonly Operation[], reply: unknown): Outcomes<ChargeResult> {
  if (typeof reply === 'number') return [{ charged: true, used: [reply] }];
  // A client may be set to give numbers as text, or text as bytes.
  const words = String(reply).split(' ');
  if (words.length === 1) return [{ charged: true, used: [+words[0]] }];
  let at = 1;
  return operations.map(({ kind, counters }) => {
    const status = +words[at++];
    if (status === STATUS.unreadable) return unreadableRejection(counters[+words[at++]]);
    if (status === STATUS.overflow) {
      return overflowRejection(counters[+words[at++]], Number.MAX_SAFE_INTEGER);
    }
    const used: Tally[] = [];
    for (let i = 0; (kind === 'charge' || kind === 'read') && i < counters.length; i++) {
      const width = TALLY_WIDTH[counters[i].window.algorithm];
      used.push(width === 1 ? +words[at++] : words.slice(at, (at += width)).map(Number));
    }
    return { charged: status === STATUS.done, used };
  });
}
