import { Chain } from '../limiter/chain';
import type { LimitInput, LimitResult } from '../limiter/limit';
import type { MaybePromise } from '../support/async';
import type { GateRequest } from '../support/callback';
import type { Addresses } from './address';
import { allowReserving, type GateLimit, type LimitContext } from './compile-limit';
import { amountLookup, nameFor, type AmountsByLimit, type Cost } from './cost';
import { limitLookups, lookUp, type Lookup } from './lookups';

/** What a route asks of its bucket. */
export interface Terms {
  readonly cost?: Cost;
  readonly reserve?: AmountsByLimit;
  readonly maxWaitMs?: number;
}

/**
 * A set of limits on one route's terms. It turns a request into the limiter's plain inputs. The
 * limits of a chain stand together, in order.
 */
export class Bucket {
  readonly needsPlan: boolean;
  readonly hasSlots: boolean;
  readonly hasRefundWhen: boolean;
  /** The places of the limits that are given an amount: all but slots, and those spilt to. */
  readonly payers: readonly number[];
  /** The places of those on which a request reserves room. */
  readonly reservers: number[] = [];
  maxWaitMs: number | undefined = undefined;
  /** The places of each chain's limits. */
  private readonly chains: number[][] = [];
  /** Each limit's cost unless the terms give one. */
  private readonly defaultCosts: number[];
  private readonly amountLookups: Lookup[] = [];
  private lookups: readonly Lookup[];
  private singles: readonly Bucket[] | undefined = undefined;

  constructor(
    readonly name: string,
    readonly limits: readonly GateLimit[],
    private readonly addresses: Addresses,
    private readonly callerLookups = limits.flatMap((it, i) => limitLookups(it, i, addresses)),
  ) {
    this.needsPlan = limits.some((limit) => limit.needsPlan);
    this.hasSlots = limits.some((limit) => limit.kind === 'concurrent');
    this.hasRefundWhen = limits.some((limit) => limit.options.refundWhen);
    limits.forEach(({ name }, i) => {
      if (limits[i - 1]?.spillTo === name) this.chains[this.chains.length - 1].push(i);
      else this.chains.push([i]);
    });
    this.payers = this.chains
      .map(([first]) => first)
      .filter((i) => limits[i].kind !== 'concurrent');
    this.defaultCosts = limits.map((_, i) => (this.payers.includes(i) ? 1 : 0));
    this.lookups = callerLookups;
  }

  /** A bucket for each limit alone, so that a read can leave out those that fail. */
  get parts(): readonly Bucket[] {
    return (this.singles ??= this.limits.map((it) => new Bucket(this.name, [it], this.addresses)));
  }

  /** @param gate Its `limits` are all that `terms` may name. */
  on(terms: Terms, gate: LimitContext & { limits: ReadonlyMap<string, GateLimit> }): Bucket {
    const { cost, reserve, maxWaitMs } = terms;
    if ((cost ?? reserve ?? maxWaitMs) === undefined) return this;
    const bucket = new Bucket(this.name, this.limits, this.addresses, this.callerLookups);
    const lookUpEach = (field: 'cost' | 'reserve', amounts: AmountsByLimit): number[] => {
      const names = Object.keys(amounts).filter((name) => amounts[name] !== undefined);
      return names.flatMap((name) => {
        const places = this.payers.filter(
          (i) => nameFor(this.limits[i], names, gate.limits) === name,
        );
        if (places.length > 0) {
          bucket.amountLookups.push(amountLookup(field, amounts[name] ?? 0, places));
        }
        return places;
      });
    };
    if (typeof cost === 'object') lookUpEach('cost', cost);
    else if (cost !== undefined) {
      bucket.amountLookups.push(amountLookup('cost', cost, [...this.payers]));
    }
    for (const first of lookUpEach('reserve', reserve ?? {})) {
      bucket.reservers.push(first);
      bucket.defaultCosts[first] = 0;
      const chain = this.chains.find((places) => places.includes(first)) ?? [];
      for (const i of chain) allowReserving(this.limits[i], gate);
    }
    bucket.maxWaitMs = maxWaitMs;
    bucket.lookups = [...this.callerLookups, ...bucket.amountLookups];
    return bucket;
  }

  /** Who is asking, what they are allowed, and what the request costs. */
  resolve(req: GateRequest, planRank = 0): MaybePromise<LimitInput[]> {
    const { limits, defaultCosts } = this;
    const inputs = new Array<LimitInput>(limits.length);
    for (let i = 0; i < limits.length; i++) {
      inputs[i] = blankInput(limits[i], planRank, defaultCosts[i]);
    }
    return lookUp(this.lookups, req, inputs);
  }

  /** @param inputs One for each limit, or nothing for a limit that a read leaves out. */
  chainsOf(inputs: readonly (LimitInput | undefined)[]): Chain[] {
    const chains: Chain[] = [];
    for (const places of this.chains) {
      const members = places.map((i) => inputs[i]).filter((input) => input !== undefined);
      if (members.length > 0) chains.push(new Chain(members));
    }
    return chains;
  }

  /** Gives the inputs of a charge that has been made this bucket's amounts. */
  setAmounts(req: GateRequest, results: readonly LimitResult[]): MaybePromise<unknown> {
    const inputs = results.map(({ input }) => input);
    for (const i of this.payers) {
      Object.assign(inputs[i], { cost: this.defaultCosts[i], reserve: 0 });
    }
    return lookUp(this.amountLookups, req, inputs);
  }
}

/** An input with all that needs no callback. */
export function blankInput(limit: GateLimit, planRank: number, cost: number): LimitInput {
  const { max, burst, overage } = limit.amountsByPlan[planRank];
  return {
    limit,
    series: limit.series,
    key: '',
    shard: undefined,
    timeZone: limit.timeZone,
    anchorMs: undefined,
    max,
    burst,
    overage,
    cost,
    reserve: limit.kind === 'concurrent' ? 1 : 0,
    blockedUntilMs: undefined,
  };
}
