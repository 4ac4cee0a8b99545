import type { StoreDecision, StoreReading } from '../access/gate-store';
import { algorithms, stillHeld } from '../counters/algorithms';
import { handingBack, type Counter } from '../counters/counter';
import { isWindowless } from '../counters/series';
import { appended, NONE } from '../support/lists';
import { ceilingOf, counterOf, windowOf } from './counters';
import { newHolder } from './holder';
import { Ledger, type Admitted, type Part } from './ledger';
import type { Limit, LimitInput, LimitResult } from './limit';
import { resultOf, sumOfGrants, without } from './results';

/** What one call to the store asks of a chain. Each list has what enters at each member. */
export interface Step {
  readonly costs: readonly number[];
  /** The sum of `costs`. */
  readonly total: number;
  /** The lease's weights from then on. Without them, the lease stays as it is. */
  readonly weights: readonly number[] | undefined;
}

/** The first step of most chains. */
const ONE: Step = { costs: [1], total: 1, weights: undefined };

/** True costs by the limit at which they enter. An entry that has none stays as it is. */
export type CostsByLimit = ReadonlyMap<Limit, number>;

/**
 * The limits that one cost fills in order, and all that one charge has of them. A limit that stands
 * alone is a chain of one. A limit with grants has a member for each.
 */
export class Chain {
  /** One for each member, as of the last answer from the store. */
  results: readonly LimitResult[] = NONE;
  /** The charge's slot or hold, if it has one. */
  weights: readonly number[] | undefined = undefined;
  /** A full memory store admitted the charge without counting it. */
  isUncounted = false;
  /** Most charges never change, so a step enters the ledger only when that is read. */
  private unrecorded: Admitted | undefined = undefined;
  private recorded: Ledger | undefined = undefined;
  private holder: string | undefined = undefined;
  private resultsAtMs = 0;

  constructor(readonly members: readonly LimitInput[]) {}

  get limit(): Limit {
    return this.members[0].limit;
  }

  /** `results`, with one sum for all of a limit's grants. */
  get resultsByLimit(): readonly LimitResult[] {
    const { results } = this;
    return results.length === 1 && results[0].input.grants === undefined ? results : this.summed();
  }

  /** A shadow limit would have refused the charge. */
  get wouldRefuse(): boolean {
    return this.results[0]?.wouldRefuse ?? false;
  }

  /** That of the last step whose cost still stands. */
  get latestReceipt(): unknown {
    return this.updateLedger().parts.findLast(({ amount }) => amount > 0)?.receipt;
  }

  get receipts(): unknown[] {
    return this.updateLedger().parts.map(({ receipt }) => receipt);
  }

  get reserves(): boolean {
    return this.members.some(({ reserve }) => reserve > 0);
  }

  /**
   * The step that gives the charge its members' `cost` and `reserve`, as far as they are higher. Only
   * the difference is asked for, except that a cost which rises after its window has ended moves whole.
   */
  stepToMembers(nowMs: number): Step {
    const { members, results } = this;
    const isOnlyOne = members.length === 1 && members[0].cost === 1 && members[0].reserve === 0;
    return isOnlyOne && results === NONE ? ONE : this.stepFromLedger(nowMs);
  }

  /** The step that adds whatever `trueCosts` are higher by, and shrinks the hold by as much. */
  stepToTrueCosts(trueCosts: CostsByLimit): Step {
    const costs = this.members.map(({ limit }, i) =>
      this.wouldRefuse || !this.isEntry(i)
        ? 0
        : Math.max(0, (trueCosts.get(limit) ?? 0) - this.updateLedger().totalAt(i)),
    );
    const weights = this.weights?.map((weight, i) => Math.max(0, weight - costs[i]));
    const total = sum(costs);
    return { costs, total, weights: total > 0 ? weights : undefined };
  }

  /**
   * A chain that is asked for nothing always fits.
   *
   * @param isUsed The costs have been incurred, so they fit whatever the limits.
   */
  countersFor({ costs, total, weights }: Step, nowMs: number, isUsed: boolean): Counter[] {
    const isBounded = !isUsed && (total > 0 || sum(weights) > 0);
    const holder = weights && (this.holder ??= newHolder());
    const { members } = this;
    let counters: Counter[] | undefined;
    for (let i = 0; i < members.length; i++) {
      const member = members[i];
      const spills = i < members.length - 1;
      const limit = spills || isBounded ? ceilingOf(member) : Infinity;
      const window = windowOf(member, nowMs);
      // What takes a shadow limit past its cap is refunded, and a refund comes off the overage.
      const input = member.limit.isShadow && !isUsed ? { ...member, overage: Infinity } : member;
      const counter = counterOf(input, window, costs[i] ?? 0, limit, spills, holder, weights?.[i]);
      counters = appended(counters, counter);
    }
    return counters ?? [];
  }

  /** The counters that renew the charge's lease, or end it. */
  leaseCounters(nowMs: number): Counter[] {
    return this.countersFor({ costs: NONE, total: 0, weights: this.weights }, nowMs, true);
  }

  /** Takes in a read. The chain's first counter is at `at` in it. */
  takeReading(reading: StoreReading, at: number, nowMs: number): void {
    this.resultsAtMs = nowMs;
    this.results = this.members.map((member, i) =>
      resultOf(member, windowOf(member, nowMs), reading, at + i, nowMs),
    );
  }

