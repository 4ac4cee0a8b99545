const SYNC_EVERY_MS = 10_000;
/** The wall clock has moved this far against the monotonic one: it was set, or the machine slept. */
const JUMP_MS = 1000;

/** The shared store's time, kept between readings by this process's monotonic clock. */
export class StoreClock {
  private wallOffsetMs = Date.now() - performance.now();
  private offsetMs = this.wallOffsetMs;
  private nextSyncMs = 0;
  private pending: Promise<void> | undefined;

  /** @param time Gives the store's time, or fails, within a bounded wait. */
  constructor(private readonly time: () => Promise<number>) {}

  now(): number {
    return Math.floor(performance.now() + this.offsetMs);
  }

  /** Reads the store's time if that is due. Gives a promise while `now` may be far from it. */
  sync(): Promise<void> | undefined {
    const monotonicMs = performance.now();
    const wallOffsetMs = Date.now() - monotonicMs;
    const isUnsure = this.nextSyncMs === 0 || Math.abs(wallOffsetMs - this.wallOffsetMs) > JUMP_MS;
    if (this.pending || (!isUnsure && monotonicMs < this.nextSyncMs)) return this.pending;
    this.wallOffsetMs = wallOffsetMs;
    this.nextSyncMs = monotonicMs + SYNC_EVERY_MS;
    if (!isUnsure) return void this.read().catch(() => {});
    const done = (): void => (this.pending = undefined);
    // The first reading may include a connection's set-up, which blurs it.
    return (this.pending = this.read()
      .then(() => this.read())
      .then(done, done));
  }

  /** The store spoke between the question and the answer: this moves only as far as that proves. */
  private async read(): Promise<void> {
    const askedMs = performance.now();
    const storeMs = await this.time();
    if (!Number.isFinite(storeMs)) return;
    const leastMs = storeMs - performance.now();
    this.offsetMs = Math.min(Math.max(this.offsetMs, leastMs), storeMs + 1 - askedMs);
  }
}
