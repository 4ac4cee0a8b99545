/** The client's sense of time, which tests may replace. */
export interface Clock {
  /** Epoch milliseconds. */
  now(): number;
  /** Rejects with the signal's reason if that aborts first. */
  sleep(ms: number, signal?: AbortSignal): Promise<void>;
}

const MAX_TIMER_MS = 2 ** 31 - 1;

export const systemClock: Clock = {
  now: () => Date.now(),
  sleep(ms, signal) {
    let timer: ReturnType<typeof setTimeout>;
    const slept = new Promise<void>(
      (resolve) => (timer = setTimeout(resolve, Math.min(ms, MAX_TIMER_MS))),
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

/** Gives `work` a signal that aborts if it has not finished in `ms` of real time. */
export async function withTimeout<T>(
  ms: number,
  what: string,
  work: (signal: AbortSignal) => Promise<T>,
): Promise<T> {
  const controller = new AbortController();
  const expire = (): void =>
    controller.abort(new DOMException(`quotagate: ${what} took over ${ms} ms`, 'TimeoutError'));
  const timer = setTimeout(expire, Math.min(ms, MAX_TIMER_MS));
  try {
    return await work(controller.signal);
  } finally {
    clearTimeout(timer);
  }
}
