import { after, asError, attempt, type MaybePromise } from '../support/async';
import type { Chain } from './chain';
import type { Decision } from './decision';
import { certainDenial, duplicateIn, shortageNow } from './denial';
import type { LimitInput } from './limit';
import type { Limiter } from './limiter';
import { amountOf, Line, lineIdOf } from './line';

const MAX_WAITING = 10_000;
/** A rate's room that comes just at a deadline is given this long to reach those behind the first. */
const SERVING_MS = 20;

/** How one charge may wait. */
export interface WaitOptions {
  readonly maxWaitMs: number;
  /** It is refused if this many already wait for its key. */
  readonly maxInLine: number;
  /** Has `cancel` called if the caller gives up. Gives a function that stops the listening. */
  onCancel(cancel: () => void): (() => void) | void;
}

const NO_WAIT: WaitOptions = { maxWaitMs: 0, maxInLine: 0, onCancel() {} };

interface Waiter {
  /** As they were when it came. They give its keys and amounts. */
  readonly chains: readonly Chain[];
  /** Gives new chains, with the overrides and grants that hold now. */
  readonly chainsNow: () => MaybePromise<readonly Chain[]>;
  readonly order: number;
  /** By `performance.now()`. */
  readonly deadlineMs: number;
  readonly options: WaitOptions;
  end?: (decision: MaybePromise<Decision>) => void;
  /** The line in which it is unsent. */
  line?: Line<Waiter>;
  /** It waits no longer, but an attempt that is under way still counts. */
  isLastAttempt?: boolean;
  /** Its caller has gone, so no attempt counts. */
  isCancelled?: boolean;
  /** Pending while the store takes back an attempt that did not count. */
  refunding?: PromiseLike<unknown>;
}

/**
 * Lets charges wait for room, first in and first out for each key. A line sends all that it expects
 * to fit without waiting for answers. If one is refused all the same, younger ones that were admitted
 * are refunded, and keep their places.
 */
export class Waiting {
  private readonly lines = new Map<string, Line<Waiter>>();
  private count = 0;
  private lastOrder = 0;
  /** Charges up to this one began before `close`, and may not wait after it. */
  private closedOrder = 0;

  constructor(
    private readonly limiter: Limiter,
    private readonly now: () => number,
  ) {}

  /** `Limiter.charge`, except that a charge never passes those that wait, and may wait itself. */
  charge(
    chains: readonly Chain[],
    options = NO_WAIT,
    chainsNow?: Waiter['chainsNow'],
  ): MaybePromise<Decision> {
    const ahead = this.lines.size > 0 && !certainDenial(chains) && this.lineAhead(chains, Infinity);
    if (!ahead && options === NO_WAIT) return this.limiter.charge(chains);
    const waiter = this.newWaiter(chains, options, chainsNow);
    return ahead ? this.wait(waiter, ahead, false) : this.chargeOrWait(waiter);
  }

  /** Has every line ask the store again, as after an operator's change. */
  wakeAll(): void {
    for (const line of [...this.lines.values()]) {
      line.wake();
      this.serve(line);
    }
  }

  /** Refuses all that wait. Those that are with the store get its answer. */
  close(): void {
    this.closedOrder = this.lastOrder;
    const waiters = [...this.lines.values()].flatMap((line) => line.unsent);
    // Youngest first, so that none is sent because the one before it has left.
    for (const waiter of waiters.sort((a, b) => b.order - a.order)) this.giveUp(waiter);
  }

  private newWaiter(
    chains: readonly Chain[],
    options: WaitOptions,
    chainsNow: Waiter['chainsNow'] = () => chains,
  ): Waiter {
    return {
      chains,
      chainsNow,
      order: ++this.lastOrder,
      deadlineMs: performance.now() + options.maxWaitMs,
      options,
      isLastAttempt: options === NO_WAIT,
    };
  }

