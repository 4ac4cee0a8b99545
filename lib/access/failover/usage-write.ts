import { lengthMs } from '../../counters/algorithms';
import {
  addedBy,
  asking,
  handingBack,
  type Counter,
  type CounterChain,
  type Window,
} from '../../counters/counter';
import { LIFETIME_MS } from '../../counters/period';
import type { ChargeResult } from '../../stores/store';
import type { LocalFallback } from './local-fallback';
import type { Change, WriteOutcome, PendingWrite } from './pending-write';

const NOTHING: readonly number[] = [];

/** Usage that the store has not confirmed. An `amount` below 0 is a refund. */
export interface UnwrittenUsage {
  limit: string;
  key: string;
  amount: number;
}

/**
 * A cost that entered a chain at its first counter, and how much of it the store has. A refund lowers
 * `wanted`, and the store is sent the difference. So a refund takes only what its own charge added.
 */
export class UsageWrite implements PendingWrite {
  isInFlight = false;
  /** It stands for several requests' charges. */
  isMerged = false;
  /** For each counter of the chain, what the store has of it. */
  private stored = NOTHING;
  /** The store's answer, which has what a refund needs, and the place of the chain in it. */
  private answer: Partial<ChargeResult> = {};
  private at = 0;
  /** `stored` is only assumed, because the charge's outcome will never be known. */
  private isAssumed = false;
  /** Set until the store has said whether it still has the charge. */
  private onLost: (() => void) | undefined = undefined;
  /** What each counter had used when the store last found no room for the charge. */
  private refusedAt: readonly number[] | undefined = undefined;

  /** @param wanted How much the store should have. */
  constructor(
    readonly chain: CounterChain,
    public wanted: number,
    private readonly local: LocalFallback,
  ) {}

  /** What the store lacks. Below 0, what it should hand back. */
  get unwritten(): number {
    return this.stored.reduce((left, amount) => left - amount, this.wanted);
  }

  get isDone(): boolean {
    return this.unwritten === 0 && this.onLost === undefined;
  }

  /** A lockout's counters belong to no limit, and are named by their window. */
  toUnwritten(): UnwrittenUsage {
    const [{ window, key, owner = key, outage }] = this.chain;
    return { limit: outage?.limit ?? window.id, key: owner, amount: this.unwritten };
  }

  /**
   * The store has taken the charge.
   *
   * @param sent The chain as it was sent, of which this write's may be the end. It began at `at` in the call.
   */
  confirm(sent: CounterChain, answer: Partial<ChargeResult>, at: number): this {
    const entry = sent.length - this.chain.length;
    const isSplit = sent.length > 1 && !sent[0].spills;
    this.stored = isSplit ? sent.map(({ cost }) => cost) : addedBy(entry, sent, answer.added, at);
    this.answer = answer;
    this.at = at + entry;
    return this;
  }

  /** Has the store asked whether it still has the charge. False if it gave no receipt to ask by. */
  check(onLost: () => void): boolean {
    if (this.answer.receipts?.[this.at] === undefined) return false;
    this.onLost = onLost;
    return true;
  }

  /** The store had no room for the charge. Gives whether another way to send it is worth trying now. */
  noteRefusal({ used, full }: ChargeResult): boolean {
    this.refusedAt = this.chain.length > 1 && !full ? (used as number[]) : undefined;
    return this.refusedAt !== undefined;
  }

  lower(amount: number): this {
    this.wanted = Math.max(0, this.wanted - amount);
    if (!this.isAssumed) return this;
    // Nothing may be taken off. A lone charge is added again at its true cost, but not a merged
    // one, since that might count all of an outage's usage twice.
    this.stored = this.isMerged ? [this.wanted] : NOTHING;
    this.isAssumed = this.isMerged;
    return this;
  }

  nextChange(nowMs: number): Change | undefined {
    const { chain, unwritten } = this;
    if (this.isDone) return undefined;
    if (unwritten <= 0) return this.refundOf(Math.abs(unwritten), nowMs);
    this.wanted = this.local.stillHeld(chain, this.wanted, nowMs);
    if (this.wanted === 0) return undefined;
    return { operation: 'charge', counters: this.charges() };
  }

  end({ operation, counters }: Change, outcome: WriteOutcome, at: number): void {
    const result = (outcome.state === 'applied' && outcome.result) || {};
    if (outcome.state === 'not applied') return;
    const { onLost } = this;
    this.onLost = undefined;
    if (operation === 'charge') {
      this.confirm(counters, result, at);
      this.isAssumed = outcome.state === 'unknown';
      if (this.isAssumed && this.unwritten < 0) this.lower(0);
    } else if (result.lost?.slice(at, at + counters.length).includes(true)) {
      this.stored = NOTHING;
      this.answer = {};
      onLost?.();
    } else {
      this.stored = this.stored.map((amount, i) => amount - counters[i].cost);
      // A token bucket's refund may be a fraction, whose rounding must not look like a change.
      if (Math.abs(this.unwritten) < 1e-6) this.wanted -= this.unwritten;
    }
  }

  /** Gives up on what the store lacks. */
  abandon(): void {
    this.wanted -= this.unwritten;
    this.onLost = undefined;
  }

  /**
   * A chain is asked to split the cost within its limits. If it cannot, the counters get the room
   * that they have, and the rest goes to the first that resets. So an outage leaves no debt on credits.
   */
  private charges(): Counter[] {
    const { chain, wanted, refusedAt } = this;
    if (chain.length === 1) return [asking(chain[0], wanted, Infinity)];
    if (refusedAt === undefined) {
      return chain.map((it, i) => asking(it, i === 0 ? wanted : 0, it.limit));
    }
    this.refusedAt = undefined;
    let left = wanted;
    const shares = chain.map(({ limit }, i) => {
      const share = Math.min(left, Math.max(0, limit - refusedAt[i]));
      left -= share;
      return share;
    });
    const allowance = Math.max(
      0,
      chain.findIndex(({ window }) => window.endMs < LIFETIME_MS),
    );
    shares[allowance] += left;
    return chain.map((counter, i) => {
      const limit = i !== allowance && shares[i] > 0 ? counter.limit : Infinity;
      return { ...asking(counter, shares[i], limit), spills: false };
    });
  }

  /** The last counter gives its share back first. */
  private refundOf(amount: number, nowMs: number): Change | undefined {
    const { chain, at } = this;
    const { receipts, periods } = this.answer;
    if (chain.every(({ window }) => hasExpired(window, nowMs))) return void this.abandon();
    const counters = [...chain];
    for (let i = chain.length - 1; i >= 0; i--) {
      const cost = Math.min(amount, this.stored[i] ?? 0);
      counters[i] = handingBack(chain[i], cost, receipts?.[at + i], periods?.[at + i]?.stamp);
      amount -= cost;
    }
    return { operation: 'refund', counters };
  }
}

/** A token bucket has no windows, and has refilled by itself after about one period. */
function hasExpired(window: Window, nowMs: number): boolean {
  const isBucket = window.algorithm === 'token-bucket';
  return nowMs >= (isBucket ? window.endMs + lengthMs(window) : window.expiresMs);
}
