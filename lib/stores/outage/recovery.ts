import { setTimeout as sleep } from 'node:timers/promises';
import { withCost, type Counter } from '../../counters/counter';
import type { MaybePromise } from '../../support/async';
import { isRetryable } from '../retry';
import type { Store } from '../store';
import type { StandIn } from './stand-in';

const PROBE_GAP_MS = 250;
const FIRST_PATIENCE_MS = 2000;
const MOST_PATIENCE_MS = 30_000;
const DEBTS_AT_ONCE = 128;
const MAX_RETRIES_KEPT = 10_000;

export interface RecoveryOptions {
  readonly timeoutMs: number;
  now(): number;
  onDown(error: Error): void;
  onUp(downMs: number): void;
}

/** Knows whether the store is down. While it is, probes it; when it answers, pays what it is owed. */
export class Recovery {
  isDown = false;
  private downSinceMs = 0;
  private isRunning = false;
  /** The counters whose call failed. In a partitioned store, others may be fine all along. */
  private probe: readonly Counter[] = [];
  private retries: (() => Promise<void>)[] = [];

  constructor(
    private readonly store: Store,
    private readonly standIn: StandIn,
    private readonly options: RecoveryOptions,
  ) {}

  fail(error: Error, counters: readonly Counter[]): void {
    if (this.isDown) return;
    this.isDown = true;
    this.downSinceMs = this.options.now();
    this.probe = counters.map((counter) => withCost(counter, 0));
    this.options.onDown(error);
    this.start();
  }

  /**
   * Calls `learn` if it ever becomes known how a call ended: its reply may still come, or the store
   * may offer a safe retry. Any other call may have arrived, and is left alone.
   */
  follow<T>(reply: MaybePromise<T>, learn: (value: T) => void = () => {}): Promise<void> {
    const followed = Promise.resolve(reply).then(learn);
    followed
      .catch((error: unknown) => {
        if (!isRetryable<T>(error) || this.retries.length >= MAX_RETRIES_KEPT) return;
        this.retries.push(async () => this.follow(error.retry(), learn));
      })
      .finally(() => this.start())
      .catch(() => {});
    return followed;
  }

  private get hasWork(): boolean {
    return this.isDown || this.retries.length > 0 || this.standIn.debtCount > 0;
  }

  private start(): void {
    if (!this.isRunning && this.hasWork) void this.run();
  }

  private async run(): Promise<void> {
    this.isRunning = true;
    // Waiting ever longer for a silent store keeps probes from piling up in its client.
    let patienceMs = FIRST_PATIENCE_MS;
    while (this.hasWork) {
      await sleep(PROBE_GAP_MS, undefined, { ref: false });
      try {
        await this.recover(patienceMs);
      } catch {
        patienceMs = Math.min(2 * patienceMs, MOST_PATIENCE_MS);
      }
    }
    this.isRunning = false;
  }

  private async recover(patienceMs: number): Promise<void> {
    const { now, timeoutMs, onUp } = this.options;
    this.standIn.dropExpiredDebts(now());
    await within(patienceMs, this.store.read(this.probe, now()));
    // It must also be quick, and take writes: a replica or a full disk still answers reads.
    await within(timeoutMs, this.store.charge(this.probe, now()));
    await this.settle(patienceMs);
    if (!this.isDown) return;
    // What was admitted during that pass sets off ahead of the first request to use the store.
    const rest = this.settle(patienceMs);
    this.isDown = false;
    onUp(now() - this.downSinceMs);
    await rest;
  }

  private async settle(patienceMs: number): Promise<void> {
    const retries = this.retries.splice(0);
    if (retries.length > 0) await within(patienceMs, Promise.all(retries.map((retry) => retry())));
    for (let left = this.standIn.debtCount; left > 0; left -= DEBTS_AT_ONCE) {
      const nowMs = this.options.now();
      const debts = this.standIn.takeDebts(DEBTS_AT_ONCE, nowMs);
      await within(
        patienceMs,
        Promise.all(debts.map((debt) => this.follow(this.pay(debt, nowMs)))),
      );
    }
  }

  private async pay(debt: Counter, nowMs: number): Promise<unknown> {
    if (debt.cost > 0) return this.store.charge([debt], nowMs);
    return this.store.refund([withCost(debt, -debt.cost)], nowMs);
  }
}

function within<T>(ms: number, reply: MaybePromise<T>): Promise<T> {
  return new Promise((resolve, reject) => {
    const timer = setTimeout(() => reject(new Error(`no answer in ${ms} ms`)), ms).unref();
    void Promise.resolve(reply)
      .then(resolve, reject)
      .finally(() => clearTimeout(timer));
  });
}
