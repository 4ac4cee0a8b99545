import { secondsUntil } from '../counters/period';
import { asksNothing, sum, type Chain } from '../limiter/chain';
import { deniedResult, type Decision, type Denial } from '../limiter/decision';
import { leftInChain } from '../limiter/denial';
import type { Limit, LimitInput, LimitResult } from '../limiter/limit';
import { hasUsage, isQuota, shownOf } from '../limiter/usage';
import type { WaitOptions } from '../limiter/waiting';
import { after, all, attempt, type MaybePromise } from '../support/async';
import type { GateRequest } from '../support/callback';
import { warnOfCallback } from '../support/errors';
import { NONE } from '../support/lists';
import type { RefusalReason } from '../support/refusal';
import type { Bucket } from './bucket';
import type { GateLimit } from './compile-limit';
import { EntryCosts } from './entry-costs';
import type { GateConfig } from './gate-config';
import { isNothing } from './keys';
import {
  badId,
  blocked,
  duplicate,
  hintFor,
  limitReason,
  unavailable,
  type PlanFields,
} from './limit-refusal';
import { reportChange } from './report-change';

interface Settling {
  readonly costs: Map<Limit, number>;
  done?: MaybePromise<void>;
}

/** One request's or job's charge in one gate. It keeps the latest decision, and reports each. */
export class Charge {
  decision: Decision | undefined = undefined;
  isRefunded = false;
  /** The limits that `refundWhen` has made free. Later settles leave them out. */
  waived: readonly Limit[] | undefined = undefined;
  /** Whether `settle` has named a limit on which room was reserved. */
  hasSettledHold = false;
  /** Whether `decided` has been emitted. */
  isReported = false;
  /** Whether `plan` gave a name, and `planRank` is not just the default. */
  hasNamedPlan = false;
  private askingPlan: MaybePromise<void> = undefined;
  /** A `settle` that is waiting for its turn, and which later ones may join. */
  private settling: Settling | undefined = undefined;
  private entries: EntryCosts | undefined = undefined;
  /** The step that is under way, for which the next one waits. */
  pending: PromiseLike<void> | undefined = undefined;

  /** @param planRank The caller's place among the plans, once it is known. */
  constructor(
    readonly config: GateConfig,
    readonly req: GateRequest,
    public bucket: Bucket,
    public planRank: number | undefined,
  ) {}

  get plan(): string | undefined {
    return this.config.plans?.names[this.planRank ?? -1];
  }

  /** Of the limits that have a usage to show. */
  get results(): readonly LimitResult[] {
    const results = this.decision?.results ?? NONE;
    return results.every(hasUsage) ? results : results.filter(hasUsage);
  }

  /** The one result of each chain that headers show. */
  get shown(): readonly LimitResult[] {
    const { decision } = this;
    if (!decision || decision.chains.length === decision.results.length) return this.results;
    return decision.chains.flatMap((chain) => shownOf(chain.resultsByLimit) ?? []);
  }

  get hasLeases(): boolean {
    return this.bucket.hasSlots || this.bucket.reserving.length > 0;
  }

  /** A change that is refused leaves the first charge admitted, until that is refunded. */
  get isAdmitted(): boolean {
    const { decision } = this;
    return decision?.stored?.charged === true && !(decision.denial && this.isRefunded);
  }

  /** Charges all of the bucket's limits, or none. */
  make(wait?: WaitOptions): MaybePromise<void> {
    if (wait) return this.adopt(this.wait(wait));
    const inputs = this.resolve(this.bucket);
    return this.adopt('then' in inputs ? inputs.then(this.send.bind(this)) : this.send(inputs));
  }

  /**
   * Changes an admitted charge to the amounts of `bucket`, which may be refused. If it lacks room and
   * may wait, it is handed back whole, and waits as a new one.
   */
  change(bucket: Bucket, wait?: WaitOptions): MaybePromise<void> {
    const { limiter } = this.config;
    const waitForRoom = (decision: Decision): MaybePromise<Decision> => {
      const reason = decision.denial?.reason;
      if (!wait || (reason !== 'exhausted' && reason !== 'reserved')) return decision;
      return after(limiter.release(decision, true).refunding, () => this.wait(wait));
    };
    return this.inTurn(() => {
      const before = this.decision as Decision;
      const setting = bucket.setAmounts(this.req, before.results);
      this.bucket = bucket;
      return after(
        after(setting, () => limiter.change(before)),
        waitForRoom,
      );
    });
  }

