import { hasUnitHeaders, type Budget } from './budgets';
import { parseAmount, parseHttpDate, parseTimestamp } from './header-values';

/** The fields of a refusal's body that the client reads. Any of them may be nonsense. */
export interface RefusalBody {
  readonly error?: unknown;
  readonly message?: unknown;
  /** With `title`, what RFC 9457 problem details have in place of `message`. */
  readonly detail?: unknown;
  readonly title?: unknown;
  readonly limit_name?: unknown;
  readonly reset?: unknown;
  readonly retry_after_sec?: unknown;
  readonly details?: { readonly retry_after_sec?: unknown } | null;
}

/** What a 429 ran into. No count of requests foretells `concurrency` or `cost`. */
export type LimitKind = 'requests' | 'concurrency' | 'cost' | 'lockout';

export function asRefusal(content: unknown): RefusalBody {
  return typeof content === 'object' && content !== null ? content : {};
}

/** How long a failure says to wait, if it says so in any way that makes sense. */
export function retryAfterMsOf(
  { headers, status }: Response,
  body: RefusalBody,
  budgets: readonly Budget[],
  serverMs: number,
): number | undefined {
  const retryAfter = headers.get('retry-after');
  const spent = status === 429 ? budgets.filter(isSpent) : [];
  return [
    parseAmount(retryAfter) * 1000,
    parseHttpDate(retryAfter) - serverMs,
    parseAmount(body.retry_after_sec) * 1000,
    parseAmount(body.details?.retry_after_sec) * 1000,
    parseTimestamp(body.reset) - serverMs,
    Math.max(...spent.map(({ resetInMs }) => resetInMs)),
  ].find((ms) => ms >= 0);
}

export function limitKindOf(
  { headers, status }: Response,
  body: RefusalBody,
  budgets: readonly Budget[],
): LimitKind | undefined {
  if (status !== 429) return undefined;
  if (body.error === 'api_key_locked') return 'lockout';
  // A lock may have a code of the API's own, but it alone gives its wait only in `details`.
  if (body.details?.retry_after_sec !== undefined && !headers.has('retry-after')) return 'lockout';
  if (body.error === 'too_many_concurrent') return 'concurrency';
  if (budgets.some(isSpent)) return 'requests';
  return body.limit_name !== undefined || hasUnitHeaders(headers) ? 'cost' : 'requests';
}

function isSpent({ remaining }: Budget): boolean {
  return remaining === 0;
}
