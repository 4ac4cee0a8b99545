import type { StoreDecision } from '../access/gate-store';
import type { StoreAccess } from '../access/store-access';
import type { Counter } from '../counters/counter';
import { after, all, isThenable, type MaybePromise } from '../support/async';
import { asksNothing, sum, type Chain, type CostsByLimit, type Step } from './chain';
import { counterOf, windowOf } from './counters';
import { decisionOf, type Decision, type Denial } from './decision';
import { certainDenial, denialOf, duplicateIn, shortageNow } from './denial';
import { HeldLeases } from './held-leases';
import type { Limit, LimitInput } from './limit';

/** One call to the store. Each list has an item for each chain. */
interface SentSteps {
  readonly chains: readonly Chain[];
  readonly steps: readonly Step[];
  readonly counters: readonly Counter[][];
  readonly nowMs: number;
  /** The costs have been incurred. */
  readonly isUsed: boolean;
  readonly before: Decision | undefined;
}

/** Chains go in, and a decision comes out: at once, if the store is synchronous. */
export class Limiter {
  /** Is told when this process has given room back to a caller. */
  onRoom: ((input: LimitInput) => void) | undefined = undefined;
  private readonly heldLeases = new Map<Limit, HeldLeases>();

  constructor(private readonly store: StoreAccess) {}

  /** Charges every chain, or none. */
  charge(chains: readonly Chain[]): MaybePromise<Decision> {
    const { clockSync } = this.store;
    if (clockSync) return clockSync.then(this.charge.bind(this, chains));
    const denial = certainDenial(chains);
    if (denial) return this.refuse(chains, denial);
    const nowMs = this.store.now();
    if (this.heldLeases.size > 0) this.renewDue(chains, nowMs);
    const steps = new Array<Step>(chains.length);
    for (let i = 0; i < chains.length; i++) steps[i] = chains[i].stepToMembers(nowMs);
    return this.send('charge', chains, steps, nowMs);
  }

  /** A refusal with the chains' present usage, or one that says more by that usage. Nothing is charged. */
  refuse(chains: readonly Chain[], given: Denial): MaybePromise<Decision> {
    return after(this.read(chains), (read) => {
      if (!('cost' in given)) return { ...read, denial: given };
      const shortage = shortageNow(chains, read.nowMs);
      const isLonger = shortage && shortage.limit !== given.limit && shortage.waitMs > given.waitMs;
      return { ...read, denial: duplicateIn(chains) ?? (isLonger ? shortage : given) };
    });
  }

  /** Gives an admitted charge the costs and reserves that its members now have, or refuses to. */
  change(before: Decision): MaybePromise<Decision> {
    const { chains } = before;
    const denial = certainDenial(chains);
    if (denial) return { ...before, denial };
    const lower = (decision: Decision): Decision =>
      this.handBack(
        decision,
        (chain, nowMs) => chain.lower(({ cost }) => cost, nowMs),
        (chain) => !chain.reserves,
      );
    // What falls goes first, so that it takes no room from what rises. A cost that moves whole falls last.
    const lowered = lower(before);
    return after(lowered.refunding, () => {
      const nowMs = this.store.now();
      const steps = chains.map((chain) => chain.stepToMembers(nowMs));
      if (steps.every(asksNothing)) return lowered;
      const raised = this.send('charge', chains, steps, nowMs, lowered);
      return after(raised, (decision) => (decision.denial ? decision : lower(decision)));
    });
  }

  /**
   * Sets what a charge has truly cost, whatever the limits. An increase goes to the current window,
   * and shrinks the hold by as much. A decrease goes to the windows that were charged, the latest first.
   */
  settle(before: Decision, trueCosts: CostsByLimit): MaybePromise<Decision> {
    const { chains } = before;
    const nowMs = this.store.now();
    const steps = chains.map((chain) => chain.stepToTrueCosts(trueCosts));
    chains.forEach((chain, i) => {
      // A renewal that is sent before the answer comes must not bring the old weights back.
      chain.weights = steps[i].weights ?? chain.weights;
      if (steps[i].weights && sum(chain.weights) === 0) void this.leasesOf(chain).drop(chain);
    });
    const latest = chains.map(
      (chain) => chain.members.some(({ limit }) => trueCosts.has(limit)) && chain.latestReceipt,
    );
    const raised = steps.every(asksNothing)
      ? before
      : this.send('add', chains, steps, nowMs, before);
    const totalOf = ({ limit }: LimitInput): number => trueCosts.get(limit) ?? Infinity;
    const settled = after(raised, (decision) =>
      this.handBack(decision, (chain, atMs) => chain.lower(totalOf, atMs, true)),
    );
    // Only the difference has been sent, which makes the true cost only if the store still has the rest.
    const restored = chains.map(
      (chain, i) => latest[i] && this.store.counters.restore(latest[i], () => chain.receipts),
    );
    return after(all([settled, ...restored]), () => settled);
  }

  /** Hands back the costs that entered at the limits which `isMeant` picks. Slots and holds stay. */
  refund(decision: Decision, isMeant: (limit: Limit) => boolean): Decision {
    const totalOf = ({ limit }: LimitInput): number => (isMeant(limit) ? 0 : Infinity);
    return this.handBack(decision, (chain, nowMs) => chain.lower(totalOf, nowMs));
  }

  /** Ends a charge's slots and holds. With `isRefund`, also hands back all of its usage. */
  release(decision: Decision, isRefund = false): Decision {
    const refundsOf = (chain: Chain, nowMs: number): Counter[] =>
      isRefund ? chain.lower(() => 0, nowMs) : [];
    return this.handBack(decision, refundsOf, () => true);
  }

