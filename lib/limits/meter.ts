import { algorithms, stillHeld } from '../counters/algorithms';
import { openCounter, withCost, type Counter } from '../counters/counter';
import type { Series } from '../counters/series';
import type { StoreDecision } from '../stores/gate-store';
import type { Store } from '../stores/store';
import { after, isThenable, type MaybePromise } from '../support/async';
import type { GateRequest } from '../support/callback';
import { assertOption } from '../support/options';
import type { Bill, Line } from './bill';
import { StoreAccess } from '../stores/store-access';
import { createEvents } from './events';
import { boundedKey, callerOf, type Addresses } from './keys';
import type { Limit, LimitContext } from './limit';
import { compileBuckets, compileLimits, type AnyCountingOptions } from './meter-options';
import { Plans } from './plans';
import type { UpgradeHint } from './limit-refusal';
import { reportShadowRefusal, reportThresholds } from './reports';
import { denialOf, isTooCostly } from './verdict';

/** A gate's limits and buckets, and the charging of bills against its store. */
export class Meter implements LimitContext {
  readonly events = createEvents();
  readonly books: StoreAccess;
  readonly gateName: string;
  readonly store: Store;
  readonly plans: Plans | undefined;
  readonly upgradeHint: UpgradeHint | undefined;
  readonly limits: ReadonlyMap<string, Limit>;
  readonly buckets: ReadonlyMap<string, readonly Limit[]>;

  constructor(
    options: AnyCountingOptions,
    readonly addresses: Addresses,
  ) {
    this.books = new StoreAccess(options, this.events);
    this.gateName = this.books.gateName;
    this.store = this.books.store;
    this.plans = Plans.from(options.plans, options.plan);
    const hint = (this.upgradeHint = options.upgradeHint);
    const isHint = ['undefined', 'string', 'function'].includes(typeof hint);
    assertOption(isHint, 'upgradeHint', 'text or a function of the plan', hint);
    this.limits = compileLimits(options, this);
    this.buckets = compileBuckets(options.buckets, this.limits);
  }

  /** Charges all of the bill or none of it, leaving it with a `receipt` or a `denial`. */
  charge(bill: Bill, req: GateRequest): MaybePromise<void> {
    this.prepare(bill);
    const tooCostly = bill.lines.find(isTooCostly);
    if (tooCostly) {
      bill.denial = { reason: 'too-costly', line: tooCostly };
      return this.read(bill);
    }
    const receipt = this.books.counters.charge(bill.lines, bill.nowMs);
    if (!isThenable(receipt)) return this.conclude(bill, receipt, req);
    return receipt.then((arrived) => this.conclude(bill, arrived, req));
  }

  /** Fills in the bill's usage, and spends nothing. */
  read(bill: Bill): MaybePromise<void> {
    this.prepare(bill);
    return after(
      this.books.counters.read(bill.lines, bill.nowMs),
      (used) => used && bill.record(used),
    );
  }

  /** Hands the charge back to the windows that it came from, once. Never fails. */
  refund(bill: Bill): MaybePromise<void> {
    if (bill.receipt === undefined || bill.isRefunded) return bill.refunding;
    bill.isRefunded = true;
    const holding = bill.lines.filter((line) => !line.wouldRefuse);
    return (bill.refunding = this.handBack(bill, bill.receipt, holding));
  }

  /** Clears one caller's counter. */
  reset(limit: Limit, key: string | number): MaybePromise<void> {
    const caller = callerOf(key);
    assertOption(caller !== undefined, 'the key to reset', 'a string or a number', key);
    const nowMs = this.books.now();
    const address = this.addresses.normalize(caller);
    const counterIn = (series: Series, name: string): Counter => {
      const counter = openCounter(series.at(nowMs), boundedKey(name));
      return limit.options.shardBy ? { ...counter, shard: undefined } : counter;
    };
    const isByAddress = this.addresses.areKeyedBy(limit.options.key);
    const counters = [counterIn(limit.series, isByAddress ? (address ?? caller) : caller)];
    if (limit.anonymousSeries && address) counters.push(counterIn(limit.anonymousSeries, address));
    return this.books.counters.reset(counters, nowMs);
  }

  private prepare(bill: Bill): void {
    const nowMs = (bill.nowMs = this.books.now());
    for (const line of bill.lines) line.prepare(nowMs);
  }

  private conclude(bill: Bill, receipt: StoreDecision, req: GateRequest): MaybePromise<void> {
    if (!receipt.uncounted) bill.record(receipt.used);
    if (receipt.full) this.books.reportFull(bill.bucket, bill.nowMs);
    if (!receipt.charged) return void (bill.denial = denialOf(bill, receipt));
    bill.receipt = receipt;
    if (receipt.uncounted) return;
    if (this.events.listeners.threshold.length > 0) reportThresholds(this, bill, req);
    if (bill.lines.some(overrunsShadow)) return this.spareShadows(bill, receipt, req);
  }

  /** A shadow limit counts as it would if enforced, so what it would refuse is taken off again. */
  private spareShadows(bill: Bill, receipt: StoreDecision, req: GateRequest): MaybePromise<void> {
    const lines = bill.lines.filter(overrunsShadow);
    const handedBack = this.handBack(bill, receipt, lines);
    for (const line of lines) {
      line.wouldRefuse = true;
      reportShadowRefusal(this, bill, line, req);
    }
    return handedBack;
  }

  private handBack(bill: Bill, receipt: StoreDecision, lines: readonly Line[]): MaybePromise<void> {
    if (receipt.uncounted) return;
    const nowMs = this.books.now();
    const counters: Counter[] = [];
    for (const line of lines) {
      const { tally, window } = line;
      const amount = stillHeld(tally, line, line.cost, nowMs);
      line.record(algorithms[window.algorithm].add(tally, window, -line.cost), bill.nowMs);
      if (amount > 0 && nowMs < window.expiresMs) counters.push(withCost(line, amount));
    }
    if (counters.length > 0) return this.books.counters.refund(counters, nowMs, receipt);
  }
}

function overrunsShadow(line: Line): boolean {
  return line.rule.isShadow && line.cost > 0 && line.used > line.capacity;
}
