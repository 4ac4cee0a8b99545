/** How much of one limit is left, and how long until it is all back. */
export interface Budget {
  readonly remaining: number;
  readonly resetInMs: number;
}

/** The fields of a refusal's body that the client reads. Any of them may be nonsense. */
export interface RefusalBody {
  readonly error?: unknown;
  readonly message?: unknown;
  readonly reset?: unknown;
  readonly retry_after_sec?: unknown;
  readonly details?: { readonly retry_after_sec?: unknown } | null;
}

/** Every budget that a response reports and that makes sense. */
export function budgetsOf(headers: Headers, serverMs: number): Budget[] {
  const number = (name: string): number => amount(headers.get(name));
  const reported: Budget[] = [
    {
      remaining: number('x-ratelimit-remaining'),
      resetInMs: resetIn(number('x-ratelimit-reset'), serverMs),
    },
    {
      remaining: Math.max(0, number('x-quota-limit') - number('x-quota-used')),
      resetInMs: timestamp(headers.get('x-quota-reset')) - serverMs,
    },
    ...ietfBudgets(headers.get('ratelimit') ?? ''),
  ];
  return reported.filter(
    ({ remaining, resetInMs }) => Number.isInteger(remaining) && !isNaN(resetInMs),
  );
}

/** How long a response says to wait, if it says so in any way that makes sense. */
export function toldWaitMs(
  response: Response,
  body: RefusalBody,
  serverMs: number,
): number | undefined {
  const { headers, status } = response;
  const retryAfter = headers.get('retry-after');
  const spent =
    status === 429 ? budgetsOf(headers, serverMs).filter(({ remaining }) => remaining === 0) : [];
  return [
    amount(retryAfter) * 1000,
    (httpDate(retryAfter) ?? NaN) - serverMs,
    amount(body.retry_after_sec) * 1000,
    amount(body.details?.retry_after_sec) * 1000,
    timestamp(body.reset) - serverMs,
    Math.max(...spent.map(({ resetInMs }) => resetInMs)),
  ].find((ms) => ms >= 0);
}

/** A lock may have a code of the API's own, but it alone gives its wait only in `details`. */
export function isLockout({ headers }: Response, body: RefusalBody): boolean {
  if (body.error === 'api_key_locked') return true;
  return body.details?.retry_after_sec !== undefined && !headers.has('retry-after');
}

/** A response's JSON, or its text if that is not JSON. */
export async function contentOf(response: Response): Promise<unknown> {
  const text = await response.text();
  try {
    return JSON.parse(text);
  } catch {
    return text;
  }
}

export function asRefusal(content: unknown): RefusalBody {
  return typeof content === 'object' && content !== null ? content : {};
}

/** `Date.parse` alone would also find a date in '-5' and in 'soon 1'. */
export function httpDate(text: string | null): number | undefined {
  if (!text || !/^[A-Z][a-z]+,? .*\d\d:\d\d:\d\d/.test(text)) return undefined;
  const ms = Date.parse(text.endsWith('GMT') ? text : `${text} GMT`);
  return Number.isNaN(ms) ? undefined : ms;
}

/** Epoch ms from RFC 3339, or NaN. */
export function timestamp(text: unknown): number {
  return typeof text === 'string' && /^\d{4}-\d\d-\d\dT/.test(text) ? Date.parse(text) : NaN;
}

/** A plain number from 0, or NaN. */
function amount(value: unknown): number {
  const isPlain =
    ['string', 'number'].includes(typeof value) && /^\d{1,15}(\.\d+)?$/.test(String(value));
  return isPlain ? Number(value) : NaN;
}

/** Servers send epoch seconds, epoch milliseconds or seconds from now, which differ in size. */
function resetIn(reset: number, serverMs: number): number {
  if (reset < 1e9) return reset * 1000;
  return (reset < 1e12 ? reset * 1000 : reset) - serverMs;
}

/** The items of `"rate";r=12;t=37, "daily";r=900;t=4000`. */
function ietfBudgets(field: string): Budget[] {
  const items = field.replace(/"(?:[^"\\]|\\.)*"/g, '').split(',');
  return items.map((item) => {
    const parameter = (name: string): number =>
      amount(new RegExp(`;\\s*${name}=([^;]*)`).exec(item)?.[1].trim());
    return { remaining: parameter('r'), resetInMs: parameter('t') * 1000 };
  });
}
