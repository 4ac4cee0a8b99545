import { Chain } from '../limiter/chain';
import type { Limit, LimitInput, LimitResult } from '../limiter/limit';
import type { MaybePromise } from '../support/async';
import type { GateRequest } from '../support/callback';
import { joined, NONE } from '../support/lists';
import { allowReserving, type GateLimit, type LimitContext } from './compile-limit';
import { amountLookup, entriesByName, hasCost, type AmountsByLimit, type Cost } from './cost';
import { membersOf } from './grants';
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
  /** The limits of the chains on which a request reserves room. */
  readonly reserving: GateLimit[] = [];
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
    private readonly context: LimitContext,
    private readonly callerLookups = limits.flatMap((it, i) => limitLookups(it, i, context)),
  ) {
    this.needsPlan = limits.some((limit) => limit.needsPlan);
    this.hasSlots = limits.some((limit) => limit.kind === 'concurrent');
    this.hasRefundWhen = limits.some((limit) => limit.options.refundWhen);
    limits.forEach(({ name }, i) => {
      if (limits[i - 1]?.spillTo === name) this.chains[this.chains.length - 1].push(i);
      else this.chains.push([i]);
    });
    this.defaultCosts = limits.map(() => 0);
    for (const [first] of this.chains) if (hasCost(limits[first])) this.defaultCosts[first] = 1;
    this.lookups = callerLookups;
  }

  /** A bucket for each limit alone, so that a read can leave out those that fail. */
  get parts(): readonly Bucket[] {
    return (this.singles ??= this.limits.map((it) => new Bucket(this.name, [it], this.context)));
  }

  /** @param gate Its `limits` are all that `terms` may name. */
  on(terms: Terms, gate: LimitContext & { limits: ReadonlyMap<string, GateLimit> }): Bucket {
    const { cost, reserve, maxWaitMs } = terms;
    if ((cost ?? reserve ?? maxWaitMs) === undefined) return this;
    const bucket = new Bucket(this.name, this.limits, this.context, this.callerLookups);
    const lookUpEach = (field: 'cost' | 'reserve', amounts: AmountsByLimit): void => {
      const names = Object.keys(amounts).filter((name) => amounts[name] !== undefined);
      const entries = this.entriesOf(names, gate.limits);
      for (const name of names) {
        const places = [...this.limits.keys()].filter((i) =>
          entries.get(this.limits[i])?.includes(name),
        );
        if (places.length > 0) {
          bucket.amountLookups.push(amountLookup(field, amounts[name] ?? 0, places));
        }
      }
      for (const places of this.chains.filter(([first]) => entries.has(this.limits[first]))) {
        bucket.defaultCosts[places[0]] = 0;
        if (field === 'reserve') bucket.reserving.push(...places.map((i) => this.limits[i]));
      }
    };
    if (typeof cost === 'object') lookUpEach('cost', cost);
    else if (cost !== undefined) {
      const firsts = [...this.limits.keys()].filter((i) => this.defaultCosts[i] > 0);
      bucket.amountLookups.push(amountLookup('cost', cost, firsts));
      bucket.defaultCosts.fill(0);
    }
    lookUpEach('reserve', reserve ?? {});
    for (const limit of bucket.reserving) allowReserving(limit, gate);
    bucket.maxWaitMs = maxWaitMs;
    bucket.lookups = [...this.callerLookups, ...bucket.amountLookups];
    return bucket;
  }

  /** The limits at which amounts under `names` enter, each with the names whose sum it gets. */
  entriesOf(names: readonly string[], limits: ReadonlyMap<string, Limit>): Map<Limit, string[]> {
    const entries = new Map<Limit, string[]>();
    for (const places of this.chains) {
      const chain = places.map((i) => this.limits[i]).filter(hasCost);
      if (chain.length === 0) continue;
      for (const [limit, own] of entriesByName(chain, names, limits)) entries.set(limit, own);
    }
    return entries;
  }

  /** `limits`, and all that they spill to. */
  withSpills(limits: readonly Limit[]): Limit[] {
    return this.chains.flatMap((places) => {
      const chain = places.map((i) => this.limits[i]);
      const first = chain.findIndex((limit) => limits.includes(limit));
      return first < 0 ? [] : chain.slice(first);
    });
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
    const chains = new Array<Chain>(this.chains.length);
    let hasGaps = false;
    for (let i = 0; i < chains.length; i++) {
      const places = this.chains[i];
      let members: readonly LimitInput[] = NONE;
      for (let k = 0; k < places.length; k++) {
        const input = inputs[places[k]];
        if (input) members = k === 0 ? membersOf(input) : joined([members, membersOf(input)]);
        else hasGaps = true;
      }
      chains[i] = new Chain(members);
    }
    return hasGaps ? chains.filter(({ members }) => members.length > 0) : chains;
  }

  /** Gives the inputs of a charge that has been made this bucket's amounts. */
  setAmounts(req: GateRequest, results: readonly LimitResult[]): MaybePromise<unknown> {
    const inputs = results.map(({ input }) => input);
    inputs.forEach((input, i) => {
      if (hasCost(input.limit)) Object.assign(input, { cost: this.defaultCosts[i], reserve: 0 });
    });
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
    keyPrefix: undefined,
    hasBadId: false,
    grants: limit.options.grants && [],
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
