import type { KeyAnswer } from '../charging/keys';
import { parseDuration, type Duration } from '../counters/period';
import type { LockSettings } from '../lockout/lock';
import type { Callback, GateRequest, GateResponse } from '../support/callback';
import { show } from '../support/errors';
import {
  checkChoice,
  checkFields,
  checkName,
  checkPositive,
  assertOption,
  hasEntries,
} from '../support/options';

interface Threshold {
  /** How many failures start a lock. */
  attempts: number;
  /** How close together they must be. */
  within: Duration;
  /** How long a lock lasts, from the last failure. */
  lockFor: Duration;
}

/** What to lock: a function of the request, or that with numbers of its own. */
export type LockoutKey = Callback<KeyAnswer> | ({ key: Callback<KeyAnswer> } & Partial<Threshold>);

export interface LockoutOptions<KeyName extends string = string> extends Threshold {
  /** Whether the answer that is about to leave is a failed attempt. */
  failed(req: GateRequest, res: GateResponse): boolean | PromiseLike<boolean>;
  /** What to lock, by name. Each has its own count, and any one lock refuses the request. */
  keys: Record<KeyName, LockoutKey>;
  /** The `error` of a lock's 429. Default: `'api_key_locked'`. */
  code?: string;
  /**
   * Whether an attempt counts until it is answered, so that parallel guesses and hang-ups gain
   * nothing. With `false` only answers count, as suits a ban on a whole API. Default: `true`.
   */
  reserve?: boolean;
  /** While the store is down: answer 503, or lock in each process. Default: `'deny'`. */
  whenStoreFails?: 'deny' | 'local';
}

export interface KeyRule {
  readonly name: string;
  readonly key: Callback<KeyAnswer>;
  readonly settings: LockSettings;
}

const THRESHOLD_FIELDS = ['attempts', 'within', 'lockFor'];

export function compileKeyRules(name: string, options: LockoutOptions): KeyRule[] {
  checkName(name, "a lockout's name");
  const where = `lockout ${show(name)}`;
  checkFields(
    options,
    [...THRESHOLD_FIELDS, 'failed', 'keys', 'code', 'reserve', 'whenStoreFails'],
    where,
  );
  const { failed, keys, code, reserve = true, whenStoreFails = 'deny' } = options;
  const example = 'a function, such as (req, res) => res.statusCode === 401';
  assertOption(typeof failed === 'function', `${where}: failed`, example, failed);
  assertOption(hasEntries(keys), `${where}: keys`, 'functions by name', keys);
  if (code !== undefined) checkName(code, `${where}: code`);
  assertOption(typeof reserve === 'boolean', `${where}: reserve`, 'true or false', reserve);
  checkChoice(whenStoreFails, ['deny', 'local'], `${where}: whenStoreFails`);

  return Object.entries(keys).map(([keyName, given]) => {
    checkName(keyName, "a lockout key's name");
    const own = typeof given === 'function' ? { key: given } : given;
    const at = `${where}, key ${show(keyName)}`;
    checkFields(own, ['key', ...THRESHOLD_FIELDS], at);
    assertOption(typeof own.key === 'function', `${at}: key`, 'a function', own.key);
    const attempts = own.attempts ?? options.attempts;
    checkPositive(attempts, `${at}: attempts`);
    const withinMs = parseDuration(own.within ?? options.within, `${at}: within`);
    const lockForMs = parseDuration(own.lockFor ?? options.lockFor, `${at}: lockFor`);
    const settings = { attempts, withinMs, lockForMs, reserve, whenStoreFails };
    return { name: keyName, key: own.key, settings };
  });
}
