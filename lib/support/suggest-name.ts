import { show, showAll } from './errors';

/** A longer list would hide the error. */
const MAX_LISTED = 30;

/** What other rate limiters call each of our options. */
const OTHER_NAMES = new Map([
  ['limit', ['max', 'points']],
  ['attempts', ['max', 'points', 'limit']],
  ['per', ['windowMs', 'duration', 'window', 'timeWindow', 'interval', 'period']],
  ['within', ['windowMs', 'duration', 'per']],
  ['lockFor', ['blockDuration']],
  ['bucket', ['limit', 'limits', 'per']],
  ['key', ['keyGenerator']],
  ['name', ['keyPrefix', 'prefix']],
  ['store', ['storeClient']],
  ['whenStoreFails', ['passOnStoreError', 'insuranceLimiter']],
  ['headers', ['standardHeaders', 'legacyHeaders']],
  ['onRefuse', ['handler', 'statusCode']],
  ['refundWhen', ['skipFailedRequests', 'skipSuccessfulRequests']],
  ['maxWait', ['execEvenly', 'delayMs']],
]);

/** Says what to write in place of `given`, which is none of `known`. */
export function suggestName(given: string, known: readonly string[]): string {
  const ours = known.find((name) => OTHER_NAMES.get(name)?.includes(given));
  if (ours !== undefined) return `use ${show(ours)}`;
  for (let typos = 0; typos <= (given.length > 5 ? 2 : 1); typos++) {
    const near = known.find((name) => isWithin(typos, given.toLowerCase(), name.toLowerCase()));
    if (near !== undefined) return `did you mean ${show(near)}?`;
  }
  if (known.length <= MAX_LISTED) return `use one of ${showAll(known)}`;
  return "the options are listed in quotagate's docs/reference.md";
}

/** A typo is a letter added, left out or changed, or two neighbours swapped. */
function isWithin(typos: number, a: string, b: string): boolean {
  if (a === b || typos === 0) return a === b;
  let at = 0;
  while (a[at] === b[at]) at++;
  const isRestWithin = (skipA: number, skipB: number): boolean =>
    isWithin(typos - 1, a.slice(at + skipA), b.slice(at + skipB));
  const isSwap = a[at] === b[at + 1] && a[at + 1] === b[at];
  return (
    isRestWithin(1, 0) || isRestWithin(0, 1) || isRestWithin(1, 1) || (isSwap && isRestWithin(2, 2))
  );
}
