import type { Budget } from './budgets';
import type { Clock } from './clock';
import { WaitingList, type QueuedCall } from './waiting-list';

/** With no known budget, how long to wait for an answer before sending another request. */
const PROBE_GAP_MS = 1000;

export interface QueuedRequest extends QueuedCall {
  readonly signal: AbortSignal | undefined;
  start(permit: Permit): void;
}

/** Permission to send one request. */
export interface Permit {
  readonly queue: RequestQueue;
  readonly route: string;
  /** How many of the queue's requests had ended when this one was sent. */
  readonly endedBefore: number;
}

export interface QueueOptions {
  readonly clock: Clock;
  readonly concurrency: number;
  onPause(waitMs: number, queued: number): void;
}

/** The requests that draw on one budget, sent as fast as it is known to cover them. */
export class RequestQueue {
  readonly waiting = new WaitingList<QueuedRequest>();
  sent = 0;
  /** When the server last let one of them in. */
  admittedMs = -Infinity;
  private ended = 0;
  private timer: { readonly atMs: number; readonly controller: AbortController } | undefined;

  /** How many more the budget covers. At 0 they go one at a time, to find out. */
  private available = 0;
  private resetAtMs = 0;
  private pausedUntilMs = 0;
  private hasPaused = false;
  private gapMs = 0;
  private nextSendMs = 0;
  private lastSendMs = 0;

  /** Falls below `concurrency` after a refusal for a slot or for units. */
  private maxInFlight: number;
  private growsAtMs = 0;
  private heldUntilMs = 0;

  constructor(private readonly options: QueueOptions) {
    this.maxInFlight = options.concurrency;
  }

  get inFlight(): number {
    return this.sent - this.ended;
  }

  add(request: QueuedRequest): void {
    this.waiting.add(request);
    this.dispatch();
  }

  end(): void {
    this.ended++;
  }

  /** @param permit Of the request whose response gave the budget, if it went through this queue. */
  setBudget({ remaining, resetInMs }: Budget, permit: Permit | undefined): void {
    const nowMs = this.options.clock.now();
    // Any request that overlapped this one may have reached the server after it.
    const overlapping = this.sent - (permit ? permit.endedBefore + 1 : this.ended);
    const known = this.available === Infinity ? 0 : this.available;
    this.available = Math.min(remaining, Math.max(known, remaining - overlapping));
    this.resetAtMs = nowMs + resetInMs;
    if (remaining === 0) this.pausedUntilMs = Math.max(this.pausedUntilMs, this.resetAtMs);
    if (!this.hasPaused || remaining === 0) return;
    // A backlog that needs another window anyway is spread over half of this one. It ends no later,
    // and other clients on the same budget get a turn.
    const spreadMs = this.waiting.length > remaining ? resetInMs / 2 : 0;
    this.gapMs = Math.max(0, spreadMs / remaining);
    this.nextSendMs = nowMs;
    this.hasPaused = false;
  }

  clearBudget(): void {
    this.available = Infinity;
  }

  /** For a request that no limit counted. While no budget is known, two may take its place. */
  noteUncounted(): void {
    this.available += this.options.clock.now() < this.resetAtMs ? 1 : 2;
  }

  noteAdmitted(): void {
    this.admittedMs = this.options.clock.now();
    if (this.admittedMs < this.growsAtMs) return;
    // By halves, so that a limit with room for one at a time refuses one more, not two.
    this.maxInFlight = Math.min(this.options.concurrency, this.maxInFlight + 0.5);
  }

  /** For `ms`, allows no more requests in flight than there are now. */
  throttle(ms: number): void {
    this.maxInFlight = Math.max(1, this.inFlight);
    this.growsAtMs = this.options.clock.now() + ms;
  }

  hold(ms: number): void {
    this.heldUntilMs = Math.max(this.heldUntilMs, this.options.clock.now() + ms);
  }

  /** Starts as many requests as may go now, and sets a timer for the next. */
  dispatch(): void {
    const { clock, concurrency, onPause } = this.options;
    for (;;) {
      while (this.waiting.first?.signal?.aborted) this.waiting.shift();
      if (this.waiting.length === 0) this.gapMs = this.nextSendMs = 0;
      if (this.waiting.length === 0 || this.inFlight >= concurrency) return this.stopTimer();
      const nowMs = clock.now();
      const probeAtMs = this.probeAtMs();
      if (nowMs < probeAtMs) return this.dispatchAt(probeAtMs, nowMs);
      if (nowMs < this.pausedUntilMs) {
        const isNew = this.timer?.atMs !== this.pausedUntilMs || !this.hasPaused;
        this.hasPaused = true;
        this.dispatchAt(this.pausedUntilMs, nowMs);
        if (isNew) onPause(this.pausedUntilMs - nowMs, this.waiting.length);
        return;
      }
      const sendAtMs = Math.max(this.nextSendMs, this.heldUntilMs);
      if (nowMs < sendAtMs) return this.dispatchAt(sendAtMs, nowMs);
      this.nextSendMs += this.gapMs;
      this.lastSendMs = nowMs;
      this.available = Math.max(0, this.available - 1);
      this.sent++;
      const { route, start } = this.waiting.shift();
      start({ queue: this, route, endedBefore: this.ended });
    }
  }

  /** When the next request may go if it is waiting for an answer and none comes. */
  private probeAtMs(): number {
    const afterGapMs = this.lastSendMs + PROBE_GAP_MS;
    if (this.available === 0 && this.inFlight > 0) return Math.max(afterGapMs, this.resetAtMs);
    const isFull = this.inFlight + 1 > this.maxInFlight;
    return isFull ? Math.max(afterGapMs, this.growsAtMs) : -Infinity;
  }

  private dispatchAt(atMs: number, nowMs: number): void {
    if (this.timer?.atMs === atMs) return;
    this.stopTimer();
    const timer = (this.timer = { atMs, controller: new AbortController() });
    const fire = (): void => {
      if (this.timer !== timer) return;
      this.timer = undefined;
      this.dispatch();
    };
    this.options.clock.sleep(atMs - nowMs, timer.controller.signal).then(fire, () => {});
  }

  private stopTimer(): void {
    this.timer?.controller.abort();
    this.timer = undefined;
  }
}
