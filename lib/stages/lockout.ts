import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Addresses } from '../addresses/client-address';
import type { GateConfig } from '../charging/gate-config';
import { callerOf, keyOf, withAuthHint } from '../charging/keys';
import { locked, rateLimited, unavailable } from '../charging/limit-refusal';
import { boundedKey } from '../counters/key';
import { beforeAnswer } from '../http/before-answer';
import { makeFree, sendRefusal } from '../http/refuse';
import { stateOf } from '../http/state';
import { Lock, type LockState, type LockStatus } from '../lockout/lock';
import { LockGroup, type Attempt } from '../lockout/lock-group';
import { after, all, attempt, type MaybePromise } from '../support/async';
import type { GateResponse } from '../support/callback';
import { codedError, show, warnOfCallback } from '../support/errors';
import { callOnce, forCallback, type Middleware, type Next } from '../support/middleware';
import { checkChoice, assertOption } from '../support/options';
import type { RefusalReason } from '../support/refusal';
import type { KeyRule, LockoutOptions } from './lockout-options';

/** Middleware that locks keys out after repeated failures of the handlers behind it. */
export interface Lockout<KeyName extends string = string> extends Middleware {
  /** How many attempts one key has left, and when its lock ends. It counts as no attempt. */
  status(keyName: KeyName, key: string | number): Promise<LockStatus>;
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
  const locks = rules.map((rule) => new Lock([name, rule.name], rule.settings, store));
  const groups = LockGroup.of(locks, store);
  const readers = rules.map((rule) => keyReader(name, rule, addresses));

  const hasFailed = (req: IncomingMessage, res: ServerResponse): MaybePromise<boolean> =>
    attempt(
      () => failed(forCallback(req), res as GateResponse),
      (error) => {
        warnOfCallback(failed, "a lockout's failed", error);
        return true;
      },
    );

  function begin(req: IncomingMessage): MaybePromise<Attempt[]> {
    const keys = all(readers.map((read) => read(req)));
    return after(keys, (known) =>
      after(store.clockSync, () => {
        const nowMs = store.now();
        return all(groups.map((group) => group.begin(known, nowMs)));
      }),
    );
  }

  const release = (attempts: Attempt[]): MaybePromise<unknown> =>
    all(groups.map((group, i) => group.release(attempts[i])));

  const fail = (attempts: Attempt[]): Promise<unknown> =>
    Promise.all(groups.map((group, i) => group.fail(attempts[i])));

  function admit(attempts: Attempt[], req: IncomingMessage, res: ServerResponse, next: Next): void {
    let isOver = false;
    beforeAnswer(res, () => {
      if (isOver) return;
      isOver = true;
      return after(hasFailed(req, res), (isFailure) => (isFailure ? fail : release)(attempts));
    });
    if (attempts[0].reserved) {
      res.on('close', () => {
        if (!isOver) void fail(attempts);
        isOver = true;
      });
    }
    next();
  }

  async function turnAway(
    attempts: Attempt[],
    req: IncomingMessage,
    res: ServerResponse,
    next: Next,
  ): Promise<void> {
    await release(attempts);
    const reason = reasonOf(
      attempts.flatMap(({ states }) => states),
      code,
    );
    if (reason === undefined) return; // The client has left.
    const state = stateOf(req, res);
    await makeFree(state);
    await sendRefusal(state, next, reason, undefined, config);
  }

  const check = (req: IncomingMessage, res: ServerResponse, next: Next): MaybePromise<void> =>
    after(begin(req), (attempts) => {
      const isOpen = attempts.every(({ states }) => states.every(({ state }) => state === 'open'));
      return (isOpen && !res.closed ? admit : turnAway)(attempts, req, res, next);
    });

  /** The lock and the stored key that the app means, once the store's time is known. */
  async function find(keyName: string, key: string | number): Promise<[Lock, string]> {
    const names = rules.map((rule) => rule.name);
    checkChoice(keyName, names, "the name of the lockout's key");
    const caller = callerOf(key);
    assertOption(caller !== undefined, 'the key', 'a string or a number', key);
    const index = names.indexOf(keyName);
    const address = addresses.areKeyedBy(rules[index].key) && addresses.normalize(caller);
    await store.clockSync;
    return [locks[index], boundedKey(address || caller)];
  }

  const lockout: Middleware = (req, res, next) => callOnce((done) => check(req, res, done), next);
  return Object.assign(lockout, {
    status: (name, key) => find(name, key).then(([lock, id]) => lock.status(id, store.now())),
    unlock: (name, key) => find(name, key).then(([lock, id]) => lock.lift(id, store.now())),
  } satisfies Pick<Lockout, keyof Lockout>);
}

/** A handler might read `['id']` as `'id'`, so a request that cannot be counted goes no further. */
function keyReader(
  lockout: string,
  { name, key }: KeyRule,
  addresses: Addresses,
): (req: IncomingMessage) => MaybePromise<string> {
  const noKey = (what: string): Error => {
    const problem = `key ${show(name)} of lockout ${show(lockout)} ${what}`;
    const fix = 'Mount the lockout after a schema that requires a string there';
    return Object.assign(codedError('QUOTAGATE_NO_KEY', `${problem}. ${fix}`), { status: 400 });
  };
  const ask = addresses.areKeyedBy(key) ? addresses.of : withAuthHint(key, noKey);
  const toKey = (answer: unknown): string => boundedKey(keyOf(answer, noKey));
  // A throw becomes a rejection, so that the other keys' promises are still awaited.
  return (req) =>
    attempt(
      () => after(ask(forCallback(req)), toKey),
      (error) => Promise.reject(error),
    ) as MaybePromise<string>;
}

function reasonOf(locks: readonly LockState[], code: string): RefusalReason | undefined {
  for (const lock of locks) if (lock.state === 'error') throw lock.error;
  const waitsSec = locks.flatMap((lock) => (lock.state === 'locked' ? lock.waitSec : []));
  if (waitsSec.length > 0) return locked(Math.max(...waitsSec), code);
  if (locks.some(({ state }) => state === 'unavailable')) return unavailable(1);
  return locks.some(({ state }) => state === 'busy') ? rateLimited(1) : undefined;
}
