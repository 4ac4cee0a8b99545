import { plainKey, type Counter, type Tally, type Window } from '../../counters/counter';
import type { Outcomes } from '../batch-queue';
import type { Operation } from '../operation';
import { overflowRejection, unreadableRejection } from '../rejection';
import type { ChargeResult } from '../store';
import { ALGORITHMS, KINDS, STATUS } from './script';

const TALLY_WIDTH = { calendar: 1, sliding: 2, 'token-bucket': 3, concurrent: 1 } as const;

/** What the last counter of a window asked. The next one nearly always asks the same. */
interface Term {
  readonly counter: Counter;
  readonly nowMs: number;
  readonly place: number;
}

/** Adds the operations' keys to `keys`, and gives the argument that script.ts describes. */
export function encode(operations: readonly Operation[], prefix: string, keys: string[]): string {
  const terms: unknown[] = [];
  const list: number[] = [];
  const lastTerms = new Map<Window, Term>();
  for (const { kind, counters, nowMs } of operations) {
    list.push(KINDS[kind], counters.length);
    for (const counter of counters) {
      const { window } = counter;
      let term = lastTerms.get(window);
      if (term?.nowMs !== nowMs || !asksTheSame(term.counter, counter)) {
        term = { counter, nowMs, place: terms.push(termOf(counter, nowMs)) };
        lastTerms.set(window, term);
      }
      list.push(term.place);
      const key = plainKey(counter.key);
      keys.push(`${prefix}${window.id}:${key}`);
      if (window.algorithm === 'sliding') keys.push(`${prefix}${window.previousId}:${key}`);
    }
  }
  return JSON.stringify([terms, list]);
}

function asksTheSame(a: Counter, b: Counter): boolean {
  return a.cost === b.cost && a.limit === b.limit && a.refill === b.refill && a.holder === b.holder;
}

function termOf({ window, cost, limit, refill, holder }: Counter, nowMs: number): unknown[] {
  const { algorithm, startMs, endMs, expiresMs } = window;
  const term = [ALGORITHMS[algorithm], cost, limit === Infinity ? -1 : limit, expiresMs - nowMs];
  if (algorithm === 'calendar') return term;
  return [...term, nowMs, endMs - nowMs, endMs - startMs, refill, holder ? plainKey(holder) : ''];
}

export function decode(operations: readonly Operation[], reply: string): Outcomes<ChargeResult> {
  const numbers = reply.split(' ').map(Number);
  let at = 1;
  const tally = ({ window }: Counter): Tally => {
    const width = TALLY_WIDTH[window.algorithm];
    return width === 1 ? numbers[at++] : numbers.slice(at, (at += width));
  };
  return operations.map(({ kind, counters }) => {
    const status = numbers[at++];
    if (status === STATUS.unreadable) return unreadableRejection(counters[numbers[at++]]);
    if (status === STATUS.overflow) {
      return overflowRejection(counters[numbers[at++]], Number.MAX_SAFE_INTEGER);
    }
    const used = kind === 'charge' || kind === 'read' ? counters.map(tally) : [];
    return { charged: status === STATUS.done, used };
  });
}
