import { asError } from '../support/async';
import type { RetryableError } from './store';

export function retryable<T>(error: unknown, retry: () => PromiseLike<T>): RetryableError<T> {
  const cause = (isRetryable(error) && error.cause) || error;
  return Object.assign(new Error(asError(cause).message, { cause }), { retry });
}

export function isRetryable<T>(error: unknown): error is RetryableError<T> {
  return typeof (error as Partial<RetryableError> | undefined)?.retry === 'function';
}

/** `step.then(rest)`, where retrying a failed `step` also goes on to `rest`. */
export function resumable<T, U>(
  step: PromiseLike<T>,
  rest: (value: T) => U | PromiseLike<U>,
): Promise<U> {
  return Promise.resolve(step).then(rest, (error: unknown) => {
    throw isRetryable<T>(error) ? retryable(error, () => resumable(error.retry(), rest)) : error;
  });
}

/** Waits for steps that are all under way. A retry finishes each one that failed. */
export function allResumable([first, ...rest]: readonly Promise<unknown>[]): Promise<void> {
  if (first === undefined) return Promise.resolve();
  for (const step of rest) step.catch(() => {}); // Its failure is reported when its turn comes.
  return resumable(first, () => allResumable(rest));
}

/** Runs `read` afresh on a retry, which is safe because it changes nothing. */
export function repeatable<T>(read: () => Promise<T>): Promise<T> {
  return read().catch((error: unknown) => {
    throw retryable(error, () => repeatable(read));
  });
}
