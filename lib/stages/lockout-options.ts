import { parseDuration, type Duration } from '../counters/period';
import type { KeyAnswer } from '../http/charging/keys';
import type { LockTerms } from '../lockout/lock';
import type { Callback, GateRequest, GateResponse } from '../support/callback';
import { show } from '../support/errors';
import {
  checkFields,
  checkName,
  checkPositive,
  assertOption,
  hasEntries,
} from '../support/options';

interface Terms {
  /** How many failures start a lock. */
  attempts: number;
  /** How close together they must be. */
  within: Duration;
  /** How long a lock lasts, from the last failure. */
  lockFor: Duration;
}

/** What to lock: a function of the request, or that with terms of its own. */
export type LockoutKey = Callback<KeyAnswer> | ({ key: Callback<KeyAnswer> } & Partial<Terms>);

export interface LockoutOptions<KeyName extends string = string> extends Terms {
  /** Whether the answer that is about to leave is a failed attempt. */
  failed(req: GateRequest, res: GateResponse): boolean | PromiseLike<boolean>;
  /** What to lock, by name. Each has its own count, and any one lock refuses the request. */
  keys: Record<KeyName, LockoutKey>;
  /** The `error` of a lock's 429. Default: `'api_key_locked'`. */
  code?: string;
}

export interface KeyRule {
  readonly name: string;
  readonly key: Callback<KeyAnswer>;
  readonly terms: LockTerms;
}

const TERM_FIELDS = ['attempts', 'within', 'lockFor'];

export function compileKeyRules(name: string, options: LockoutOptions): KeyRule[] {
  checkName(name, "a lockout's name");
  const where = `lockout ${show(name)}`;
  checkFields(options, [...TERM_FIELDS, 'failed', 'keys', 'code'], where);
  const { failed, keys, code } = options;
  const example = 'a function, such as (req, res) => res.statusCode === 401';
  assertOption(typeof failed === 'function', `${where}: failed`, example, failed);
  assertOption(hasEntries(keys), `${where}: keys`, 'functions by name', keys);
  if (code !== undefined) checkName(code, `${where}: code`);

  return Object.entries(keys).map(([keyName, given]) => {
    checkName(keyName, "a lockout key's name");
    const own = typeof given === 'function' ? { key: given } : given;
    const at = `${where}, key ${show(keyName)}`;
    checkFields(own, ['key', ...TERM_FIELDS], at);
    assertOption(typeof own.key === 'function', `${at}: key`, 'a function', own.key);
    const attempts = own.attempts ?? options.attempts;
    checkPositive(attempts, `${at}: attempts`);
    const withinMs = parseDuration(own.within ?? options.within, `${at}: within`);
    const lockForMs = parseDuration(own.lockFor ?? options.lockFor, `${at}: lockFor`);
    return { name: keyName, key: own.key, terms: { attempts, withinMs, lockForMs } };
  });
}
