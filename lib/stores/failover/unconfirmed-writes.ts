import type { Counter } from '../../counters/counter';
import { asError } from '../../support/async';
import { rejectionOf } from '../rejection';
import { isRetryable } from '../retry';
import type { ChargeResult } from '../store';
import { isUsage } from './unsynced';
import { MAX_QUEUE_MS, started } from './watchdog';

/** With this many calls given up and still in the store's queue, more would only lengthen it. */
const MAX_UNCONFIRMED = 1000;

/** The call waited for the end of an outage that went on, and was never sent. */
export class NotSent extends Error {}

/** @param isApplied Whether the write changed the store, or `undefined` if that can never be known. */
export type OnOutcome = (isApplied: boolean | undefined, error?: Error) => void;

/** Writes that no request waits for, and whose outcome may yet be learnt. */
export class UnconfirmedWrites {
  /** For when the store answers again. */
  readonly retries: (() => Promise<unknown>)[] = [];
  private readonly writes = new Set<{ counters: readonly Counter[] }>();
  private changedMs = 0;

  constructor(
    private readonly onRetryable: () => void,
    private readonly onUsageLost: () => void,
  ) {}

  get size(): number {
    return this.writes.size;
  }

  get hasUsage(): boolean {
    return [...this.writes].some(({ counters }) => counters.some(isUsage));
  }

  /** Calls that have stood still for long may never end, and must not turn others away for good. */
  get isPilingUp(): boolean {
    return this.size >= MAX_UNCONFIRMED && performance.now() - this.changedMs < MAX_QUEUE_MS;
  }

  /**
   * Its reply may still come, or the store may offer a safe retry. Any other failed write may have
   * arrived, so it is never made again.
   */
  follow(reply: PromiseLike<unknown>, counters: readonly Counter[], onOutcome: OnOutcome): void {
    const write = { counters };
    this.writes.add(write);
    this.changedMs = performance.now();
    const end: OnOutcome = (isApplied, error) => {
      this.writes.delete(write);
      this.changedMs = performance.now();
      if (isApplied === undefined && counters.some(isUsage)) this.onUsageLost();
      onOutcome(isApplied, error);
    };
    const listen = <Reply extends PromiseLike<unknown>>(attempt: Reply): Reply => {
      attempt.then(
        (result) => end((result as ChargeResult | undefined)?.charged ?? true),
        (thrown: unknown) => {
          const error = asError(thrown);
          if (rejectionOf(error) || error instanceof NotSent) return end(false, error);
          if (!isRetryable(error)) return end(undefined, error);
          this.retries.push(() => listen(started(() => error.retry())));
          this.onRetryable();
        },
      );
      return attempt;
    };
    void listen(reply);
  }
}
