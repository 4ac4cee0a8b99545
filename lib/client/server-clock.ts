import { parseHttpDate } from './header-values';

/** How far the server's clock is ahead of this one, as far as its `Date` headers can tell. */
export class ServerClock {
  private aheadMs: number | undefined;

  /**
   * `Date` is cut to the second, so each one gives a least possible skew, and the greatest of those
   * is kept. Erring that way makes the client late for a reset, never early.
   */
  observe(headers: Headers, sentMs: number, receivedMs: number): void {
    const dateMs = parseHttpDate(headers.get('date'));
    if (isNaN(dateMs)) return;
    const least = dateMs - receivedMs;
    const hasStepped = this.aheadMs === undefined || this.aheadMs > dateMs + 2000 - sentMs;
    this.aheadMs = hasStepped ? least : Math.max(least, this.aheadMs ?? least);
  }

  timeAt(localMs: number): number {
    return localMs + (this.aheadMs ?? 0);
  }
}
