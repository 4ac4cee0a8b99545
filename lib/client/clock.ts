/** The client's sense of time, which tests may replace. */
export interface Clock {
  /** Epoch milliseconds. */
  now(): number;
  /** Rejects with the signal's reason if that aborts first. */
  sleep(ms: number, signal?: AbortSignal): Promise<void>;
}

export const systemClock: Clock = {
  now: () => Date.now(),
  sleep(ms, signal) {
    let timer: ReturnType<typeof setTimeout>;
    const slept = new Promise<void>(
      (resolve) => (timer = setTimeout(resolve, Math.min(ms, 2 ** 31 - 1))),
    );
    return abortable(slept, signal).finally(() => clearTimeout(timer));
  },
};

/** Stops waiting for `work` when `signal` aborts. The work itself goes on, for whoever shares it. */
export function abortable<T>(work: Promise<T>, signal: AbortSignal | undefined): Promise<T> {
  if (signal === undefined) return work;
  return new Promise((resolve, reject) => {
    const abort = (): void => reject(signal.reason);
    if (signal.aborted) abort();
    else signal.addEventListener('abort', abort);
    void work.then(resolve, reject).finally(() => signal.removeEventListener('abort', abort));
  });
}

/** How far the server's clock is ahead of this one, as far as its `Date` headers can tell. */
export class Skew {
  private aheadMs: number | undefined;

  /**
   * `Date` is cut to the second, so each one gives a least possible skew, and the greatest of those
   * is kept. Erring that way makes the client late for a reset, never early.
   */
  observe(headers: Headers, sentMs: number, receivedMs: number): void {
    const dateMs = httpDate(headers.get('date'));
    if (dateMs === undefined) return;
    const least = dateMs - receivedMs;
    const hasStepped = this.aheadMs === undefined || this.aheadMs > dateMs + 2000 - sentMs;
    this.aheadMs = hasStepped ? least : Math.max(least, this.aheadMs ?? least);
  }

  serverTime(localMs: number): number {
    return localMs + (this.aheadMs ?? 0);
  }
}

/** `Date.parse` alone would also find a date in '-5' and in 'soon 1'. */
export function httpDate(text: string | null): number | undefined {
  if (!text || !/^[A-Z][a-z]+,? .*\d\d:\d\d:\d\d/.test(text)) return undefined;
  const ms = Date.parse(text.endsWith('GMT') ? text : `${text} GMT`);
  return Number.isNaN(ms) ? undefined : ms;
}
