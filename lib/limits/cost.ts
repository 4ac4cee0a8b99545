import type { Callback } from '../support/callback';
import { codedError, show } from '../support/errors';
import { checkFields, assertOption, isRecord, isWhole } from '../support/options';
import type { Limit } from './limit';
import type { Question } from './questions';

type Price = number | Callback<number>;

/** A whole number from 0 or a function, for every limit; or those by limit name, the rest costing 1. */
export type Cost<LimitName extends string = string> =
  Price | { readonly [Name in LimitName]?: Price };

export function checkCost(cost: Cost, limitNames: readonly string[], option: string): void {
  const checkPrice = (price: unknown, name: string): void =>
    assertOption(
      isWhole(price) || typeof price === 'function',
      name,
      'a whole number from 0',
      price,
    );
  if (!isRecord(cost)) return checkPrice(cost, option);
  checkFields(cost, limitNames, option);
  for (const [name, price] of Object.entries(cost)) checkPrice(price ?? 1, `${option}.${name}`);
}

export function costQuestions(cost: Cost | undefined, limits: readonly Limit[]): Question[] {
  if (cost === undefined) return [];
  if (typeof cost !== 'object') return [priceQuestion(cost, [...limits.keys()])];
  const prices = new Map(Object.entries(cost));
  return limits.flatMap(({ name }, index) => {
    const price = prices.get(name);
    return price === undefined ? [] : [priceQuestion(price, [index])];
  });
}

function priceQuestion(price: Price, indexes: readonly number[]): Question {
  return {
    ask: typeof price === 'number' ? () => price : (req) => price(req),
    take(answer, { lines }) {
      if (!isWhole(answer)) {
        throw codedError(
          'QUOTAGATE_BAD_COST',
          `cost gave ${show(answer)}, not a whole number from 0`,
        );
      }
      for (const index of indexes) lines[index].price = answer;
    },
  };
}
