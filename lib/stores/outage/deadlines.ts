const TICKS = 5;

export interface Deadline {
  /** Cleared once the deadline is met or has expired. */
  expire: (() => void) | undefined;
}

/**
 * Times out any number of calls with one timer. It counts ticks instead of reading a clock, so a
 * stall of this process, during which no reply could have been read, is not blamed on the store.
 */
export class Deadlines {
  /** The deadlines that began in each of the last ticks, latest first. */
  private ticks: Deadline[][] = [[]];
  private timer: NodeJS.Timeout | undefined;

  constructor(private readonly timeoutMs: number) {}

  start(expire: () => void): Deadline {
    const deadline = { expire };
    this.ticks[0].push(deadline);
    this.timer ??= setInterval(() => this.advance(), Math.ceil(this.timeoutMs / TICKS)).unref();
    return deadline;
  }

  /** False if the deadline has already expired. */
  meet(deadline: Deadline): boolean {
    const isInTime = deadline.expire !== undefined;
    deadline.expire = undefined;
    return isInTime;
  }

  private advance(): void {
    // The tick in which a call began may have been nearly over, so it does not count.
    const [overdue = []] = this.ticks.splice(TICKS);
    this.ticks = [[], ...this.ticks.map((tick) => tick.filter(({ expire }) => expire))];
    if (this.ticks.every((tick) => tick.length === 0)) {
      clearInterval(this.timer);
      this.timer = undefined;
    }
    for (const deadline of overdue) {
      const { expire } = deadline;
      if (this.meet(deadline)) expire?.();
    }
  }
}