  /** Leaves a charge's slots and holds to lapse after one more lease, unless they are ended first. */
  letLapse({ chains }: Decision): MaybePromise<unknown> {
    return all(chains.map((chain) => this.heldLeases.get(chain.limit)?.letLapse(chain)));
  }

  /** The chains' usage, at no cost. */
  read(chains: readonly Chain[]): MaybePromise<Decision> {
    const { clockSync } = this.store;
    if (clockSync) return clockSync.then(() => this.read(chains));
    const nowMs = this.store.now();
    const counters: Counter[] = [];
    for (const { members } of chains) counters.push(...countersToRead(members, nowMs));
    return after(this.store.counters.inspect(counters, nowMs), (reading) => {
      let at = 0;
      for (const chain of chains) {
        chain.takeReading(reading, at, nowMs);
        at += chain.members.length;
      }
      return decisionOf(chains, nowMs);
    });
  }

  /** Ends this process's slots and holds. */
  async endLeases(): Promise<void> {
    await Promise.all([...this.heldLeases.values()].map((leases) => leases.endAll()));
  }

  /** Whatever has held the timer up, this process's own leases are never taken for lapsed. */
  private renewDue(chains: readonly Chain[], nowMs: number): void {
    for (const { limit } of chains) this.heldLeases.get(limit)?.renewDue(nowMs);
  }

  /**
   * The one place where a charge grows.
   *
   * @param before The charge's last decision, if this is a later step of it.
   */
  private send(
    method: 'charge' | 'add',
    chains: readonly Chain[],
    steps: readonly Step[],
    nowMs: number,
    before?: Decision,
  ): MaybePromise<Decision> {
    const isUsed = method === 'add';
    const counters = new Array<Counter[]>(chains.length);
    for (let i = 0; i < chains.length; i++) {
      // A request that was admitted in an outage must leave no debt, so its chains keep their limits.
      const isUnbounded = isUsed && (chains[i].members.length === 1 || !before?.stored?.unknown);
      counters[i] = chains[i].countersFor(steps[i], nowMs, isUnbounded);
    }
    const { counters: store } = this.store;
    const stored = isUsed ? store.add(counters, nowMs) : store.charge(counters, nowMs);
    const sent = { chains, steps, counters, nowMs, isUsed, before };
    return 'then' in stored
      ? stored.then(this.conclude.bind(this, sent))
      : this.conclude(sent, stored);
  }

  private conclude(sent: SentSteps, stored: StoreDecision): MaybePromise<Decision> {
    const { chains, steps, counters, nowMs, isUsed, before } = sent;
    if (stored.shouldRetry) return before ? this.change(before) : this.charge(chains);
    let hasOverrun = false;
    for (let i = 0, at = 0; i < chains.length; at += counters[i++].length) {
      const chain = chains[i];
      chain.takeAnswer(steps[i], counters[i], stored, at, nowMs);
      if (!stored.charged || isUsed) continue;
      if (steps[i].weights && chain.weights) this.leasesOf(chain).hold(chain, nowMs);
      if (chain.limit.isShadow && chain.judgeShadow(steps[i])) hasOverrun = true;
    }
    const denial = stored.charged ? undefined : denialOf(chains, steps, stored, nowMs);
    const decision = decisionOf(chains, nowMs, denial, before?.stored ?? stored);
    return hasOverrun ? this.undoShadows(decision) : decision;
  }

  /** A shadow limit counts as it would if enforced, so what it would refuse is taken off again. */
  private undoShadows(decision: Decision): Decision {
    return this.handBack(
      decision,
      (chain, nowMs) => (chain.wouldRefuse ? chain.lower(() => 0, nowMs) : []),
      (chain) => chain.wouldRefuse,
    );
  }

  /** The one place where a charge shrinks. */
  private handBack(
    decision: Decision,
    refundsOf: (chain: Chain, nowMs: number) => Counter[],
    endsLease?: (chain: Chain) => boolean,
  ): Decision {
    const { store, onRoom } = this;
    const { chains, denial, stored } = decision;
    const nowMs = store.now();
    const refunds: Counter[] = [];
    const leases: Counter[][] = [];
    const renewals: MaybePromise<unknown>[] = [];
    for (const chain of chains) {
      refunds.push(...refundsOf(chain, nowMs));
      if (!chain.weights || !endsLease?.(chain)) continue;
      renewals.push(this.leasesOf(chain).drop(chain));
      leases.push(chain.endLease(nowMs));
    }
    let { refunding } = decision;
    if (refunds.length + leases.length > 0) {
      // A renewal that arrived after the refund would take the lease again.
      const sent = after(all(renewals), () => store.counters.refund(refunds, nowMs, leases));
      if (onRoom) void after(sent, () => chains.forEach(({ members }) => members.forEach(onRoom)));
      refunding = isThenable(sent) ? Promise.all([refunding, sent]) : refunding;
    }
    return decisionOf(chains, decision.nowMs, denial, stored, refunding);
  }

  private leasesOf(chain: Chain): HeldLeases {
    let leases = this.heldLeases.get(chain.limit);
    if (leases === undefined) {
      this.heldLeases.set(chain.limit, (leases = new HeldLeases(this.store, chain)));
    }
    return leases;
  }
}

function countersToRead(inputs: readonly LimitInput[], nowMs: number): Counter[] {
  return inputs.map((input) => counterOf(input, windowOf(input, nowMs)));
}
