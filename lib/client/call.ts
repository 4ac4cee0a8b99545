import { assertPositive, isAbsolute, type Settings } from './client-options';

/** A path under `baseUrl`, a whole URL, or a `Request`. */
export type CallInput = string | URL | Request;

export interface CallInit extends RequestInit {
  /** A value to send as JSON, in place of `body`. */
  json?: unknown;
  /** Replaces the client's `timeoutMs`. */
  timeoutMs?: number;
}

/** One request as the app asked for it, which may be sent several times. */
export interface Call {
  readonly url: URL;
  readonly method: string;
  readonly headers: Headers;
  /** The rest of `fetch`'s options, with the body. */
  readonly init: RequestInit;
  readonly signal: AbortSignal | undefined;
  readonly timeoutMs: number;
  /** Whether it goes to the API, by way of no other origin, and so may carry the token. */
  readonly isTrusted: boolean;
  /** Whether the client reads the answer's body, or leaves that to the app. */
  readonly readsBody: boolean;
}

const IDEMPOTENT_METHODS = ['GET', 'HEAD', 'OPTIONS', 'PUT', 'DELETE'];

const REQUEST_FIELDS = [
  'method',
  'headers',
  'signal',
  'redirect',
  'cache',
  'credentials',
  'integrity',
  'keepalive',
  'mode',
  'referrer',
  'referrerPolicy',
] as const;

export async function callOf(
  input: CallInput,
  options: CallInit | undefined,
  settings: Settings,
): Promise<Call> {
  const { json, timeoutMs = settings.timeoutMs, ...given } = options ?? {};
  assertPositive('timeoutMs', timeoutMs);
  if (json !== undefined) given.body = JSON.stringify(json);
  const isRequest = typeof input === 'object' && 'url' in input;
  const init = isRequest ? await initOf(input, given) : given;
  const url = resolveUrl(isRequest ? new URL(input.url) : input, settings.baseUrl);
  const method = (init.method ?? 'GET').toUpperCase();
  // Throws for what `fetch` would reject with a TypeError, which would pass for a network error.
  new Request(url, { ...init, method, body: init.body == null ? null : '', signal: null });

  const isTrusted = url.origin === settings.baseUrl.origin;
  const headers = new Headers(isTrusted ? settings.headers : {});
  new Headers(init.headers).forEach((value, name) => headers.set(name, value));
  if (json !== undefined && !headers.has('content-type')) {
    headers.set('content-type', 'application/json');
  }
  // A signal of its own, so that thousands of calls do not each listen to the app's.
  const signal = init.signal ? AbortSignal.any([init.signal]) : undefined;
  return { url, method, headers, init, signal, timeoutMs, isTrusted, readsBody: false };
}

/** A stream can be sent only once. */
export function canResend({ init }: Call): boolean {
  const body: object = Object(init.body);
  return !('getReader' in body || Symbol.asyncIterator in body);
}

/** Whether it can be sent again even though the server may have acted on it. */
export function isRepeatable(call: Call): boolean {
  const { method, headers } = call;
  return canResend(call) && (IDEMPOTENT_METHODS.includes(method) || headers.has('idempotency-key'));
}

/** A path is added to the base's own, so that even `//host` cannot leave the origin. */
function resolveUrl(path: string | URL, base: URL): URL {
  if (typeof path !== 'string' || isAbsolute(path)) return new URL(path);
  return new URL(`${base.origin}${base.pathname.replace(/\/$/, '')}/${path.replace(/^\//, '')}`);
}

/** The request's fields, replaced by those given beside it, as `fetch` merges them. */
async function initOf(request: Request, given: RequestInit): Promise<RequestInit> {
  const fields = [
    ...REQUEST_FIELDS.map((name) => [name, request[name]]),
    ...Object.entries(given).filter(([, value]) => value !== undefined),
  ];
  const body = given.body ?? (await bodyOf(request));
  return { ...Object.fromEntries(fields), body, duplex: 'half' };
}

/** The bytes of a body that was given whole, so that it can be sent again. A stream stays one. */
function bodyOf(request: Request): Promise<ArrayBuffer> | Request['body'] {
  if (request.bodyUsed) throw new TypeError("quotagate: the Request's body has already been read");
  if (request.body === null || ['GET', 'HEAD'].includes(request.method)) return null;
  try {
    // Every Request shows its body as a stream. The standard refuses this mode to true streams only.
    return new Request(request, { method: 'POST', mode: 'no-cors' }).arrayBuffer();
  } catch {
    return request.body;
  }
}
