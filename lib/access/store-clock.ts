const SYNC_EVERY_MS = 10_000;
/** The wall clock has moved this far against the monotonic one: it was set, or the machine slept. */
const JUMP_MS = 1000;

/** The shared store's time, kept between readings by this process's monotonic clock. */
export class StoreClock {
  private wallOffsetMs = Date.now() - performance.now();
  private offsetMs = this.wallOffsetMs;
  private nextSyncMs = 0;
  private pending: Promise<void> | undefined;

  /**
   * @param time Gives the store's time, or fails, within a bounded wait.
   * @param onUnknown Is told if the time cannot be read while `now` may be far from it.
   */
  constructor(
    private readonly time: () => Promise<number>,
    private readonly onUnknown: (error: Error) => void,
  ) {}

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
    return (this.pending = this.readNow()
      .catch(this.onUnknown)
      .then(() => (this.pending = undefined)));
  }

  /** Reads twice, since the first reading may include a connection's set-up, which blurs it. */
  async readNow(): Promise<void> {
    await this.read();
    await this.read();
  }

  /** Clamps the offset to the range that this round trip allows. */
  private async read(): Promise<void> {
    const askedMs = performance.now();
    const storeMs = await this.time();
    if (!Number.isFinite(storeMs)) return;
    const leastMs = storeMs - performance.now();
    this.offsetMs = Math.min(Math.max(this.offsetMs, leastMs), storeMs + 1 - askedMs);
  }
}
