import type { Budget } from './advice';
import type { Clock } from './clock';

export interface Waiter {
  readonly route: string;
  readonly signal: AbortSignal | undefined;
  start(ticket: Ticket): void;
}

/** Leave to send one request. */
export interface Ticket {
  readonly lane: Lane;
  readonly route: string;
  /** How many of the lane's requests had ended when this one was sent. */
  readonly endedBefore: number;
}

export interface LaneContext {
  readonly clock: Clock;
  readonly concurrency: number;
  onPause(waitMs: number, queued: number): void;
}

/** The requests that draw on one budget. It lets none go that the budget is not known to cover. */
export class Lane {
  sent = 0;
  private ended = 0;
  /** How many more can be sent without asking. At 0 they go one at a time, to find out. */
  private allowance = 0;
  private pausedUntilMs = 0;
  private hasPaused = false;
  private gapMs = 0;
  private nextSendMs = 0;
  private queue: Waiter[] = [];
  private alarm: AbortController | undefined;

  constructor(private readonly context: LaneContext) {}

  join(waiter: Waiter, isRetry: boolean): void {
    if (isRetry) this.queue.unshift(waiter);
    else this.queue.push(waiter);
    this.pump();
  }

  /** Takes out the waiters that `leaves` picks. */
  release(leaves: (waiter: Waiter) => boolean): Waiter[] {
    const leaving = this.queue.filter(leaves);
    const gone = new Set(leaving);
    this.queue = this.queue.filter((waiter) => !gone.has(waiter));
    return leaving;
  }

  end(): void {
    this.ended++;
  }

  /** Lets more go, where responses show that there is no budget to keep to. */
  widen(count: number): void {
    this.allowance += count;
  }

  /** @param ticket Of the request whose response gave the budget, if it went through this lane. */
  learn({ remaining, resetInMs }: Budget, ticket: Ticket | undefined): void {
    const nowMs = this.context.clock.now();
    // Any request that overlapped this one may have reached the server after it.
    const overlapping = this.sent - (ticket ? ticket.endedBefore + 1 : this.ended);
    this.allowance = Math.min(remaining, Math.max(this.allowance, remaining - overlapping));
    if (remaining === 0) this.pausedUntilMs = Math.max(this.pausedUntilMs, nowMs + resetInMs);
    if (!this.hasPaused || remaining === 0) return;
    // A backlog that needs another window anyway loses nothing by not taking this one all at once,
    // and that leaves room for others on the same budget, who come back with jitter.
    const spreadMs = this.queue.length > remaining ? resetInMs / 2 : 0;
    this.gapMs = Math.max(0, spreadMs / remaining);
    this.nextSendMs = nowMs;
    this.hasPaused = false;
  }

  /** Starts as many waiters as may go now, and sets an alarm for the next. */
  pump(): void {
    const { clock, concurrency } = this.context;
    for (;;) {
      while (this.queue[0]?.signal?.aborted) this.queue.shift();
      if (this.queue.length === 0) return this.rest();
      const inFlight = this.sent - this.ended;
      if (inFlight >= (this.allowance > 0 ? concurrency : 1)) return;
      const nowMs = clock.now();
      if (nowMs < this.pausedUntilMs) return this.wake(this.pausedUntilMs - nowMs, true);
      if (nowMs < this.nextSendMs) return this.wake(this.nextSendMs - nowMs, false);
      this.nextSendMs += this.gapMs;
      this.allowance = Math.max(0, this.allowance - 1);
      this.sent++;
      const { route, start } = this.queue.shift() as Waiter;
      start({ lane: this, route, endedBefore: this.ended });
    }
  }

  private wake(inMs: number, isPause: boolean): void {
    if (this.alarm) return;
    const alarm = (this.alarm = new AbortController());
    if (isPause) {
      this.hasPaused = true;
      this.context.onPause(inMs, this.queue.length);
    }
    const ring = (): void => {
      if (this.alarm === alarm) this.alarm = undefined;
      this.pump();
    };
    this.context.clock.sleep(inMs, alarm.signal).then(ring, () => {});
  }

  private rest(): void {
    this.alarm?.abort();
    this.alarm = undefined;
    this.gapMs = this.nextSendMs = 0;
  }
}
