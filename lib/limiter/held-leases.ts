import type { StoreAccess } from '../access/store-access';
import { lengthMs } from '../counters/algorithms';
import { after, all, attempt, type MaybePromise } from '../support/async';
import type { Chain } from './chain';

interface Renewal {
  dueMs: number;
  /** The renewals that the store has yet to answer. */
  pending: MaybePromise<unknown>;
}

/** This process's slots or holds on one limit. Each is renewed once a third of its lease is up. */
export class HeldLeases {
  /** In the order in which they fall due. */
  private readonly leases = new Map<Chain, Renewal>();
  private readonly leaseMs: number;
  private timer: NodeJS.Timeout | undefined = undefined;

  /** @param first Any chain of the limit. */
  constructor(
    private readonly store: StoreAccess,
    first: Chain,
  ) {
    const lengths = first.members.map(({ series }) => lengthMs(series.holds ?? series.at(0)));
    this.leaseMs = Math.min(...lengths);
  }

  /** Starts renewing a lease that the store has just been given. */
  hold(chain: Chain, nowMs: number): void {
    const pending = this.drop(chain);
    this.leases.set(chain, { dueMs: nowMs + this.leaseMs / 3, pending });
    this.timer ??= setInterval(() => this.tick(), Math.min(this.leaseMs / 6, 60_000)).unref();
  }

  /** Stops renewing a lease. It is safe to end once the result has settled. */
  drop(chain: Chain): MaybePromise<unknown> {
    const pending = this.leases.get(chain)?.pending;
    this.leases.delete(chain);
    return pending;
  }

  /** Renews a lease for the last time. */
  letLapse(chain: Chain): MaybePromise<unknown> {
    if (this.leases.has(chain)) this.renew(chain, this.store.now());
    return this.drop(chain);
  }

  renewDue(nowMs: number): void {
    for (const [chain, { dueMs }] of this.leases) {
      // One that is due later than a new lease would be was taken before the clock stepped back.
      if (dueMs > nowMs && dueMs <= nowMs + this.leaseMs / 3) return;
      this.renew(chain, nowMs);
    }
  }

  async endAll(): Promise<void> {
    const end = async (chain: Chain): Promise<void> => {
      await this.drop(chain);
      const nowMs = this.store.now();
      if (chain.weights) await this.store.counters.refund([], nowMs, [chain.leaseCounters(nowMs)]);
    };
    await Promise.all([...this.leases.keys()].map(end));
  }

  private tick(): void {
    if (this.leases.size > 0) return this.renewDue(this.store.now());
    clearInterval(this.timer);
    this.timer = undefined;
  }

  /** A failed renewal is ignored, because the next one comes well within the lease. */
  private renew(chain: Chain, nowMs: number): void {
    const add = (): unknown => this.store.counters.add([chain.leaseCounters(nowMs)], nowMs);
    const pending = after(all([this.drop(chain), attempt(add, () => {})]), () => {});
    this.leases.set(chain, { dueMs: nowMs + this.leaseMs / 3, pending });
  }
}
