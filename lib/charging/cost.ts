import type { Limit } from '../limiter/limit';
import type { Callback } from '../support/callback';
import { codedError, show, showAll } from '../support/errors';
import { checkFields, assertOption, isRecord, isWhole } from '../support/options';
import type { Lookup } from './lookups';

type OneCost = number | Callback<number>;

/** What a request has truly cost so far, by limit name. */
export type TrueCosts<LimitName extends string = string> = {
  readonly [Name in LimitName]?: number;
};

/** For each limit named, a whole number from 0 or a function that gives one. */
export type AmountsByLimit<LimitName extends string = string> = {
  readonly [Name in LimitName]?: OneCost;
};

/** One amount for every limit, or amounts by limit name. */
export type Cost<LimitName extends string = string> = OneCost | AmountsByLimit<LimitName>;

const COST_FORM = 'a whole number from 0 to 2^53 - 1';

/** A concurrency limit gives each request one slot, and a `once` limit one use of its id. */
export function hasCost({ kind }: Limit): boolean {
  return kind !== 'concurrent' && kind !== 'once';
}

export function namesWithCost(limits: ReadonlyMap<string, Limit>): string[] {
  return [...limits.values()].filter(hasCost).map(({ name }) => name);
}

export function checkCost(cost: Cost, names: readonly string[], option: string): void {
  const checkOne = (value: unknown, at: string): void =>
    assertOption(isWhole(value) || typeof value === 'function', at, 'a whole number from 0', value);
  if (!isRecord(cost)) return checkOne(cost, option);
  checkFields(cost, names, option);
  for (const [name, value] of Object.entries(cost)) checkOne(value ?? 1, `${option}.${name}`);
}

/** The argument of `settle`, checked against the names of the limits that have a cost. */
export function trueCostsOf(costs: unknown, names: readonly string[]): Map<string, number> {
  if (!isRecord(costs)) throw badSettle(`takes costs by limit name, not ${show(costs)}`);
  const checked = new Map<string, number>();
  for (const name of Object.keys(costs)) {
    const cost = costs[name];
    if (!names.includes(name)) {
      const known = names.length > 0 ? `use one of ${showAll(names)}` : 'the request met no gate';
      throw badSettle(`knows no limit ${show(name)} with a cost; ${known}`);
    }
    if (!isWhole(cost)) {
      throw badSettle(`got ${show(cost)} for ${show(name)}, not ${COST_FORM}`);
    }
    checked.set(name, cost);
  }
  return checked;
}

function badSettle(problem: string): Error {
  return codedError('QUOTAGATE_BAD_COST', `settle ${problem}`);
}

/** Which of `names` gives `limit` its amount: its own name, or else the first that has its unit. */
export function nameFor(
  limit: Limit,
  names: readonly string[],
  limits: ReadonlyMap<string, Limit>,
): string | undefined {
  if (names.includes(limit.name)) return limit.name;
  return names.find((name) => limit.unit && limit.unit === limits.get(name)?.unit);
}

/**
 * Where amounts that are given by name enter a chain: for each such limit, the names whose sum it gets.
 * If any limit of the chain is named, so is its first, for an amount of 0 if need be. If none is, the first
 * gets all that is named for another chain of its unit.
 */
export function entriesByName(
  chain: readonly Limit[],
  names: readonly string[],
  limits: ReadonlyMap<string, Limit>,
): Map<Limit, string[]> {
  const [first] = chain;
  const named = chain.filter(({ name }) => names.includes(name));
  if (named.length > 0) {
    return new Map([[first, []], ...named.map((it): [Limit, string[]] => [it, [it.name]])]);
  }
  const source = nameFor(first, names, limits);
  if (source === undefined) return new Map();
  const leadsTo = (from: string | undefined, to: string): boolean =>
    from !== undefined && (from === to || leadsTo(limits.get(from)?.spillTo, to));
  return new Map([[first, names.filter((it) => leadsTo(source, it) || leadsTo(it, source))]]);
}

/** Asks for one amount, and adds it to the inputs at `places`. */
export function amountLookup(field: 'cost' | 'reserve', value: OneCost, places: number[]): Lookup {
  return {
    ask: typeof value === 'number' ? () => value : (req) => value(req),
    take(answer, inputs) {
      if (!isWhole(answer)) {
        throw codedError('QUOTAGATE_BAD_COST', `${field} gave ${show(answer)}, not ${COST_FORM}`);
      }
      for (const i of places) inputs[i][field] += answer;
    },
  };
}
