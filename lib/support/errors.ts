import { inspect } from 'node:util';
import { attempt, type MaybePromise } from './async';

/** The `code` of an error that quotagate passes to `next`, or rejects with. */
export type ErrorCode =
  | 'QUOTAGATE_NO_KEY'
  | 'QUOTAGATE_NO_ADDRESS'
  | 'QUOTAGATE_UNKNOWN_PLAN'
  | 'QUOTAGATE_UNKNOWN_BUCKET'
  | 'QUOTAGATE_BAD_COST'
  | 'QUOTAGATE_BAD_GRANT'
  | 'QUOTAGATE_BAD_LIMIT'
  | 'QUOTAGATE_BAD_TIME_ZONE'
  | 'QUOTAGATE_BAD_ANCHOR'
  | 'QUOTAGATE_NOT_KEPT'
  | 'QUOTAGATE_TOO_LATE'
  | 'QUOTAGATE_UPLOAD_ABORTED'
  | 'QUOTAGATE_BAD_ORDER'
  | 'QUOTAGATE_STORE_DOWN'
  | 'QUOTAGATE_STORE_REJECTED'
  | 'QUOTAGATE_COUNTER_REJECTED'
  | 'QUOTAGATE_TOO_MANY_OVERRIDES'
  | 'QUOTAGATE_CONFLICT'
  | 'QUOTAGATE_USAGE_LOST';

export type WarningCode =
  | 'QUOTAGATE_TRUST_PROXY'
  | 'QUOTAGATE_USAGE_LOST'
  | 'QUOTAGATE_NOT_SETTLED'
  | 'QUOTAGATE_STORE_DOWN'
  | 'QUOTAGATE_STORE_FULL'
  | 'QUOTAGATE_STORE_EVICTS'
  | 'QUOTAGATE_SHORT_KEEP'
  | 'QUOTAGATE_STORE_NOT_DURABLE'
  | 'QUOTAGATE_UNCHECKED_TYPES'
  | 'QUOTAGATE_CALLBACK_FAILED';

export function codedError(code: ErrorCode, message: string): Error {
  return Object.assign(new Error(`quotagate: ${message}`), { code });
}

/** The error for a wrong option, thrown at set-up. */
export function optionError(message: string): TypeError {
  return Object.assign(new TypeError(`quotagate: ${message}`), { code: 'QUOTAGATE_BAD_OPTION' });
}

/** Runs a step of set-up, and starts its error messages with `prefix`, which names the route. */
export function withPlace<T>(prefix: string, setUp: () => T): T {
  try {
    return setUp();
  } catch (error) {
    if (error instanceof Error) {
      error.message = error.message.replace(/^quotagate: /, (it) => it + prefix);
    }
    throw error;
  }
}

export function warn(code: WarningCode, message: string): void {
  process.emitWarning(`quotagate: ${message}`, { code });
}

const failedCallbacks = new WeakSet<object>();

/** Reports, once for each callback, a failure that is not allowed to harm the request. */
export function warnOfCallback(callback: object, role: string, error: Error): void {
  if (failedCallbacks.has(callback)) return;
  failedCallbacks.add(callback);
  warn('QUOTAGATE_CALLBACK_FAILED', `${role} failed: ${show(error.message)}`);
}

/** Calls one of the app's callbacks. If it fails, that is a warning, and the result is nothing. */
export function callSafely<Args extends unknown[], T>(
  role: string,
  callback: ((...args: Args) => MaybePromise<T>) | undefined,
  ...args: Args
): MaybePromise<T | void> {
  if (callback === undefined) return;
  return attempt(
    () => callback(...args),
    (error) => warnOfCallback(callback, role, error),
  );
}

/** A value as one short, escaped line, so that a caller's text cannot forge a log entry. */
export function show(value: unknown): string {
  const options = { depth: 0, maxStringLength: 200, maxArrayLength: 5, breakLength: Infinity };
  return inspect(value, options);
}

export function showAll(names: Iterable<string>): string {
  return [...names].map(show).join(', ');
}
