import { plainKey, type Counter, type Tally, type Window } from '../../counters/counter';
import { retryable } from '../retry';
import type { ChargeResult } from '../store';
import { ALGORITHMS, OPERATIONS } from './script';

/** Keeps any one script from holding Redis up. */
const MAX_KEYS = 256;

const TALLY_WIDTH = { calendar: 1, sliding: 2, 'token-bucket': 3 } as const;

export type Operation = keyof typeof OPERATIONS;

interface Caller {
  readonly operation: Operation;
  readonly counters: readonly Counter[];
  resolve(result: ChargeResult): void;
  reject(error: Error): void;
}

/** What the last counter of a window asked. The next one nearly always asks the same. */
interface Term {
  readonly counter: Counter;
  readonly nowMs: number;
  readonly place: number;
  readonly keyStart: string;
}

/** The operations that share one script call, in the form that script.ts describes. */
export class Batch {
  readonly keys: string[];
  readonly terms: number[][] = [];
  readonly operations: number[] = [];
  changesCounters = false;
  private readonly callers: Caller[] = [];
  private readonly lastTerms = new Map<Window, Term>();

  constructor(
    private readonly prefix: string,
    logKey: string,
  ) {
    this.keys = [logKey];
  }

  get isFull(): boolean {
    return this.keys.length > MAX_KEYS;
  }

  add(operation: Operation, counters: readonly Counter[], nowMs: number): Promise<ChargeResult> {
    this.changesCounters ||= operation !== 'read';
    this.operations.push(OPERATIONS[operation], counters.length);
    for (const counter of counters) {
      const { window } = counter;
      const term = this.termFor(counter, nowMs);
      const key = plainKey(counter.key);
      this.operations.push(term.place);
      this.keys.push(term.keyStart + key);
      if (window.algorithm === 'sliding') {
        this.keys.push(`${this.prefix}${window.previousId}:${key}`);
      }
    }
    return new Promise((resolve, reject) => {
      this.callers.push({ operation, counters, resolve, reject });
    });
  }

  answer(reply: readonly number[]): void {
    this.decode(reply).forEach((result, i) => this.callers[i].resolve(result));
  }

  /** `resend` gives nothing once the call can no longer be sent safely. */
  fail(error: unknown, resend: () => Promise<readonly number[]> | undefined): void {
    const failure = (cause: unknown, i: number): Error =>
      retryable(
        cause,
        () =>
          resend()?.then(
            (reply) => this.decode(reply)[i],
            (again: unknown) => Promise.reject(failure(again, i)),
          ) ?? Promise.reject(cause),
      );
    this.callers.forEach((caller, i) => caller.reject(failure(error, i)));
  }

  private termFor(counter: Counter, nowMs: number): Term {
    const { window, cost, limit, refill } = counter;
    const last = this.lastTerms.get(window);
    if (last?.nowMs === nowMs) {
      const asked = last.counter;
      if (asked.cost === cost && asked.limit === limit && asked.refill === refill) return last;
    }
    const place = this.terms.push([
      ALGORITHMS[window.algorithm],
      cost,
      limit === Infinity ? -1 : limit,
      refill,
      nowMs,
      window.endMs - nowMs,
      window.endMs - window.startMs,
      window.expiresMs - nowMs,
    ]);
    const term = {
      counter,
      nowMs,
      place,
      keyStart: last?.keyStart ?? `${this.prefix}${window.id}:`,
    };
    this.lastTerms.set(window, term);
    return term;
  }

  private decode(reply: readonly number[]): ChargeResult[] {
    let at = 0;
    const tally = ({ window }: Counter): Tally => {
      const width = TALLY_WIDTH[window.algorithm];
      return width === 1 ? reply[at++] : reply.slice(at, (at += width));
    };
    return this.callers.map(({ operation, counters }) => ({
      charged: operation === 'charge' && reply[at++] === 1,
      used: operation === 'charge' || operation === 'read' ? counters.map(tally) : [],
    }));
  }
}
