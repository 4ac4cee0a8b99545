/** A value, or a promise of it. Code that takes one stays synchronous when it gets the value. */
export type MaybePromise<T> = T | PromiseLike<T>;

/**
 * Every kind of object passes through here, which makes the lookup slow. So code that runs for each
 * request tests `'then' in value` itself.
 */
export function isThenable<T>(value: MaybePromise<T>): value is PromiseLike<T> {
  return (
    typeof value === 'object' &&
    value !== null &&
    typeof (value as PromiseLike<T>).then === 'function'
  );
}

/** `then` for a value that may be no promise. */
export function after<T, U>(
  value: MaybePromise<T>,
  next: (value: T) => MaybePromise<U>,
): MaybePromise<U> {
  return isThenable(value) ? Promise.resolve(value).then(next) : next(value);
}

/** Like `Promise.all`, but synchronous if none of the values is a promise. */
export function all<T>(values: readonly MaybePromise<T>[]): MaybePromise<T[]> {
  return values.some(isThenable) ? Promise.all(values) : (values as T[]);
}

/** Hands the result of `work` to `then`, or its failure to `fail`. What those throw is not caught. */
export function whenDone<T>(
  work: () => MaybePromise<T>,
  then: (value: T) => void,
  fail: (error: Error) => void,
): void {
  let result: MaybePromise<T>;
  try {
    result = work();
  } catch (thrown) {
    return fail(asError(thrown));
  }
  if (isThenable(result)) Promise.resolve(result).then(then, (thrown) => fail(asError(thrown)));
  else then(result);
}

/** `try` and `catch` for work that may be async: gives its result, or that of `fail`. */
export function attempt<T, U>(
  work: () => MaybePromise<T>,
  fail: (error: Error) => U,
): MaybePromise<T | U> {
  let result: MaybePromise<T>;
  try {
    result = work();
  } catch (thrown) {
    return fail(asError(thrown));
  }
  return isThenable(result)
    ? Promise.resolve(result).catch((thrown) => fail(asError(thrown)))
    : result;
}

/** Express reads `next(undefined)` and `next('route')` as "go on", so a throw must be an object. */
export function asError(thrown: unknown): Error {
  if (typeof thrown === 'object' && thrown !== null) return thrown as Error;
  return new Error(`quotagate: a callback failed with ${String(thrown)}`);
}
