import type { GateEvents } from '../charging/events';
import type { Gate } from '../gate/gate';
import { detached } from '../support/text';

export const MINUTE_MS = 60_000;
const MINUTES = 60;
/** A minute that has this many entries drops the half with the fewest refusals. */
const MAX_ENTRIES = 200;
const MAX_TEXT_LENGTH = 100;

/** The refusals of one caller, for one reason. */
export interface Refusals {
  /** The key, or the address if no limit was the cause. */
  readonly caller: string;
  /** Whether `caller` is only the start of a longer text. */
  readonly isCut: boolean;
  readonly error: string;
  readonly limit: string | undefined;
  count: number;
}

export interface Minute {
  readonly startMs: number;
  admitted: number;
  refused: number;
  refusals: Map<string, Refusals>;
  hasDropped: boolean;
}

/** Counts what this process admitted and refused in the last hour, in bounded memory. */
export class Activity {
  readonly startedMs = Date.now();
  private readonly minutes: (Minute | undefined)[] = Array.from({ length: MINUTES });
  private readonly refusedRequests = new WeakSet<object>();

  constructor(gate: Gate) {
    const buckets = Object.entries(gate.describe().buckets);
    const firstLimits = new Map(buckets.map(([bucket, limits]) => [bucket, limits[0]]));
    gate.on('refused', (event) => this.countRefusal(event));
    gate.on('decided', ({ req, bucket, limit, outcome }) => {
      // Each limit of a request has an event, and a request counts once.
      if (firstLimits.get(bucket) !== limit) return;
      if (outcome === 'refused' || outcome === 'unavailable') return;
      if (outcome === 'refunded' && this.refusedRequests.has(req)) return;
      this.minuteAt(Date.now()).admitted++;
    });
  }

  /** Oldest first. */
  lastHour(): Minute[] {
    const firstMs = Date.now() - (MINUTES - 1) * MINUTE_MS;
    return this.minutes.map((_, i) => this.minuteAt(firstMs + i * MINUTE_MS));
  }

  private minuteAt(atMs: number): Minute {
    const number = Math.floor(atMs / MINUTE_MS);
    const startMs = number * MINUTE_MS;
    const minute = this.minutes[number % MINUTES];
    if (minute?.startMs === startMs) return minute;
    const empty = { startMs, admitted: 0, refused: 0, refusals: new Map(), hasDropped: false };
    return (this.minutes[number % MINUTES] = empty);
  }

  private countRefusal({ req, refusal, key, limit }: GateEvents['refused']): void {
    this.refusedRequests.add(req);
    const minute = this.minuteAt(Date.now());
    minute.refused++;
    const fullText = key ?? req.ip ?? req.socket?.remoteAddress ?? '';
    const caller = detached(fullText.slice(0, MAX_TEXT_LENGTH));
    const error = detached(refusal.error.slice(0, MAX_TEXT_LENGTH));
    const id = JSON.stringify([caller, error, limit]);
    const known = minute.refusals.get(id);
    if (known) return void known.count++;
    if (minute.refusals.size >= MAX_ENTRIES) {
      const largestFirst = [...minute.refusals].sort(([, a], [, b]) => b.count - a.count);
      minute.refusals = new Map(largestFirst.slice(0, MAX_ENTRIES / 2));
      minute.hasDropped = true;
    }
    minute.refusals.set(id, { caller, isCut: caller !== fullText, error, limit, count: 1 });
  }
}

/** Each caller's refusals in several minutes, most first. `reasons` has the count of each. */
export function mostRefused(minutes: readonly Minute[]): RefusedCaller[] {
  const callers = new Map<string, RefusedCaller>();
  for (const refusals of minutes.flatMap((minute) => [...minute.refusals.values()])) {
    const { caller, isCut, error, limit, count } = refusals;
    const total = callers.get(caller) ?? { caller, isCut, count: 0, reasons: new Map() };
    const reason = limit ? `${error} · ${limit}` : error;
    total.count += count;
    total.reasons.set(reason, count + (total.reasons.get(reason) ?? 0));
    callers.set(caller, total);
  }
  return [...callers.values()].sort((a, b) => b.count - a.count);
}

type RefusedCaller = Pick<Refusals, 'caller' | 'isCut' | 'count'> & {
  reasons: Map<string, number>;
};
