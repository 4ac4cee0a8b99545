import { setTimeout as sleep } from 'node:timers/promises';

const SYNC_EVERY_MS = 10_000;
const FIRST_SYNC_MS = 2000;

/** The shared store's time, kept between readings by this process's monotonic clock. */
export class StoreClock {
  private offsetMs = Date.now() - performance.now();
  private nextSyncMs = 0;
  private firstSync: Promise<void> | undefined;

  constructor(private readonly time: () => PromiseLike<number>) {}

  now(): number {
    return Math.floor(performance.now() + this.offsetMs);
  }

  /** Reads the store's time if that is due. Only the first reading is worth waiting for. */
  sync(): Promise<void> | undefined {
    if (performance.now() < this.nextSyncMs) return this.firstSync;
    const isFirst = this.nextSyncMs === 0;
    this.nextSyncMs = performance.now() + SYNC_EVERY_MS;
    // The first reading may include a connection's set-up, which blurs it.
    const reading = this.read()
      .then(() => (isFirst ? this.read() : undefined))
      .catch(() => {});
    if (!isFirst) return undefined;
    return (this.firstSync = Promise.race([
      reading,
      sleep(FIRST_SYNC_MS, undefined, { ref: false }),
    ]).then(() => (this.firstSync = undefined)));
  }

  /** The store spoke between the question and the answer: this moves only as far as that proves. */
  private async read(): Promise<void> {
    const askedMs = performance.now();
    const storeMs = await this.time();
    const leastMs = storeMs - performance.now();
    this.offsetMs = Math.min(Math.max(this.offsetMs, leastMs), storeMs + 1 - askedMs);
  }
}
