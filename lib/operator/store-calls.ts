// How the operator's calls reach the store. Unlike a request, they fail in an outage.
import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { started } from '../access/failover/watchdog';
import { storeDown, type StoreAccess } from '../access/store-access';
import { openCounter, type Counter } from '../counters/counter';
import { Series } from '../counters/series';
import { newHolder } from '../limiter/holder';
import { faultOf, rejectionOf } from '../stores/rejection';
import { isRetryable } from '../stores/retry';
import type { MaybePromise } from '../support/async';
import { codedError } from '../support/errors';

/** How long a lock outlives a process that dies with it. */
const LEASE_MS = 60_000;
/** Shorter than the lease, so that a write under a lock is never retried without it. */
const RETRY_FOR_MS = 45_000;
const RETRY_GAP_MS = 250;
const LOCK_WAIT_MS = 5000;
const LOCK_GAP_MS = 20;

/** By the error of an unconfirmed write: a promise that resolves when the write can no longer happen. */
const unconfirmed = new WeakMap<object, Promise<unknown>>();

export async function ask<T>(store: StoreAccess, call: () => MaybePromise<T>): Promise<T> {
  if (store.isDown) throw storeDown();
  try {
    return await store.ask(call);
  } catch (error) {
    const cause = (error as Error).cause as Error;
    throw rejectionOf(cause) === 'counter' ? faultOf(cause) : error;
  }
}

/**
 * Sends a write, and calls `onDone` when the store confirms it. That can be after this call has
 * rejected, so such an error has `mayTakeEffect`.
 *
 * @param isRepeatable Sending it twice does no harm.
 */
export async function write<T, R>(
  store: StoreAccess,
  send: () => MaybePromise<T>,
  onDone: (reply: T) => R,
  isRepeatable = false,
): Promise<R> {
  if (store.isDown) throw storeDown();
  const reply = started(send);
  const done = retried(reply, isRepeatable ? send : undefined).then(onDone);
  const ended = done.catch(() => {});
  await ask(store, () => reply).catch((error: Error) => {
    if (rejectionOf(error.cause)) throw error;
    const problem = 'the store is down, and did not confirm the change; it may still take effect';
    const fields = { cause: error.cause, mayTakeEffect: true };
    const failure = Object.assign(codedError('QUOTAGATE_STORE_DOWN', problem), fields);
    unconfirmed.set(failure, ended);
    throw failure;
  });
  return done;
}

/** Follows a call until its outcome is known, for as long as there is a safe way to try again. */
async function retried<T>(first: Promise<T>, repeat?: () => MaybePromise<T>): Promise<T> {
  const untilMs = performance.now() + RETRY_FOR_MS;
  for (let reply = first; ;) {
    try {
      return await reply;
    } catch (error) {
      const retry = isRetryable<T>(error) ? () => error.retry() : repeat;
      if (retry === undefined || rejectionOf(error) || performance.now() > untilMs) throw error;
      await sleep(RETRY_GAP_MS, undefined, { ref: false });
      reply = started(retry);
    }
  }
}

/** A counter of the gate's own. No limit has an empty name, so it is no limit's. */
export function ownCounter(
  { gateName, now }: StoreAccess,
  [name, period, algorithm]: [string, Series['period'], Series['algorithm']?],
  key: string,
  cost = 0,
): Counter {
  return openCounter(new Series([gateName, '', name], period, algorithm).at(now()), key, cost);
}

/** Runs `work` while no other process runs any under this name. The lock is a slot in the store. */
export async function withLock<T>(
  store: StoreAccess,
  name: string,
  work: () => Promise<T>,
): Promise<T> {
  if (store.isDown) throw storeDown();
  const slot = ownCounter(store, ['locks', LEASE_MS, 'concurrent'], name, 1);
  const lock = [{ ...slot, limit: 1, holder: newHolder() }];
  const take = (): Promise<boolean> =>
    ask(store, async () => (await store.store.charge(lock, store.now())).charged);
  const free = (): MaybePromise<unknown> => store.store.refund(lock, store.now());
  const untilMs = performance.now() + LOCK_WAIT_MS;
  let result: T;
  try {
    while (!(await take())) {
      if (performance.now() < untilMs) await sleep(LOCK_GAP_MS);
      else throw codedError('QUOTAGATE_CONFLICT', 'another change is under way; try again shortly');
    }
    result = await work();
  } catch (error) {
    // The lock is kept for as long as a write under it may still arrive.
    const ended = unconfirmed.get(error as object) ?? Promise.resolve();
    ended.then(() => retried(started(free), free)).catch(() => {});
    throw error;
  }
  const freeing = retried(started(free), free);
  await started(() => store.ask(() => freeing)).catch(() => {});
  return result;
}

/** Whether a counter's shard decides where the store keeps it. Some clients cannot tell, so it is tried. */
export async function isSharded(store: StoreAccess): Promise<boolean> {
  if (store.store.partitionOf) return true;
  const probe = ownCounter(store, ['probes', 60_000], randomUUID(), 1);
  await ask(store, () => store.store.charge([{ ...probe, shard: 'a' }], store.now()));
  const [count] = await ask(store, () => store.store.read([{ ...probe, shard: 'b' }], store.now()));
  return count === 0;
}
