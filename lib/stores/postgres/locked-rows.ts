import { setTimeout as sleep } from 'node:timers/promises';
import { busyRejection } from '../rejection';
import { Rows } from '../sql/rows';
import type { TableCall } from '../sql/table';
import type { Query } from './database';
import { isLockTimeout } from './errors';
import type { PostgresStatements } from './sql';

/** How long a call waits for a locked row. It outlasts the locks of a frozen process. */
const MAX_WAIT_MS = 3500;
/** How often a locked row is looked at again, while calls ask for it. */
const LOOK_GAP_MS = 100;
const FORGET_AFTER_MS = 10_000;
/** Stands for the transaction of a row that cannot be seen yet. */
const INSERTER = 'inserter';

interface Lock {
  /** The id of the transaction that has it. */
  readonly owner: string;
  readonly sinceMs: number;
  seenMs: number;
}

/**
 * The rows that other transactions keep locked. Calls that need one are left out of batches, so
 * that they hold up nobody else, and are tried again until the row is free or `MAX_WAIT_MS` is up.
 */
export class LockedRows {
  private readonly locks = new Map<string, Lock>();
  /** The rejections that are worth another try. */
  private readonly brief = new WeakSet<Error>();
  private readonly waiting = new Set<Promise<unknown>>();
  /** Shared, so that waiting calls keep their order. */
  private pause: Promise<void> | undefined;

  constructor(private readonly sql: PostgresStatements) {}

  /**
   * Notes which rows of a batch are locked, after the batch has waited too long for one. Gives
   * whether its receipt is among them.
   */
  async find(calls: readonly TableCall[], receiptName: string, query: Query): Promise<boolean> {
    const owners = await this.ownersOf([receiptName, ...idsOf(calls)], query);
    const nowMs = performance.now();
    for (const [id, owner] of owners) {
      if (!this.locks.has(id)) this.locks.set(id, { owner, sinceMs: nowMs, seenMs: nowMs });
    }
    return owners.has(receiptName);
  }

  get isEmpty(): boolean {
    return this.locks.size === 0;
  }

  /** A `busy` rejection for each call that needs a row which is still locked. */
  async rejectionsOf(calls: readonly TableCall[], query: Query): Promise<(Error | undefined)[]> {
    const ids = calls.map((call) => idsOf([call]));
    await this.lookAgain(new Set(ids.flat()), query);
    return ids.map((ofCall) => {
      const sinceMs = Math.min(...ofCall.map((id) => this.locks.get(id)?.sinceMs ?? Infinity));
      if (sinceMs === Infinity) return undefined;
      const rejection = busyRejection();
      if (performance.now() - sinceMs < MAX_WAIT_MS) this.brief.add(rejection);
      return rejection;
    });
  }

  /** Repeats a call that failed with `error`, for as long as that is worth it. */
  waitAndRepeat<T>(error: Error, call: () => Promise<T>): Promise<T> {
    const untilMs = performance.now() + MAX_WAIT_MS;
    const repeat = async (latest: Error): Promise<T> => {
      if (!this.brief.has(latest) || performance.now() > untilMs) throw latest;
      await (this.pause ??= sleep(LOOK_GAP_MS).then(() => (this.pause = undefined)));
      return call().catch(repeat);
    };
    const result = repeat(error).finally(() => this.waiting.delete(result));
    this.waiting.add(result);
    return result;
  }

  /** Resolves when no call is waiting for a row. */
  async drain(): Promise<void> {
    await Promise.allSettled(this.waiting);
  }

  /** A row that has changed hands counts as free: a busy customer's is nearly always locked. */
  private async lookAgain(wanted: ReadonlySet<string>, query: Query): Promise<void> {
    const nowMs = performance.now();
    const due = new Map<string, Lock>();
    for (const [id, lock] of this.locks) {
      const ageMs = nowMs - lock.seenMs;
      if (ageMs > FORGET_AFTER_MS) this.locks.delete(id);
      else if (ageMs >= LOOK_GAP_MS && wanted.has(id)) due.set(id, lock);
    }
    if (due.size === 0) return;
    const owners = await this.ownersOf([...due.keys()], query);
    for (const [id, lock] of due) {
      if (owners.get(id) === lock.owner) lock.seenMs = nowMs;
      else this.locks.delete(id);
    }
  }

  private async ownersOf(ids: readonly string[], query: Query): Promise<Map<string, string>> {
    const { sql } = this;
    const text = `${sql.begin(1000, 1000)}; ${sql.findLocks(ids)}; ROLLBACK`;
    const found = new Map((await query<[string, string | null]>(text)).rows);
    const unseen = ids.filter((id) => !found.has(id));
    for (const id of await this.beingInserted(unseen, query)) found.set(id, INSERTER);
    return new Map([...found].filter((entry): entry is [string, string] => entry[1] !== null));
  }

  /** An uncommitted row shows only by blocking an insert, so this tries inserts, and bisects. */
  private async beingInserted(ids: readonly string[], query: Query): Promise<readonly string[]> {
    if (ids.length === 0) return [];
    const insert = this.sql.lockAndAdd(ids.map((id) => ({ id, costs: 0, lifeMs: 0 })));
    try {
      await query(`${this.sql.begin(1000, 2)}; ${insert}; ROLLBACK`);
      return [];
    } catch (error) {
      if (!isLockTimeout(error)) throw error;
      await query('ROLLBACK');
    }
    if (ids.length === 1) return ids;
    const half = ids.length >> 1;
    const first = await this.beingInserted(ids.slice(0, half), query);
    return [...first, ...(await this.beingInserted(ids.slice(half), query))];
  }
}

/** The rows that the calls may write. */
function idsOf(calls: readonly TableCall[]): string[] {
  return new Rows(calls).all.filter(({ isWritable }) => isWritable).map(({ id }) => id);
}
