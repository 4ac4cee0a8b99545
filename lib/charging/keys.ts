import { asError, isThenable } from '../support/async';
import type { Callback } from '../support/callback';
import { show } from '../support/errors';

/** What a `key` function gives. A missing key is an error, unless the limit has `anonymous`. */
export type KeyAnswer = string | number | null | undefined;

export function isNothing(answer: unknown): boolean {
  return answer === undefined || answer === null || answer === '';
}

/** A `key` function's answer as a key, or `undefined` if it is not a usable string or number. */
export function callerOf(answer: unknown): string | undefined {
  if (typeof answer === 'string') return answer === '' ? undefined : answer;
  return Number.isFinite(answer) ? String(answer) : undefined;
}

/** Like `callerOf`, but throws the error that `explain` makes if there is no key. */
export function keyOf(answer: unknown, explain: (what: string) => Error): string {
  const key = callerOf(answer);
  if (key !== undefined) return key;
  throw explain(`gave ${kindOf(answer)}, not a string or a number`);
}

/** The content may be a secret, so it is left out. */
function kindOf(answer: unknown): string {
  if (answer === '') return 'an empty string';
  if (answer === undefined || answer === null || typeof answer === 'number') return String(answer);
  return Array.isArray(answer) ? 'a list' : `a value of type ${typeof answer}`;
}

/**
 * Before authentication, `req.account.id` throws a `TypeError` where `req.account?.id` would give
 * nothing. Such an error is given the hint that `explain` makes. Node's own, and `fetch`'s, have a
 * `code` or a `cause`, and pass as they are, like any other error.
 */
export function withAuthHint(
  ask: Callback<unknown>,
  explain: (what: string) => Error,
): Callback<unknown> {
  const rethrow = (thrown: unknown): never => {
    const cause = asError(thrown);
    if (cause.name !== 'TypeError' || 'code' in cause || 'cause' in cause) throw cause;
    throw Object.assign(explain(`failed with ${show(cause.message)}`), { cause });
  };
  return (req) => {
    try {
      const answer = ask(req);
      return isThenable(answer) ? Promise.resolve(answer).catch(rethrow) : answer;
    } catch (thrown) {
      return rethrow(thrown);
    }
  };
}
