import { lengthMs } from '../counters/algorithms';
import { after, asError, attempt, type MaybePromise } from '../support/async';
import { ceilingOf } from './counters';
import type { Chain } from './chain';
import { deniedResult, type Decision, type Shortage } from './decision';
import type { LimitInput, LimitResult } from './limit';
import { certainDenial } from './denial';
import { fallsToMs } from './results';
import type { Limiter } from './limiter';

const MAX_WAITING = 10_000;
/** A rate's room that comes just at a deadline is given this long to reach those behind the first. */
const SERVING_MS = 20;
/** Another process gives no sign when it frees a slot or a hold, so the store is asked this often. */
const [FIRST_POLL_MS, MAX_POLL_MS] = [50, 250];

/** How one charge may wait. */
export interface WaitOptions {
  readonly maxWaitMs: number;
  /** It is refused if this many already wait for its key. */
  readonly maxInLine: number;
  /** Has `cancel` called if the caller gives up. Gives a function that stops the listening. */
  onCancel(cancel: () => void): (() => void) | void;
}

interface Waiter {
  readonly chains: readonly Chain[];
  readonly order: number;
  /** By `performance.now()`. */
  readonly deadlineMs: number;
  readonly options: WaitOptions;
  readonly end: (decision: MaybePromise<Decision>) => void;
  line?: Line;
  isCancelled?: boolean;
}

/** The charges that wait for one key's room in one limit. Only the first asks the store. */
interface Line {
  readonly id: string;
  readonly waiters: Waiter[];
  /** What all of them need of the limit. */
  cost: number;
  /** The last refusal by the limit, and its last known result with the gate's time at that moment. */
  shortage: Shortage;
  result: LimitResult;
  nowMs: number;
  pollMs: number;
  /** Set between attempts. */
  timer?: NodeJS.Timeout;
}

/** Lets charges wait for room, first in and first out for each key. */
export class Waiting {
  private readonly lines = new Map<string, Line>();
  private count = 0;
  private lastOrder = 0;
  /** Charges up to this one began before `close`, and may not start to wait after it. */
  private closedOrder = 0;

  constructor(
    private readonly limiter: Limiter,
    private readonly now: () => number,
  ) {}

  /** `Limiter.charge`, except that a charge never passes those that wait, and may wait itself. */
  charge(chains: readonly Chain[], options?: WaitOptions): MaybePromise<Decision> {
    const ahead = this.lines.size > 0 && !certainDenial(chains) && this.lineAhead(chains, Infinity);
    if (options === undefined) {
      return ahead ? this.refuse(ahead, chains) : this.limiter.charge(chains);
    }
    const order = ++this.lastOrder;
    const deadlineMs = performance.now() + options.maxWaitMs;
    if (ahead) return this.wait({ chains, order, deadlineMs, options }, ahead);
    return after(this.limiter.charge(chains), (decision) =>
      mayWait(decision, deadlineMs)
        ? this.wait({ chains, order, deadlineMs, options }, this.lineFor(decision))
        : decision,
    );
  }

  /** Refuses all that wait. */
  close(): void {
    this.closedOrder = this.lastOrder;
    const waiters = [...this.lines.values()].flatMap((line) => line.waiters);
    for (const waiter of waiters) waiter.isCancelled = true;
    for (const waiter of waiters) this.giveUp(waiter);
  }

  private wait(fields: Omit<Waiter, 'end'>, line: Line): MaybePromise<Decision> {
    const { chains, deadlineMs, options } = fields;
    const leftMs = deadlineMs - performance.now();
    const isFull = this.count >= MAX_WAITING || line.waiters.length >= options.maxInLine;
    const isTooLong = line.waiters.length > 0 && this.waitMs(line, chains) > leftMs;
    const isClosed = fields.order <= this.closedOrder;
    if (isFull || isTooLong || isClosed) return this.refuse(line, chains);
    return new Promise((resolve) => {
      const end: Waiter['end'] = (decision) => {
        this.count--;
        clearTimeout(timer);
        if (stopListening) stopListening();
        resolve(decision);
      };
      const waiter: Waiter = { ...fields, end };
      // The first in line makes a last attempt at its deadline, and is refused by that.
      const timer = setTimeout(
        () => waiter.line?.waiters[0] === waiter || this.giveUp(waiter),
        leftMs + (line.shortage.waitMs > 0 ? SERVING_MS : 0),
      );
      this.count++;
      this.join(line, waiter);
      // It may cancel at once, and `end` needs the result.
      const stopListening = options.onCancel(() => queueMicrotask(() => this.giveUp(waiter)));
    });
  }

  private join(line: Line, waiter: Waiter): void {
    const { waiters } = line;
    // The first keeps its place while it is asking the store.
    const least = waiters.length > 0 && line.timer === undefined ? 1 : 0;
    const place = Math.max(least, waiters.findLastIndex(({ order }) => order < waiter.order) + 1);
    waiters.splice(place, 0, waiter);
    waiter.line = line;
    line.cost += costIn(line, waiter.chains);
    if (waiters.length > 1) return;
    this.lines.set(line.id, line);
    this.limiter.onRoom = this.wake;
    this.schedule(line);
  }

  private leave(waiter: Waiter): void {
    const line = waiter.line as Line;
    line.waiters.splice(line.waiters.indexOf(waiter), 1);
    line.cost -= costIn(line, waiter.chains);
    waiter.line = undefined;
    if (line.waiters.length > 0) return;
    clearTimeout(line.timer);
    this.lines.delete(line.id);
    if (this.lines.size === 0) this.limiter.onRoom = undefined;
  }

