import type { LimitInput } from '../../limiter/decision';
import { after, all, attempt, isThenable, type MaybePromise } from '../../support/async';
import type { Callback, GateRequest } from '../../support/callback';
import { codedError, show } from '../../support/errors';
import type { Addresses } from '../address';
import { isAmount, type GateLimit } from './compile-limit';
import { costEntries, wholeCost, type Cost } from './cost';
import { callerOf, gaveNoKey, isNothing, withAuthHint } from './keys';

/** Asks one of the app's callbacks, and puts its answer among the inputs. */
interface Lookup {
  ask(req: GateRequest, inputs: LimitInput[]): unknown;
  take(answer: unknown, inputs: LimitInput[], req: GateRequest): void;
}

/** A set of limits at one cost. It turns a request into the limiter's plain inputs. */
export class Bucket {
  readonly needsPlan: boolean;
  private readonly lookupsByLimit: readonly (readonly Lookup[])[];
  private readonly costLookups: readonly Lookup[];
  private readonly lookups: readonly Lookup[];

  constructor(
    readonly name: string,
    private readonly limits: readonly GateLimit[],
    addresses: Addresses,
    cost?: Cost,
  ) {
    this.needsPlan = limits.some((limit) => limit.needsPlan);
    this.lookupsByLimit = limits.map((limit, index) => lookupsOf(limit, index, addresses));
    this.costLookups = costEntries(cost, limits).map(({ value, indexes }) => ({
      ask: typeof value === 'number' ? () => value : (req) => value(req),
      take: (answer, inputs) => indexes.forEach((i) => (inputs[i].cost = wholeCost(answer))),
    }));
    this.lookups = [...this.lookupsByLimit.flat(), ...this.costLookups];
  }

  /** Who is asking, what they are allowed, and what the request costs. */
  resolve(req: GateRequest, planRank: number | undefined): MaybePromise<LimitInput[]> {
    return lookUp(this.lookups, req, this.blankInputs(planRank));
  }

  costsOf(req: GateRequest): MaybePromise<number[]> {
    const inputs = lookUp(this.costLookups, req, this.blankInputs(undefined));
    return after(inputs, (known) => known.map(({ cost }) => cost));
  }

  /** For a read: each limit's input, or what kept it from being worked out. */
  resolveEach(
    req: GateRequest,
    planRank: number | undefined,
    planError: Error | undefined,
  ): MaybePromise<(LimitInput | Error)[]> {
    const inputs = this.blankInputs(planRank);
    const resolveOne = (lookups: readonly Lookup[], i: number): MaybePromise<LimitInput | Error> =>
      planError && this.limits[i].needsPlan
        ? planError
        : attempt(
            () => after(lookUp(lookups, req, inputs), () => inputs[i]),
            (error) => error,
          );
    return all(this.lookupsByLimit.map(resolveOne));
  }

  private blankInputs(planRank = 0): LimitInput[] {
    return this.limits.map((limit) => blankInput(limit, planRank));
  }
}

/** An input with all that needs no callback. */
export function blankInput(limit: GateLimit, planRank: number): LimitInput {
  const { max, burst } = limit.amountsByPlan[planRank];
  return { limit, series: limit.series, key: '', shard: undefined, max, burst, cost: 1 };
}

/** Makes each lookup in turn, and stays synchronous for as long as the answers are. */
function lookUp(
  lookups: readonly Lookup[],
  req: GateRequest,
  inputs: LimitInput[],
  from = 0,
): MaybePromise<LimitInput[]> {
  for (let i = from; i < lookups.length; i++) {
    const { ask, take } = lookups[i];
    const answer = ask(req, inputs);
    if (isThenable(answer)) {
      return answer.then((given) => {
        take(given, inputs, req);
        return lookUp(lookups, req, inputs, i + 1);
      });
    }
    take(answer, inputs, req);
  }
  return inputs;
}

function lookupsOf(limit: GateLimit, index: number, addresses: Addresses): Lookup[] {
  const { limit: max, burst, shardBy } = limit.options;
  return [
    keyLookup(limit, index, addresses),
    typeof max === 'function' && amountLookup(limit, index, 'max', max),
    typeof burst === 'function' && amountLookup(limit, index, 'burst', burst),
    shardBy !== undefined && shardLookup(limit, index, shardBy),
  ].filter((lookup) => lookup !== false);
}

function keyLookup(limit: GateLimit, index: number, addresses: Addresses): Lookup {
  const { key } = limit.options;
  const noKey = noKeyError('key', limit);
  return {
    ask: key && !addresses.areKeyedBy(key) ? withAuthHint(key, noKey) : addresses.of,
    take(answer, inputs, req) {
      const input = inputs[index];
      let caller = callerOf(answer);
      if (caller === undefined) {
        if (!limit.anonymousSeries || !isNothing(answer)) throw noKey(gaveNoKey(answer));
        input.series = limit.anonymousSeries;
        caller = addresses.of(req);
      }
      input.shard = input.key = caller;
    },
  };
}

function shardLookup(limit: GateLimit, index: number, shardBy: Callback<unknown>): Lookup {
  const noKey = noKeyError('shardBy', limit);
  const ask = withAuthHint(shardBy, noKey);
  return {
    // A caller without a key is placed by the address that it is counted by.
    ask: (req, inputs) => (inputs[index].series === limit.series ? ask(req) : inputs[index].key),
    take(answer, inputs) {
      const shard = callerOf(answer);
      if (shard === undefined) throw noKey(gaveNoKey(answer));
      inputs[index].shard = shard;
    },
  };
}

function amountLookup(
  limit: GateLimit,
  index: number,
  field: 'max' | 'burst',
  amount: Callback<number>,
): Lookup {
  return {
    ask: (req) => amount(req),
    take(answer, inputs) {
      if (!isAmount(answer)) {
        const problem = `gave ${show(answer)}, not a whole number from 0 or Infinity`;
        throw codedError('QUOTAGATE_BAD_LIMIT', `limit ${show(limit.name)} ${problem}`);
      }
      inputs[index][field] = answer;
    },
  };
}

function noKeyError(option: string, limit: GateLimit): (what: string) => Error {
  const fix =
    "Mount the gate after authentication, or set anonymous: 'address' for callers with no key";
  return (what) =>
    codedError('QUOTAGATE_NO_KEY', `${option} of limit ${show(limit.name)} ${what}. ${fix}`);
}
