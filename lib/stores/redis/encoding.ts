// The arguments of the script in batch-script.ts, which describes their form.
import { lengthMs } from '../../counters/algorithms';
import {
  plainKey,
  storedKey,
  type AlgorithmName,
  type Counter,
  type Window,
} from '../../counters/counter';
import { encodePeriod, PERIOD_SUFFIX } from '../../counters/period-record';
import { withWindowBefore } from '../../counters/stored';
import type { QueuedOperation } from '../operation';
import { receiptToCheck, type Receipt } from '../receipts';
import { BATCH, KINDS, PLAIN_BATCH } from './batch-script';
import type { ScriptCall } from './script';

/** The short form is answered with an integer, and some clients round those that come near 2^53. */
const MAX_LONE_LIMIT = 2 ** 52;

/**
 * What a counter asks, apart from its keys, is a term. Every term has `cost` and `lifetime`, and
 * `limit` if there is one. These are the fields that only some have. Lengths and times are in ms.
 */
interface TermExtras {
  /** Left out for a calendar counter, and so are the four fields after it. */
  algorithm?: AlgorithmName;
  /** The time until the window ends. */
  left?: number;
  length?: number;
  refill?: number;
  holder?: string;
  now?: number;
  hold?: { holder: string | undefined; weight: number; length: number };
  period?: string;
  cap?: number;
  stamp?: number;
}

/** The keys that start with one window's id. */
interface WindowKeys {
  readonly start: string;
  /** Each one's position in the script's keys, by the rest of its name. */
  readonly positions: Map<string, number>;
  /** The term of its last counter. The next one nearly always asks the same. */
  last?: { counter: Counter; kind: string; nowMs: number; isChained: boolean; position: number };
}

/** @param number The batch's number, or 0 if it only reads. */
export function encode(
  operations: readonly QueuedOperation[],
  prefix: string,
  receipt: Receipt,
  number: number,
): ScriptCall {
  const confirmed = number === 0 ? 0 : receipt.number;
  const { kind, counters, nowMs } = operations[0];
  if (operations.length === 1 && kind === 'charge' && counters.length === 1) {
    const { window, cost, limit } = counters[0];
    if (isPlain(counters[0]) && cost > 0 && limit <= MAX_LONE_LIMIT) {
      return {
        script: PLAIN_BATCH,
        keys: [receipt.name, `${prefix}${window.id}:${storedKey(counters[0])}`],
        args: [`[${number},${confirmed},${cost},${limit},${lifetimeMs(window, nowMs)}]`],
      };
    }
  }
  const batch = new BatchEncoder(prefix, receipt.name);
  for (const operation of operations) batch.add(operation);
  return {
    script: batch.isPlain ? PLAIN_BATCH : BATCH,
    keys: batch.keys,
    args: [batch.toJson(number, confirmed)],
  };
}

export function isChained(counters: readonly Counter[], i: number): boolean {
  return counters[i].spills === true || (i > 0 && counters[i - 1].spills === true);
}

function isPlain({ window, hold, period }: Counter): boolean {
  return window.algorithm === 'calendar' && hold === undefined && period === undefined;
}

/** Writes the JSON as text, which takes a fraction of the time of `JSON.stringify`. */
class BatchEncoder {
  isPlain = true;
  readonly keys: string[];
  private terms = '';
  private termCount = 0;
  private operations = '';
  /** The position of the one term that all plain counters share if they are only read. */
  private readingTerm: number | undefined;
  private readonly windows = new Map<string, WindowKeys>();

  constructor(
    private readonly prefix: string,
    receiptName: string,
  ) {
    this.keys = [receiptName];
  }

  add({ kind, counters: given, nowMs }: QueuedOperation): void {
    const counters = kind === 'reset' ? given.flatMap(withWindowBefore) : given;
    const operation = { kind, counters, nowMs };
    this.operations += `${this.operations && ','}${KINDS[kind]},${counters.length}`;
    for (let i = 0; i < counters.length; i++) {
      const counter = counters[i];
      const key = storedKey(counter);
      const own = this.keysOf(counter.window.id);
      const term = this.termPosition(own, operation, i);
      this.operations += `,${term},${this.keyPosition(own, key)},${this.relatedKeys(counter, key)}`;
    }
  }

  toJson(number: number, confirmed: number): string {
    return `[${number},${confirmed},[${this.terms}],[${this.operations}]]`;
  }

  /** The window before, the holds and the period record. */
  private relatedKeys(counter: Counter, key: string): string {
    const { window, hold, period } = counter;
    const isSliding = window.algorithm === 'sliding';
    if (!isSliding && !hold && !period) return '0';
    const at = (id: string, suffix = ''): number => this.keyPosition(this.keysOf(id), key + suffix);
    const keys = [
      isSliding ? at(window.previousId) : 0,
      hold ? at(hold.window.id) : 0,
      period ? at(window.id, PERIOD_SUFFIX) : 0,
    ];
    return `[${keys.join()}]`;
  }

