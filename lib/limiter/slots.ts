import { randomBytes } from 'node:crypto';
import { withCost, type Counter } from '../counters/counter';
import type { StoreDecision } from '../stores/gate-store';
import type { StoreAccess } from '../stores/store-access';
import { after, all, attempt, type MaybePromise } from '../support/async';
import type { LimitInput } from './decision';
import { counterOf, windowOf } from './results';

const PROCESS_ID = randomBytes(9).toString('base64url');
let lastHolder = 0;

/** A name for one slot, which no other process gives. */
export function newHolder(): string {
  return PROCESS_ID + (++lastHolder).toString(36);
}

interface Slot {
  readonly input: LimitInput;
  readonly stored: StoreDecision;
  renewAtMs: number;
  renewing: MaybePromise<unknown>;
}

/** The slots of one limit that this process holds. Each is renewed once a third of its lease is up. */
export class HeldSlots {
  /** By holder, in the order in which they fall due. */
  private readonly slots = new Map<string | undefined, Slot>();
  private timer: NodeJS.Timeout | undefined = undefined;

  constructor(
    private readonly store: StoreAccess,
    private readonly leaseMs: number,
  ) {}

  hold(input: LimitInput, stored: StoreDecision, nowMs: number): void {
    const renewAtMs = nowMs + this.leaseMs / 3;
    this.slots.set(input.holder, { input, stored, renewAtMs, renewing: undefined });
    this.timer ??= setInterval(() => this.tick(), Math.min(this.leaseMs / 6, 60_000)).unref();
  }

  /** Stops renewing a slot. It is safe to free once the result has settled. */
  drop(holder: string | undefined): MaybePromise<unknown> {
    const renewing = this.slots.get(holder)?.renewing;
    this.slots.delete(holder);
    return renewing;
  }

  /** Gives a slot one last whole lease. */
  letLapse(holder: string | undefined): MaybePromise<unknown> {
    const slot = this.slots.get(holder);
    if (slot) this.renew(slot, this.store.now());
    return this.drop(holder);
  }

  renewDue(nowMs: number): void {
    for (const slot of this.slots.values()) {
      if (slot.renewAtMs > nowMs) return;
      this.renew(slot, nowMs);
    }
  }

  async freeAll(): Promise<void> {
    const free = async ({ input, stored }: Slot): Promise<void> => {
      await this.drop(input.holder);
      const nowMs = this.store.now();
      await this.store.counters.refund([slotCounter(input, nowMs)], nowMs, stored);
    };
    await Promise.all([...this.slots.values()].map(free));
  }

  private tick(): void {
    if (this.slots.size > 0) return this.renewDue(this.store.now());
    clearInterval(this.timer);
    this.timer = undefined;
  }

  /** One that fails is made up for by the next, which comes well within the lease. */
  private renew(slot: Slot, nowMs: number): void {
    const { input } = slot;
    const add = (): unknown => this.store.counters.add([slotCounter(input, nowMs)], nowMs);
    slot.renewing = after(all([slot.renewing, attempt(add, () => {})]), () => {});
    slot.renewAtMs = nowMs + this.leaseMs / 3;
    this.slots.delete(input.holder);
    this.slots.set(input.holder, slot);
  }
}

function slotCounter(input: LimitInput, nowMs: number): Counter {
  return withCost(counterOf(input, windowOf(input, nowMs), 0), 1);
}