  /** Reads the usage of the limits that can be worked out. */
  read(): MaybePromise<void> {
    const read = (inputs: (LimitInput | undefined)[]): MaybePromise<Decision | undefined> => {
      const chains = this.bucket.chainsOf(inputs);
      return chains.length > 0 ? this.config.limiter.read(chains) : undefined;
    };
    return this.adopt(after(this.resolveEach(), read));
  }

  /** Each limit's input, or nothing for one whose callbacks fail. Those errors go to `onError`. */
  resolveEach(
    onError?: (error: Error) => void,
    isNow = true,
  ): MaybePromise<(LimitInput | undefined)[]> {
    const resolve = (part: Bucket): MaybePromise<LimitInput | undefined> =>
      attempt(
        () => after(this.resolve(part, isNow), ([input]) => input),
        (error) => void onError?.(error),
      );
    return all(this.bucket.parts.map(resolve));
  }

  /**
   * Sets the true costs of the limits named. Calls made while the store is busy are merged into
   * one.
   */
  settle(given: ReadonlyMap<string, number>): MaybePromise<void> {
    const costs = this.entryCosts.settle(given);
    const isFirst = this.settling === undefined;
    const settling: Settling = (this.settling ??= { costs: new Map() });
    for (const [limit, names] of this.bucket.entriesOf([...costs.keys()], this.config.limits)) {
      this.hasSettledHold ||= this.bucket.reserving.includes(limit as GateLimit);
      if (this.waived?.includes(limit)) continue;
      settling.costs.set(limit, sum(names.map((name) => costs.get(name) ?? 0)));
    }
    if (!isFirst) return settling.done;
    return (settling.done = this.inTurn(() => {
      if (this.settling === settling) this.settling = undefined;
      if (!this.decision || !this.isAdmitted) return undefined;
      const { chains } = this.decision;
      this.isRefunded &&= chains.every((it) => asksNothing(it.stepToTrueCosts(settling.costs)));
      return this.config.limiter.settle(this.decision, settling.costs);
    }));
  }

  /**
   * Hands the charge back, and never fails. Unless a step is under way, `decision` shows it at once.
   *
   * @param keepsLeases For a request whose work goes on.
   */
  refund(keepsLeases = false): MaybePromise<void> {
    this.settling = undefined;
    this.entryCosts.clear();
    return this.whenCharged((decision) => {
      this.isRefunded = true;
      const { limiter } = this.config;
      return keepsLeases ? limiter.refund(decision, () => true) : limiter.release(decision, true);
    });
  }

  /** Makes the request free for `free` and what they spill to, whatever is settled later. Never fails. */
  waive(free: readonly Limit[]): MaybePromise<void> {
    const limits = (this.waived = this.bucket.withSpills(free));
    this.settling = undefined;
    return this.whenCharged((it) =>
      this.config.limiter.refund(it, (limit) => limits.includes(limit)),
    );
  }

  /** Ends the slots and holds, and never fails. */
  release(): MaybePromise<void> {
    return this.whenCharged((decision) => this.config.limiter.release(decision));
  }

  /** Leaves the slots and holds to lapse after one more lease, unless they are ended first. */
  letLapse(): MaybePromise<void> {
    return this.whenCharged((it) => after(this.config.limiter.letLapse(it), () => undefined));
  }

  /** What to tell a caller whose charge was denied. */
  reason(): MaybePromise<RefusalReason> {
    const denial = this.decision?.denial as Denial;
    if (denial.reason === 'unavailable') return unavailable(secondsUntil(denial.waitMs, 0));
    const result = deniedResult(this.decision as Decision) as LimitResult;
    if (denial.reason === 'blocked') return blocked(result);
    if (denial.reason === 'duplicate') return duplicate(result);
    if (denial.reason === 'bad-id') return badId(result);
    const left = leftInChain(this.decision as Decision, denial);
    const namesPlan = denial.reason === 'too-costly' || isQuota(result.input.limit);
    return after(namesPlan ? this.planFields(result) : {}, (plan) =>
      limitReason(denial, result, plan, left),
    );
  }

