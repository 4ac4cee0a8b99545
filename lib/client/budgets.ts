import { parseAmount, parseList, parseTimestamp } from './header-values';

/** How many requests one limit has left, and how long until they are all back. */
export interface Budget {
  readonly remaining: number;
  readonly resetInMs: number;
}

/** Every budget of requests that the headers report and that makes sense. */
export function budgetsOf(headers: Headers, serverMs: number): Budget[] {
  const number = (name: string): number => parseAmount(headers.get(name));
  const reported: Budget[] = [
    ...['x-ratelimit', 'ratelimit'].map((prefix) => ({
      remaining: number(`${prefix}-remaining`),
      resetInMs: resetInMs(number(`${prefix}-reset`), serverMs),
    })),
    {
      remaining: Math.max(0, number('x-quota-limit') - number('x-quota-used')),
      resetInMs: parseTimestamp(headers.get('x-quota-reset')) - serverMs,
    },
    ...ietfBudgets(headers),
  ];
  return reported.filter(
    (budget) => Number.isInteger(budget.remaining) && !isNaN(budget.resetInMs),
  );
}

/** Whether the API also limits something other than requests, such as tokens. */
export function hasUnitHeaders(headers: Headers): boolean {
  return [...headers.keys()].some((name) => /^x-(ratelimit-remaining|quota-used)-/.test(name));
}

/** Servers send epoch seconds, epoch milliseconds or seconds from now, which differ in size. */
function resetInMs(reset: number, serverMs: number): number {
  if (reset < 1e9) return reset * 1000;
  return (reset < 1e12 ? reset * 1000 : reset) - serverMs;
}

/** The IETF drafts spell it `remaining=12, reset=37`, `"rate";r=12;t=37` or `"rate";a=12;w=37`. */
function ietfBudgets(headers: Headers): Budget[] {
  const items = parseList(headers.get('ratelimit'));
  const { remaining, reset } = Object.fromEntries(items.map(({ name }) => name.split('=')));
  const inOtherUnits = parseList(headers.get('ratelimit-policy'))
    .filter(({ parameters: p }) => !/^("requests?")?$/.test(p.qu ?? p['quotagate-unit'] ?? ''))
    .map(({ name }) => name);
  return [
    { remaining: parseAmount(remaining), resetInMs: parseAmount(reset) * 1000 },
    ...items
      .filter(({ name }) => !inOtherUnits.includes(name))
      .map(({ parameters: { r, t, a, w } }) => ({
        remaining: parseAmount(r ?? a),
        resetInMs: parseAmount(t ?? w) * 1000,
      })),
  ];
}
