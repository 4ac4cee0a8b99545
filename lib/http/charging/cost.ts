import type { Limit } from '../../limiter/decision';
import type { Callback } from '../../support/callback';
import { codedError, show } from '../../support/errors';
import { checkFields, assertOption, isRecord, isWhole } from '../../support/options';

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

/** `cost` as one entry for each value that it gives, with the places of the limits that take it. */
export function costEntries(
  cost: Cost | undefined,
  limits: readonly Limit[],
): { value: OneCost; indexes: number[] }[] {
  if (typeof cost !== 'object') {
    return cost === undefined ? [] : [{ value: cost, indexes: [...limits.keys()] }];
  }
  return limits.flatMap(({ name }, index) => {
    const value = Object.hasOwn(cost, name) ? cost[name] : undefined;
    return value === undefined ? [] : [{ value, indexes: [index] }];
  });
}

export function wholeCost(answer: unknown): number {
  if (isWhole(answer)) return answer;
  throw codedError('QUOTAGATE_BAD_COST', `cost gave ${show(answer)}, not a whole number from 0`);
}