  private get entryCosts(): EntryCosts {
    return (this.entries ??= new EntryCosts(this.decision?.chains ?? NONE));
  }

  private planFields(result: LimitResult): MaybePromise<PlanFields> {
    const { plans } = this.config;
    return attempt(
      () =>
        after(this.askPlan(), () => {
          const { plan } = this;
          return { plan, upgrade_hint: hintFor(this.config, plan, this.req, result) };
        }),
      (error) => {
        // A ceiling may stand before the authentication that `plan` needs. It still refuses.
        warnOfCallback(plans ?? this.config, 'plan or upgradeHint', error);
        return { plan: this.plan };
      },
    );
  }

  /** The app's callbacks are asked once, but each attempt gets the overrides and grants of its time. */
  private wait(options: WaitOptions): MaybePromise<Decision> {
    const { overrides, store, waiting } = this.config;
    const resolved = this.resolve(this.bucket, false);
    const chainsOf = (given: LimitInput[]): MaybePromise<Chain[]> => {
      const inputs = given.map((input) => ({
        ...input,
        grants: input.grants?.filter(({ expiresMs }) => store.now() < expiresMs),
      }));
      return after(overrides?.apply(inputs) ?? inputs, (it) => this.bucket.chainsOf(it));
    };
    const chainsNow = (): MaybePromise<Chain[]> => after(resolved, chainsOf);
    return after(chainsNow(), (chains) => waiting.charge(chains, options, chainsNow));
  }

  /** @param isNow Whether to apply the overrides that are in force now. */
  private resolve(bucket: Bucket, isNow = true): MaybePromise<LimitInput[]> {
    const { overrides } = this.config;
    const inputs = bucket.needsPlan ? this.resolveByPlan(bucket) : bucket.resolve(this.req);
    if (overrides === undefined || !isNow) return inputs;
    return 'then' in inputs
      ? inputs.then(overrides.apply.bind(overrides))
      : overrides.apply(inputs);
  }

  private resolveByPlan(bucket: Bucket): MaybePromise<LimitInput[]> {
    return after(this.askPlan(), () => bucket.resolve(this.req, this.planRank));
  }

  private send(inputs: readonly LimitInput[]): MaybePromise<Decision> {
    return this.config.waiting.charge(this.bucket.chainsOf(inputs));
  }

  private askPlan(): MaybePromise<void> {
    const { plans } = this.config;
    if (plans === undefined || this.planRank !== undefined) return;
    return (this.askingPlan ??= after(plans.ask(this.req), (answer) => {
      this.planRank = plans.rankOf(answer);
      this.hasNamedPlan = !isNothing(answer);
    }));
  }

  private whenCharged(
    step: (decision: Decision) => MaybePromise<Decision | undefined>,
  ): MaybePromise<void> {
    return this.inTurn(() => (this.decision?.stored?.charged ? step(this.decision) : undefined));
  }

  /** Runs `step` after those before it, and keeps its decision. */
  private inTurn(step: () => MaybePromise<Decision | undefined>): MaybePromise<void> {
    return this.adopt(this.pending ? this.pending.then(step, step) : step());
  }

  private adopt(decided: MaybePromise<Decision | undefined>): MaybePromise<void> {
    if (decided && 'then' in decided) return this.waitFor(decided);
    const refunding = this.keep(decided);
    return refunding && this.waitFor(refunding.then(() => undefined));
  }

  private waitFor(decided: PromiseLike<Decision | undefined>): PromiseLike<void> {
    const clear = (): void => void (this.pending === done && (this.pending = undefined));
    const done: PromiseLike<void> = decided.then(
      (decision) => this.keep(decision)?.then(clear) ?? clear(),
      (error: unknown) => (clear(), Promise.reject(error)),
    );
    return (this.pending = done);
  }

  /** Gives the store's write, if the decision has started one. */
  private keep(decision: Decision | undefined): PromiseLike<unknown> | undefined {
    if (decision === undefined) return;
    const before = this.decision;
    this.decision = decision;
    const { listeners } = this.config.events;
    if (decision.stored?.full && !before) {
      this.config.store.reportFull(this.bucket.name, decision.nowMs);
    }
    if (listeners.threshold.length + listeners.shadowRefused.length > 0) {
      reportChange(this, before, decision);
    }
    if (decision.refunding !== before?.refunding) return decision.refunding;
  }
}