  /** Ends a wait with a refusal. If it is asking the store, that is left to the answer. */
  private giveUp(waiter: Waiter): void {
    const { line } = waiter;
    if (line === undefined) return;
    waiter.isCancelled = true;
    const isFirst = line.waiters[0] === waiter;
    if (isFirst && line.timer === undefined) return;
    this.leave(waiter);
    waiter.end(this.refuse(line, waiter.chains));
    if (isFirst && line.waiters.length > 0) this.schedule(line, 0);
  }

  private readonly wake = (input: LimitInput): void => {
    const line = this.lines.get(idOf(input));
    if (line?.timer) this.schedule(line, 0);
  };

  private schedule(line: Line, delayMs?: number): void {
    const { shortage, waiters } = line;
    const leftMs = waiters[0].deadlineMs - performance.now();
    clearTimeout(line.timer);
    delayMs ??= shortage.waitMs > 0 ? line.nowMs + shortage.waitMs - this.now() : line.pollMs;
    line.timer = setTimeout(() => void this.serve(line), Math.max(0, Math.min(delayMs, leftMs)));
  }

  /** Charges those at the front of the line, until one has to wait. */
  private async serve(line: Line): Promise<void> {
    line.timer = undefined;
    while (line.waiters.length > 0) {
      const [waiter] = line.waiters;
      const ahead = this.lineAhead(waiter.chains, waiter.order, line);
      if (ahead) {
        this.leave(waiter);
        this.join(ahead, waiter);
        continue;
      }
      const decision = await attempt(() => this.limiter.charge(waiter.chains), asError);
      const isWaiting =
        'results' in decision && !waiter.isCancelled && mayWait(decision, waiter.deadlineMs);
      const next = isWaiting ? this.lineFor(decision) : undefined;
      if (next === line) {
        line.pollMs = Math.min(2 * line.pollMs, MAX_POLL_MS);
        return this.schedule(line);
      }
      this.leave(waiter);
      if (next) this.join(next, waiter);
      else {
        waiter.end(
          'results' in decision ? this.ended(line, waiter, decision) : Promise.reject(decision),
        );
      }
    }
  }

  /** The final decision of a charge that has waited. */
  private ended(line: Line, waiter: Waiter, decision: Decision): MaybePromise<Decision> {
    const { limit } = line.shortage;
    line.result = decision.results.find(({ input }) => input.limit === limit) as LimitResult;
    line.nowMs = decision.nowMs;
    line.pollMs = FIRST_POLL_MS;
    if (decision.denial || !waiter.isCancelled) return decision;
    const { refunding } = this.limiter.release(decision, true);
    return after(refunding, () => this.refuse(line, waiter.chains));
  }

  /** The line for the limit that refused a charge, brought up to date. */
  private lineFor(decision: Decision): Line {
    const { denial, nowMs } = decision;
    const shortage = denial as Shortage;
    const result = deniedResult(decision) as LimitResult;
    const id = idOf(result.input);
    const line = this.lines.get(id) ?? { id, waiters: [], cost: 0, pollMs: FIRST_POLL_MS };
    return Object.assign(line, { shortage, result, nowMs });
  }

  /** A line, other than `own`, in which an older charge waits for room that the chains need too. */
  private lineAhead(chains: readonly Chain[], order: number, own?: Line): Line | undefined {
    for (const input of membersOf(chains)) {
      const line = input.cost + input.reserve > 0 ? this.lines.get(idOf(input)) : undefined;
      if (line && line !== own && line.waiters[0].order < order) return line;
    }
    return undefined;
  }

  private refuse(line: Line, chains: readonly Chain[]): MaybePromise<Decision> {
    const cost = costIn(line, chains);
    const denial = { ...line.shortage, cost, waitMs: this.waitMs(line, chains) };
    return this.limiter.refuse(chains, denial);
  }

  /** The least time until the limit has had room for the whole line, and then for `chains`. */
  private waitMs(line: Line, chains: readonly Chain[]): number {
    const { input, window, tally, used } = line.result;
    const ceiling = ceilingOf(input);
    const lacking = used + line.cost + costIn(line, chains) - ceiling;
    if (line.shortage.waitMs === 0 || lacking <= 0) return 0;
    if (window.algorithm === 'calendar') {
      const windows = Math.floor((lacking - Math.max(0, used - ceiling) - 1) / ceiling);
      return window.endMs + windows * lengthMs(window) - this.now();
    }
    if (window.algorithm === 'token-bucket') {
      return fallsToMs(tally, window, used - lacking) - this.now();
    }
    // At best a sliding limit frees room evenly. Up to two units come sooner, through rounding.
    return line.nowMs + ((lacking - 2) * lengthMs(window)) / input.max - this.now();
  }
}

/** Whether a charge was refused for room that can come by the deadline. */
function mayWait(decision: Decision, deadlineMs: number): boolean {
  const { denial } = decision;
  if (denial?.reason !== 'exhausted' && denial?.reason !== 'reserved') return false;
  // A limit that is spilt to has no amount by which to keep a line.
  const { input } = deniedResult(decision) as LimitResult;
  if (input.cost + input.reserve === 0) return false;
  return (
    denial.waitMs <= Math.ceil(deadlineMs - performance.now()) && performance.now() < deadlineMs
  );
}

function idOf({ series, key }: LimitInput): string {
  return `${series.id}:${key}`;
}

function membersOf(chains: readonly Chain[]): LimitInput[] {
  return chains.flatMap(({ members }) => members);
}

function costIn({ shortage }: Line, chains: readonly Chain[]): number {
  const { cost, reserve } = membersOf(chains).find(
    (it) => it.limit === shortage.limit,
  ) as LimitInput;
  return cost + reserve;
}
