import type { Counter, Tally } from '../../counters/counter';
import { asError, isThenable, type MaybePromise } from '../../support/async';
import { codedError } from '../../support/errors';
import type { GateStore, StoreDecision } from '../gate-store';
import type { ChargeResult, Store } from '../store';
import type { StoreOperation } from '../store-events';
import type { OutagePolicy } from '../store-options';
import { Deadlines } from './deadlines';
import { Recovery, type RecoveryOptions } from './recovery';
import { StandIn } from './stand-in';

export interface GuardOptions extends RecoveryOptions {
  readonly maxLocalKeys: number;
  /** Starts timing a call, if anyone is watching. The result stops it. */
  time(operation: StoreOperation): ((failed: boolean) => void) | undefined;
}

/** Stands between a gate and any store that can fail. */
export class Guard {
  private readonly standIn: StandIn;
  private readonly recovery: Recovery;
  private readonly deadlines: Deadlines;
  /** Refunds that wait to hear whether their charge ever reached the store. */
  private readonly heldRefunds = new WeakMap<StoreDecision, Counter[]>();

  constructor(
    private readonly store: Store,
    private readonly options: GuardOptions,
  ) {
    this.standIn = new StandIn(options.maxLocalKeys);
    this.recovery = new Recovery(store, this.standIn, options);
    this.deadlines = new Deadlines(options.timeoutMs);
  }

  get isDown(): boolean {
    return this.recovery.isDown;
  }

  ledger(policy: OutagePolicy): GateStore {
    return {
      charge: (counters, nowMs) => this.charge(counters, nowMs, policy),
      add: (counters, nowMs) => this.charge(counters, nowMs, 'local'),
      refund: (counters, nowMs, receipt) => this.refund(counters, nowMs, receipt),
      read: (counters, nowMs) => this.read(counters, nowMs, policy),
      reset: (counters, nowMs) => this.reset(counters, nowMs),
    };
  }

  private charge(
    counters: readonly Counter[],
    nowMs: number,
    policy: OutagePolicy,
  ): MaybePromise<StoreDecision> {
    if (this.isDown) {
      const receipt = this.decideHere(counters, nowMs, policy);
      if (receipt.charged && !receipt.uncounted) this.standIn.owe(counters, 1);
      return receipt;
    }
    return this.call<ChargeResult, StoreDecision>(
      'charge',
      counters,
      nowMs,
      (result) => {
        if (this.isDown) this.standIn.rememberLate(counters, result, nowMs);
        else this.standIn.remember(counters, result.used, nowMs);
        return result;
      },
      (reply) => this.reconcile(counters, this.decideHere(counters, nowMs, policy), reply),
    );
  }

  private decideHere(
    counters: readonly Counter[],
    nowMs: number,
    policy: OutagePolicy,
  ): StoreDecision {
    if (policy === 'local') return this.standIn.charge(counters, nowMs);
    return { charged: policy === 'allow', used: [], uncounted: true };
  }

  /** Once the store says what it made of a charge that was decided here, owes it the difference. */
  private reconcile(
    counters: readonly Counter[],
    receipt: StoreDecision,
    reply: PromiseLike<ChargeResult>,
  ): StoreDecision {
    const refunds: Counter[] = [];
    this.heldRefunds.set(receipt, refunds);
    void this.recovery.follow(reply, ({ charged }) => {
      this.heldRefunds.delete(receipt);
      if (receipt.charged && !receipt.uncounted) this.standIn.owe(counters, 1);
      if (charged) this.standIn.owe(counters, -1);
      this.standIn.owe(refunds, -1);
    });
    return receipt;
  }

  private refund(
    counters: readonly Counter[],
    nowMs: number,
    receipt: StoreDecision,
  ): MaybePromise<void> {
    this.standIn.refund(counters, nowMs);
    const held = this.heldRefunds.get(receipt);
    if (held) return void held.push(...counters);
    if (this.isDown) return this.standIn.owe(counters, -1);
    const follow = (reply: PromiseLike<unknown>): void => void this.recovery.follow(reply);
    return this.call('refund', counters, nowMs, () => {}, follow);
  }

  private read(
    counters: readonly Counter[],
    nowMs: number,
    policy: OutagePolicy,
  ): MaybePromise<readonly Tally[] | undefined> {
    const readHere = (): Tally[] | undefined =>
      policy === 'local' ? this.standIn.read(counters, nowMs) : undefined;
    const remember = (used: readonly Tally[]): readonly Tally[] | undefined => {
      if (!this.isDown) this.standIn.remember(counters, used, nowMs);
      return used;
    };
    return this.isDown ? readHere() : this.call('read', counters, nowMs, remember, readHere);
  }

  private reset(counters: readonly Counter[], nowMs: number): MaybePromise<void> {
    const refuse = (): Promise<never> =>
      Promise.reject(
        codedError('QUOTAGATE_STORE_DOWN', 'the store is down; reset when it is back'),
      );
    if (this.isDown) return refuse();
    return this.call('reset', counters, nowMs, () => this.standIn.forget(counters), refuse);
  }

  /** Gives `onReply` the store's answer; or, if it fails or is late, gives `onSilence` the call. */
  private call<T, R>(
    operation: StoreOperation,
    counters: readonly Counter[],
    nowMs: number,
    onReply: (value: T) => R,
    onSilence: (reply: PromiseLike<T>) => MaybePromise<R>,
  ): MaybePromise<R> {
    const stopTiming = this.options.time(operation);
    let reply: PromiseLike<T>;
    try {
      const answer = this.store[operation](counters, nowMs) as MaybePromise<T>;
      if (!isThenable(answer)) {
        stopTiming?.(false);
        return onReply(answer);
      }
      reply = answer;
    } catch (error) {
      reply = Promise.reject(error);
    }
    return new Promise((resolve, reject) => {
      const giveUp = (error: unknown): void => {
        stopTiming?.(true);
        this.recovery.fail(asError(error), counters);
        resolve(onSilence(reply));
      };
      const deadline = this.deadlines.start(() =>
        giveUp(new Error(`no answer in ${this.options.timeoutMs} ms`)),
      );
      reply.then(
        (value) => {
          if (!this.deadlines.meet(deadline)) return;
          stopTiming?.(false);
          try {
            resolve(onReply(value));
          } catch (error) {
            reject(error); // The store's answer has the wrong shape.
          }
        },
        (error: unknown) => this.deadlines.meet(deadline) && giveUp(error),
      );
    });
  }
}
