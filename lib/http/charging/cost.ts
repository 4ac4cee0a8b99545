import type { Limit } from '../../limiter/decision';
import type { Callback } from '../../support/callback';
import { codedError, show } from '../../support/errors';
import { checkFields, assertOption, isRecord, isWhole } from '../../support/options';
import type { Lookup } from './lookups';

type OneCost = number | Callback<number>;

/** A whole number from 0 or a function, for every limit; or those by limit name, the rest costing 1. */
export type Cost<LimitName extends string = string> =
  OneCost | { readonly [Name in LimitName]?: OneCost };

export function checkCost(cost: Cost, limitNames: readonly string[], option: string): void {
  const checkOne = (value: unknown, name: string): void =>
    assertOption(
      isWhole(value) || typeof value === 'function',
      name,
      'a whole number from 0',
      value,
    );
  if (!isRecord(cost)) return checkOne(cost, option);
  checkFields(cost, limitNames, option);
  for (const [name, value] of Object.entries(cost)) checkOne(value ?? 1, `${option}.${name}`);
}

export function costLookups(cost: Cost | undefined, limits: readonly Limit[]): Lookup[] {
  const lookup = (value: OneCost, indexes: readonly number[]): Lookup => ({
    ask: typeof value === 'number' ? () => value : (req) => value(req),
    take(answer, inputs) {
      if (isWhole(answer)) return indexes.forEach((i) => (inputs[i].cost = answer));
      throw codedError(
        'QUOTAGATE_BAD_COST',
        `cost gave ${show(answer)}, not a whole number from 0`,
      );
    },
  });
  if (typeof cost !== 'object') return cost === undefined ? [] : [lookup(cost, [...limits.keys()])];
  return limits.flatMap(({ name }, i) =>
    Object.hasOwn(cost, name) ? lookup(cost[name] ?? 1, [i]) : [],
  );
}
