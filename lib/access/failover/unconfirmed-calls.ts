import { rejectionOf } from '../../stores/rejection';
import { isRetryable } from '../../stores/retry';
import type { ChargeResult } from '../../stores/store';
import { asError } from '../../support/async';
import type { WriteOutcome } from './pending-write';
import { MAX_QUEUE_MS, started } from './watchdog';

/** With this many calls given up and still in the store's queue, more would only lengthen it. */
const MAX_UNCONFIRMED = 1000;

/** The call waited for the end of an outage that went on, and was never sent. */
export class NotSent extends Error {}

/** Writes that failed or timed out, and whose outcome may yet be learnt. */
export class UnconfirmedCalls {
  /** For when the store answers again. */
  readonly retries: (() => Promise<unknown>)[] = [];
  size = 0;
  private changedMs = 0;

  constructor(private readonly onRetryable: () => void) {}

  /** Calls that have stood still for long may never end, and must not turn others away for good. */
  get isPilingUp(): boolean {
    return this.size >= MAX_UNCONFIRMED && performance.now() - this.changedMs < MAX_QUEUE_MS;
  }

  /** The reply may still come, or the store may offer a safe retry. If not, the outcome is unknown. */
  follow(reply: PromiseLike<unknown>): Promise<WriteOutcome> {
    this.count(1);
    return new Promise<WriteOutcome>((resolve) => {
      const end = (outcome: WriteOutcome): void => (this.count(-1), resolve(outcome));
      const listen = <Reply extends PromiseLike<unknown>>(attempt: Reply): Reply => {
        attempt.then(
          (result) => end({ state: 'applied', result: result as ChargeResult }),
          (thrown: unknown) => {
            const error = asError(thrown);
            if (rejectionOf(error) || error instanceof NotSent) {
              end({ state: 'not applied', error });
            } else if (!isRetryable(error)) end({ state: 'unknown', error });
            else {
              this.retries.push(() => listen(started(() => error.retry())));
              this.onRetryable();
            }
          },
        );
        return attempt;
      };
      void listen(reply);
    });
  }

  private count(change: number): void {
    this.size += change;
    this.changedMs = performance.now();
  }
}
