import type { GateStore, StoreDecision } from '../access/gate-store';
import type { StoreAccess } from '../access/store-access';
import { apart, type Counter, type Tally } from '../counters/counter';
import { after, all, isThenable, type MaybePromise } from '../support/async';
import { joined } from '../support/lists';
import type { Lock, LockState } from './lock';

/** One request's try at a group's locks. Whatever their states, it must be released or failed. */
export interface Attempt {
  readonly states: readonly LockState[];
  /** The attempts that it has reserved, if any: one counter for each lock. */
  readonly reserved?: readonly Counter[];
  readonly keys: readonly string[];
}

/** Locks of one lockout that are checked in one store call, and released in one. */
export class LockGroup {
  private readonly counters: GateStore;
  private readonly reserves: boolean;

  /** One group, unless the store would charge the locks one after another. Each is then its own group. */
  static of(locks: readonly Lock[], access: StoreAccess): LockGroup[] {
    const { partitionOf, chargesInTurn } = access.store;
    if (partitionOf === undefined && !chargesInTurn) {
      return [new LockGroup(locks, 0, access)];
    }
    return locks.map((lock, i) => new LockGroup([lock], i, access));
  }

  /** @param first The place of its first lock among the lockout's. */
  private constructor(
    private readonly locks: readonly Lock[],
    private readonly first: number,
    private readonly store: StoreAccess,
  ) {
    this.counters = locks[0].counters;
    this.reserves = locks[0].settings.reserve;
  }

  /**
   * Never fails, so that the request's attempts at other groups can still be released.
   *
   * @param allKeys One for each of the lockout's locks.
   */
  begin(allKeys: readonly string[], nowMs: number): MaybePromise<Attempt> {
    const keys = allKeys.slice(this.first, this.first + this.locks.length);
    const asked = this.locks.map((lock, i) => lock.countersOf(keys[i], nowMs));
    const counters = joined(asked);
    const reply = this.reserves
      ? this.counters.charge(apart(counters), nowMs)
      : after(this.counters.read(counters, nowMs), asDecision);
    const judge = (decision: StoreDecision): MaybePromise<Attempt> =>
      this.judge(keys, asked, decision, nowMs);
    if (!isThenable(reply)) return judge(reply);
    return reply.then(judge, (error: Error) => ({ keys, states: [{ state: 'error', error }] }));
  }

  release({ reserved }: Attempt): MaybePromise<unknown> {
    return reserved && this.counters.refund(reserved, this.store.now());
  }

  /** A failure that cannot be logged stays reserved, so it still counts towards `attempts`. */
  fail({ keys, reserved }: Attempt): Promise<unknown> {
    const failAt = async (lock: Lock, i: number): Promise<void> => {
      if (!(await lock.logFailure(keys[i])) || reserved === undefined) return;
      await this.counters.refund([reserved[i]], this.store.now());
    };
    return Promise.allSettled(this.locks.map(failAt));
  }

  private judge(
    keys: readonly string[],
    asked: readonly Counter[][],
    decision: StoreDecision,
    nowMs: number,
  ): MaybePromise<Attempt> {
    const { charged, isUnavailable, full, receipts } = decision;
    if (full) this.store.reportFull(this.locks[0].lockoutName, nowMs);
    if (!charged && (isUnavailable || full)) return { keys, states: [{ state: 'unavailable' }] };
    const reserved: Counter[] | undefined = this.reserves && charged ? [] : undefined;
    let at = 0;
    const judged = this.locks.map((lock, i) => {
      const { window, key, cost, limit, refill, shard } = asked[i][0];
      reserved?.push({ window, key, cost, limit, refill, shard, receipt: receipts?.[at] });
      const used = decision.used.slice(at, (at += asked[i].length)) as number[];
      return lock.stateOf(asked[i], used, charged, nowMs);
    });
    return after(all(judged), (states) => ({ keys, states, reserved }));
  }
}

function asDecision(used: readonly Tally[] | undefined): StoreDecision {
  return used ? { charged: true, used } : { charged: false, used: [], isUnavailable: true };
}