  private chargeOrWait(waiter: Waiter): MaybePromise<Decision> {
    return after(this.limiter.charge(waiter.chains), (decision) => {
      const line = this.lineFor(waiter, decision);
      return line ? this.wait(waiter, line, true) : decision;
    });
  }

  private wait(waiter: Waiter, line: Line<Waiter>, hasAsked: boolean): MaybePromise<Decision> {
    const { chains, options } = waiter;
    const leftMs = waiter.deadlineMs - performance.now();
    const hasRoom = line.unsent.length === 0 && line.roomInMs(chains) === 0;
    const isFull = this.count >= MAX_WAITING || line.unsent.length >= options.maxInLine;
    const isTooLong = line.oldest < waiter.order && line.leastWaitMs(chains) > leftMs;
    if (!hasRoom && (isFull || isTooLong)) return this.refuse(line, waiter);
    return new Promise((resolve) => {
      const stopListening = options.onCancel(() => {
        waiter.isCancelled = true;
        void Promise.resolve().then(() => this.giveUp(waiter));
      });
      const graceMs = line.shortage.waitMs > 0 ? SERVING_MS : 0;
      const timer = setTimeout(() => this.giveUp(waiter, true), Math.max(0, leftMs + graceMs));
      waiter.end = (decision) => {
        this.count--;
        clearTimeout(timer);
        if (stopListening) stopListening();
        resolve(decision);
      };
      this.count++;
      this.join(line, waiter);
      if (waiter.line && !hasAsked) this.refuseIfHopeless(waiter);
    });
  }

  /** A charge that another of its chains will refuse need not wait for its turn in this one. */
  private refuseIfHopeless(waiter: Waiter): void {
    const { chains, deadlineMs } = waiter;
    if (chains.filter((chain) => amountOf(chain) > 0).length < 2) return;
    const check = (): unknown =>
      after(this.limiter.read(chains), ({ nowMs }) => {
        const waitMs = duplicateIn(chains) ? Infinity : (shortageNow(chains, nowMs)?.waitMs ?? 0);
        if (waitMs > Math.ceil(Math.max(0, deadlineMs - performance.now()))) this.giveUp(waiter);
      });
    void attempt(check, () => {}); // Its own attempt will report the store's failure.
  }

  private join(line: Line<Waiter>, waiter: Waiter): void {
    line.add(waiter);
    waiter.line = line;
    this.lines.set(line.id, line);
    this.limiter.onRoom = this.wake;
    this.serve(line);
  }

  /** Ends a wait. At its deadline, the first in line makes a last attempt. */
  private giveUp(waiter: Waiter, isDeadline = false): void {
    const { line } = waiter;
    waiter.isLastAttempt = true;
    if (line === undefined) return;
    const isFirst = line.oldest === waiter.order;
    if (isFirst) line.wake();
    if (isFirst && isDeadline) this.serve(line);
    if (waiter.line !== line) return;
    line.remove(waiter);
    waiter.line = undefined;
    waiter.end?.(this.refuse(line, waiter));
    this.serve(line);
  }

  private readonly wake = (input: LimitInput): void => {
    const line = this.lines.get(lineIdOf(input));
    if (line === undefined) return;
    line.wake(input.reserve);
    void Promise.resolve().then(() => this.serve(line));
  };

  /** Sends those at the front of the line that are due, and sets a timer for the next. */
  private serve(line: Line<Waiter>): void {
    const { sent, unsent } = line;
    let delayMs = Infinity;
    // Younger ones that were sent must be answered and refunded first.
    while (unsent.length > 0 && unsent[0].order > (sent.at(-1)?.order ?? 0)) {
      const [waiter] = unsent;
      const ahead = this.lineAhead(waiter.chains, waiter.order, line);
      if (ahead && sent.length > 0) break;
      if (ahead) {
        line.remove(waiter);
        this.goOnWaiting(ahead, waiter);
      } else if ((delayMs = line.delayMs(waiter.chains)) > 0) break;
      else this.send(line, waiter);
      delayMs = Infinity;
    }
    clearTimeout(line.timer);
    if (delayMs < Infinity) line.timer = setTimeout(() => this.serve(line), Math.ceil(delayMs));
    if (line.oldest === Infinity && this.lines.get(line.id) === line) this.lines.delete(line.id);
    if (this.lines.size === 0) this.limiter.onRoom = undefined;
  }

