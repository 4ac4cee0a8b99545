const TICKS = 5;

export interface Deadline {
  readonly lastTick: number;
  expire(): void;
}

/**
 * Times out any number of calls with one timer. It counts ticks instead of reading a clock, so a
 * stall of this process, during which no reply could have been read, is not blamed on the store.
 */
export class Deadlines {
  private readonly waiting = new Set<Deadline>();
  private tick = 0;
  private timer: NodeJS.Timeout | undefined;

  constructor(private readonly timeoutMs: number) {}

  start(expire: () => void): Deadline {
    // The tick that is already under way may be nearly over, so it does not count.
    const deadline = { lastTick: this.tick + TICKS + (this.timer ? 1 : 0), expire };
    this.waiting.add(deadline);
    this.timer ??= setInterval(() => this.advance(), Math.ceil(this.timeoutMs / TICKS)).unref();
    return deadline;
  }

  /** False if the deadline has already expired. */
  meet(deadline: Deadline): boolean {
    return this.waiting.delete(deadline);
  }

  private advance(): void {
    this.tick++;
    for (const deadline of this.waiting) {
      if (deadline.lastTick > this.tick) return;
      this.waiting.delete(deadline);
      deadline.expire();
    }
    clearInterval(this.timer);
    this.timer = undefined;
  }
}
