import { AsyncLocalStorage } from 'node:async_hooks';
import { isThenable, type MaybePromise } from '../support/async';
import { codedError } from '../support/errors';

/** A limit may depend on another caller's usage, such as a parent account's, but not without end. */
const MAX_DEPTH = 4;

/** Stops a limit's callback that calls `gate.usage`, which asks that callback again, for ever. */
export class UsageNesting {
  /** It slows every promise in the process, so it is on only while calls overlap. */
  private readonly depths = new AsyncLocalStorage<number>();
  private running = 0;

  /** @param askCallbacks Never throws or rejects. */
  run<T>(askCallbacks: () => MaybePromise<T>): MaybePromise<T> {
    const depth = this.depths.getStore() ?? 0;
    if (depth >= MAX_DEPTH) {
      const problem = "gate.usage was called by a limit's own function, which it would call again";
      throw codedError(
        'QUOTAGATE_BAD_LIMIT',
        `${problem}; work the limit out from your own records`,
      );
    }
    const end = (result: T): T => {
      if (--this.running === 0) this.depths.disable();
      return result;
    };
    const result = this.running++ === 0 ? askCallbacks() : this.depths.run(depth + 1, askCallbacks);
    return isThenable(result) ? result.then(end) : end(result);
  }
}