  /** Takes in the store's answer to a step. The first of its `counters` is at `at` in the answer. */
  takeAnswer(
    step: Step,
    counters: readonly Counter[],
    stored: StoreDecision,
    at: number,
    nowMs: number,
  ): void {
    const hasGrown = stored.charged && step.total > 0;
    if (hasGrown) {
      if (this.unrecorded) this.updateLedger();
      this.unrecorded = { counters, stored, at };
    }
    // As under `whenStoreFails: 'allow'`, or in a full store.
    const isLeftOut = counters.length === 1 && counters[0].cost > 0 && stored.added?.[at] === 0;
    if (stored.charged && isLeftOut) this.isUncounted ||= stored.full === true;
    else if (stored.charged && step.weights) {
      this.weights = sum(step.weights) > 0 ? step.weights : undefined;
    }
    const { members, results: before } = this;
    const wouldRefuse = !hasGrown && this.wouldRefuse;
    let results: LimitResult[] | undefined;
    for (let i = 0; i < members.length; i++) {
      const { window, cost } = counters[i];
      const gained = hasGrown ? (stored.added?.[at + i] ?? cost) : 0;
      const spent = before === NONE ? gained : before[i].cost + gained;
      const result = resultOf(
        members[i],
        window,
        stored,
        at + i,
        nowMs,
        spent,
        gained,
        wouldRefuse,
      );
      results = appended(results, result);
    }
    this.results = results ?? NONE;
    this.resultsAtMs = nowMs;
  }

  /** Marks a shadow limit that `step` has taken past what it would admit, and gives whether it did. */
  judgeShadow({ weights }: Step): boolean {
    const [result] = this.results;
    const { input, used, reserved, capacity, gained } = result;
    const isOver = input.limit.isShadow && used + reserved > capacity + (input.overage ?? 0);
    if (!isOver || gained + sum(weights) === 0) return false;
    this.results = [{ ...result, wouldRefuse: true }];
    return true;
  }

  /**
   * Lowers the cost of each entry to `totalOf` its member, and gives what the store must take back.
   *
   * @param isLatestFirst Whether the latest window is the first to be refunded, or the last.
   */
  lower(
    totalOf: (member: LimitInput, entry: number) => number,
    nowMs: number,
    isLatestFirst = false,
  ): Counter[] {
    const refunds: Counter[] = [];
    this.members.forEach((member, entry) => {
      for (const [part, taken] of this.updateLedger().lower(
        entry,
        totalOf(member, entry),
        isLatestFirst,
      )) {
        const refund = this.refundOf(part, taken, nowMs);
        if (refund.cost > 0 && nowMs < refund.window.expiresMs) refunds.push(refund);
        part.tally = algorithms[part.window.algorithm].add(part.tally, part.window, -taken);
        const result = this.results[part.member];
        const shown = part.window.id === result.window.id ? taken : 0;
        const lowered = { ...result, cost: result.cost - taken };
        this.results = this.results.with(part.member, without(lowered, shown, 0, this.resultsAtMs));
      }
    });
    return refunds;
  }

  /** Gives the counters that end the charge's lease in the store. */
  endLease(nowMs: number): Counter[] {
    const counters = this.leaseCounters(nowMs);
    let left = 0;
    this.results = this.results.map((result, i) => {
      left += counters[i].hold?.weight ?? 0;
      const hold = Math.min(left, result.reserved);
      left -= hold;
      return without(result, counters[i].cost, hold, this.resultsAtMs);
    });
    this.weights = undefined;
    return counters;
  }

  private stepFromLedger(nowMs: number): Step {
    const { members, results } = this;
    const costs = members.map((member, i) => {
      const total = results === NONE ? 0 : this.updateLedger().totalAt(i);
      if (member.cost <= total) return 0;
      const hasEnded = total > 0 && windowOf(member, nowMs).id !== results[i].window.id;
      return hasEnded ? member.cost : member.cost - total;
    });
    const isNewLease = this.reserves && members.some((it, i) => it.reserve !== this.weights?.[i]);
    const weights = isNewLease ? members.map(({ reserve }) => reserve) : undefined;
    return { costs, total: sum(costs), weights };
  }

  private summed(): LimitResult[] {
    const { results } = this;
    return results.flatMap((result, i) => {
      const { grants, limit } = result.input;
      if (grants === undefined) return result;
      return this.isEntry(i) ? sumOfGrants(results.filter((it) => it.input.limit === limit)) : [];
    });
  }

  /** A limit's cost enters at the first of its members. */
  private isEntry(index: number): boolean {
    return this.members[index].limit !== this.members[index - 1]?.limit;
  }

  private updateLedger(): Ledger {
    const ledger = (this.recorded ??= new Ledger());
    if (this.unrecorded) ledger.record(this.unrecorded);
    this.unrecorded = undefined;
    return ledger;
  }

  private refundOf(part: Part, amount: number, nowMs: number): Counter {
    const member = this.members[part.member];
    const window = isWindowless(part.window.algorithm) ? windowOf(member, nowMs) : part.window;
    const counter = counterOf(member, window);
    const cost = stillHeld(part.tally, counter, amount, nowMs);
    return handingBack(counter, cost, part.receipt, part.stamp);
  }
}

export function asksNothing({ total, weights }: Step): boolean {
  return weights === undefined && total === 0;
}

export function sum(amounts: readonly number[] = NONE): number {
  let total = 0;
  for (let i = 0; i < amounts.length; i++) total += amounts[i];
  return total;
}