  private keysOf(id: string): WindowKeys {
    let keys = this.windows.get(id);
    if (keys === undefined) {
      keys = { start: `${this.prefix}${id}:`, positions: new Map(), last: undefined };
      this.windows.set(id, keys);
    }
    return keys;
  }

  private keyPosition({ start, positions }: WindowKeys, rest: string): number {
    let position = positions.get(rest);
    if (position === undefined) positions.set(rest, (position = this.keys.push(start + rest)));
    return position;
  }

  private termPosition(
    own: WindowKeys,
    { kind, counters, nowMs }: QueuedOperation,
    i: number,
  ): number {
    const { last } = own;
    const counter = counters[i];
    const chained = isChained(counters, i);
    if (!isPlain(counter)) this.isPlain = false;
    else if (!chained && onlyReads(counter, kind)) {
      return (this.readingTerm ??= this.addTerm('"cost":0,"lifetime":0'));
    }
    const isAlike = last?.nowMs === nowMs && last.kind === kind && last.isChained === chained;
    if (isAlike && asksTheSame(last.counter, counter)) return last.position;

    const { window, cost, limit, spills } = counter;
    let fields = `"cost":${cost},"lifetime":${lifetimeMs(window, nowMs)}`;
    if (limit <= Number.MAX_SAFE_INTEGER) fields += `,"limit":${limit}`;
    if (chained) fields += `,"isChained":true,"spills":${spills === true}`;
    if (kind === 'refund' && hasReceipt(counter)) fields += this.receiptFields(counter);
    if (!isPlain(counter)) fields += `,${JSON.stringify(extrasOf(counter, nowMs)).slice(1, -1)}`;
    own.last = { counter, kind, nowMs, isChained: chained, position: this.addTerm(fields) };
    return own.last.position;
  }

  private addTerm(fields: string): number {
    this.terms += `${this.termCount === 0 ? '' : ','}{${fields}}`;
    return ++this.termCount;
  }

  /** The receipt's key, and the number that it must have reached: 0 if it proves nothing. */
  private receiptFields(counter: Counter): string {
    const { name, number } = receiptToCheck(counter) ?? { name: this.keys[0], number: 0 };
    return `,"receipt":${this.keys.indexOf(name) + 1 || this.keys.push(name)},"number":${number}`;
  }
}

/** A slot's refund needs no receipt: it frees only its own holder. */
export function hasReceipt({ receipt, window }: Counter): boolean {
  return receipt !== undefined && window.algorithm !== 'concurrent';
}

function onlyReads({ cost, limit }: Counter, kind: QueuedOperation['kind']): boolean {
  return kind === 'read' || (kind === 'charge' && cost === 0 && limit === Infinity);
}

function asksTheSame(a: Counter, b: Counter): boolean {
  return (
    a.window === b.window &&
    a.cost === b.cost &&
    a.limit === b.limit &&
    a.refill === b.refill &&
    a.holder === b.holder &&
    a.spills === b.spills &&
    a.receipt === b.receipt &&
    hasSameFields(a.hold, b.hold) &&
    hasSameFields(a.period, b.period)
  );
}

function hasSameFields<T extends object>(a: T | undefined, b: T | undefined): boolean {
  if (a === undefined || b === undefined) return a === b;
  for (const field in a) if (a[field] !== b[field]) return false;
  for (const field in b) if (a[field] !== b[field]) return false;
  return true;
}

function extrasOf(counter: Counter, nowMs: number): TermExtras {
  const { window, holder, hold, period } = counter;
  const extras: TermExtras = { now: nowMs };
  if (window.algorithm !== 'calendar') {
    extras.algorithm = window.algorithm;
    extras.left = window.endMs - nowMs;
    extras.length = lengthMs(window);
    extras.refill = counter.refill;
    extras.holder = holder ? plainKey(holder) : '';
  }
  if (hold) {
    extras.hold = {
      holder: hold.holder === undefined ? undefined : plainKey(hold.holder),
      weight: hold.weight,
      length: lengthMs(hold.window),
    };
  }
  if (period) {
    const { limit, cap, stamp, startMs, endMs, key } = period;
    extras.period = encodePeriod({ limit, startMs, endMs, key });
    // JSON has no Infinity.
    extras.cap = cap && Math.min(cap, Number.MAX_SAFE_INTEGER);
    extras.stamp = stamp;
  }
  return extras;
}

/** Redis takes no lifetime under 1 ms. */
function lifetimeMs(window: Window, nowMs: number): number {
  return Math.max(1, window.expiresMs - nowMs);
}
