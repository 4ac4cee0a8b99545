import type { IncomingMessage, ServerResponse } from 'node:http';
import { beforeAnswer } from '../http/before-answer';
import { callOnce, forCallback, type Middleware, type Next } from '../http/middleware';
import type { Addresses } from '../http/address';
import type { GateConfig } from '../http/charging/gate-config';
import { makeFree, sendRefusal } from '../http/refuse';
import { stateOf } from '../http/state';
import { boundedKey } from '../counters/key';
import { callerOf, withAuthHint, gaveNoKey } from '../http/charging/keys';
import { Lock, type Answer, type Reservation } from '../lockout/lock';
import { locked, rateLimited, unavailable } from '../http/charging/limit-refusal';
import type { RefusalReason } from '../support/refusal';
import { attempt, type MaybePromise } from '../support/async';
import type { GateResponse } from '../support/callback';
import { codedError, show, warnOfCallback } from '../support/errors';
import { checkChoice, assertOption } from '../support/options';
import type { KeyRule, LockoutOptions } from './lockout-options';

/** Middleware that locks keys out after repeated failures of the handlers behind it. */
export interface Lockout<KeyName extends string = string> extends Middleware {
  /** Lifts one lock, and forgets that key's failures. */
  unlock(keyName: KeyName, key: string | number): Promise<void>;
}

export function lockoutStage(
  name: string,
  rules: readonly KeyRule[],
  { failed, code }: Required<Pick<LockoutOptions, 'failed' | 'code'>>,
  config: GateConfig,
): Lockout {
  const { addresses, store } = config;
  const locks = rules.map((rule) => new Lock([name, rule.name], rule.terms, store));

  const readers = rules.map((rule) => keyReader(name, rule, addresses));

  const hasFailed = (req: IncomingMessage, res: ServerResponse): MaybePromise<boolean> =>
    attempt(
      () => failed(forCallback(req), res as GateResponse),
      (error) => {
        warnOfCallback(failed, "a lockout's failed", error);
        return true;
      },
    );

  async function admit(req: IncomingMessage, res: ServerResponse, next: Next): Promise<void> {
    const keys = await Promise.all(readers.map((read) => read(req)));
    const answers = await Promise.all(locks.map((lock, i) => lock.reserve(keys[i])));
    const reservations = answers.flatMap((answer) =>
      'reservation' in answer ? answer.reservation : [],
    );
    let ending: Promise<unknown> | undefined;
    const end = (outcome: keyof Reservation): Promise<unknown> =>
      (ending ??= Promise.allSettled(reservations.map((reservation) => reservation[outcome]())));

    const reason = reasonOf(answers, code);
    if (reason || res.closed) {
      await end('release');
      if (reason === undefined) return;
      const state = stateOf(req, res);
      await makeFree(state);
      return void (await sendRefusal(state, next, reason, undefined, config));
    }
    let isAnswered = false;
    beforeAnswer(res, async () => {
      isAnswered = true;
      await end((await hasFailed(req, res)) ? 'fail' : 'release');
    });
    res.once('close', () => isAnswered || end('fail'));
    next();
  }

  async function unlock(keyName: string, key: string | number): Promise<void> {
    const names = rules.map((rule) => rule.name);
    checkChoice(keyName, names, 'the key name to unlock');
    const caller = callerOf(key);
    assertOption(caller !== undefined, 'the key to unlock', 'a string or a number', key);
    const index = names.indexOf(keyName);
    const address = addresses.areKeyedBy(rules[index].key) && addresses.normalize(caller);
    await locks[index].lift(boundedKey(address || caller));
  }

  const lockout: Middleware = (req, res, next) => callOnce((done) => admit(req, res, done), next);
  return Object.assign(lockout, { unlock });
}

/** A handler might read `['id']` as `'id'`, so a request that cannot be counted goes no further. */
function keyReader(
  lockout: string,
  { name, key }: KeyRule,
  addresses: Addresses,
): (req: IncomingMessage) => Promise<string> {
  const noKey = (what: string): Error => {
    const problem = `key ${show(name)} of lockout ${show(lockout)} ${what}`;
    const fix = 'Mount the lockout after a schema that requires a string there';
    return Object.assign(codedError('QUOTAGATE_NO_KEY', `${problem}. ${fix}`), { status: 400 });
  };
  const ask = addresses.areKeyedBy(key) ? addresses.of : withAuthHint(key, noKey);
  return async (req) => {
    const answer = await ask(forCallback(req));
    const caller = callerOf(answer);
    if (caller === undefined) throw noKey(gaveNoKey(answer));
    return boundedKey(caller);
  };
}

function reasonOf(answers: readonly Answer[], code: string): RefusalReason | undefined {
  const waitsSec = answers.flatMap((answer) => (answer.state === 'locked' ? answer.waitSec : []));
  if (waitsSec.length > 0) return locked(Math.max(...waitsSec), code);
  if (answers.some(({ state }) => state === 'unavailable')) return unavailable(1);
  return answers.some(({ state }) => state === 'busy') ? rateLimited(1) : undefined;
}