  private send(line: Line<Waiter>, waiter: Waiter): void {
    const mark = line.noteSent();
    waiter.line = undefined;
    const charge = (): MaybePromise<Decision> =>
      after(after(waiter.refunding, waiter.chainsNow), (chains) => this.limiter.charge(chains));
    line.answered = Promise.all([attempt(charge, asError), line.answered]).then(([answer]) => {
      waiter.refunding = undefined;
      this.takeAnswer(line, waiter, answer, mark);
      this.serve(line);
    });
  }

  private takeAnswer(
    line: Line<Waiter>,
    waiter: Waiter,
    answer: Decision | Error,
    mark: number,
  ): void {
    const decision = 'results' in answer ? answer : undefined;
    const passed = this.lineAhead(waiter.chains, waiter.order);
    let next = passed ?? (decision && this.lineFor(waiter, decision));
    if (next !== line) line.noteEnd(passed ? undefined : decision, mark);
    if (decision && !decision.denial && (passed || waiter.isCancelled)) {
      waiter.refunding = this.limiter.release(decision, true).refunding;
      next ??= line;
    }
    line.remove(waiter);
    if (next) this.goOnWaiting(next, waiter);
    else waiter.end?.(decision ?? Promise.reject(answer));
  }

  private goOnWaiting(line: Line<Waiter>, waiter: Waiter): void {
    waiter.line = undefined;
    if (this.mayWait(waiter)) this.join(line, waiter);
    else waiter.end?.(this.refuse(line, waiter));
  }

  private mayWait({ isLastAttempt, isCancelled, order }: Waiter): boolean {
    return !isLastAttempt && !isCancelled && order > this.closedOrder;
  }

  /** The line in which to wait, if the charge was refused for room that can come by its deadline. */
  private lineFor(waiter: Waiter, decision: Decision): Line<Waiter> | undefined {
    const { denial, chains } = decision;
    if (denial?.reason !== 'exhausted' && denial?.reason !== 'reserved') return undefined;
    const leftMs = waiter.deadlineMs - performance.now();
    if (leftMs <= 0 || denial.waitMs > Math.ceil(leftMs) || !this.mayWait(waiter)) return undefined;
    const chain = chains.find(({ members }) => members.some((it) => it.limit === denial.limit));
    const id = lineIdOf((chain as Chain).members[0]);
    const line = this.lines.get(id) ?? new Line<Waiter>(id, this.now);
    if (waiter.order <= line.oldest) line.noteShortage(decision);
    return line;
  }

  /** A line, other than `own`, in which an older charge waits for room that the chains need too. */
  private lineAhead(
    chains: readonly Chain[],
    order: number,
    own?: Line<Waiter>,
  ): Line<Waiter> | undefined {
    for (const chain of chains) {
      const line = amountOf(chain) > 0 ? this.lines.get(lineIdOf(chain.members[0])) : undefined;
      if (line && line !== own && line.oldest < order) return line;
    }
    return undefined;
  }

  private async refuse(line: Line<Waiter>, waiter: Waiter): Promise<Decision> {
    const shortage = line.shortageFor(waiter.chains);
    if (waiter.refunding) await waiter.refunding;
    // To look at overrides after `close` would start their timer again.
    const chains = waiter.order > this.closedOrder ? await waiter.chainsNow() : waiter.chains;
    return this.limiter.refuse(chains, certainDenial(chains) ?? shortage);
  }
}
