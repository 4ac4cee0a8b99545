import { isAbsolute, type Settings } from './options';

export interface CallInit extends RequestInit {
  /** A value to send as JSON, in place of `body`. */
  json?: unknown;
}

/** One request as the app asked for it, which may be sent several times. */
export interface Call {
  readonly url: URL;
  readonly method: string;
  readonly init: RequestInit;
  readonly headers: Headers;
  readonly signal: AbortSignal | undefined;
  /** Whether it goes to the API, and so is paced and may carry its credentials. */
  readonly isToApi: boolean;
  /** A stream can be sent only once. */
  readonly canReplay: boolean;
  /** Whether doing it twice is the same as doing it once. */
  readonly isIdempotent: boolean;
}

const IDEMPOTENT_METHODS = ['GET', 'HEAD', 'OPTIONS', 'PUT', 'DELETE'];

export function callOf(path: string | URL, { json, ...init }: CallInit, settings: Settings): Call {
  const url = resolve(String(path), settings.baseUrl);
  const isToApi = url.origin === settings.baseUrl.origin;
  const headers = new Headers(isToApi ? settings.headers : {});
  new Headers(init.headers).forEach((value, name) => headers.set(name, value));
  if (json !== undefined) {
    init.body = JSON.stringify(json);
    if (!headers.has('content-type')) headers.set('content-type', 'application/json');
  }
  const method = (init.method ?? 'GET').toUpperCase();
  const body: object = Object(init.body);
  return {
    url,
    method,
    init,
    headers,
    // A signal of its own, so that thousands of calls do not each listen to the app's.
    signal: init.signal ? AbortSignal.any([init.signal]) : undefined,
    isToApi,
    canReplay: !('getReader' in body || Symbol.asyncIterator in body),
    isIdempotent: IDEMPOTENT_METHODS.includes(method) || headers.has('idempotency-key'),
  };
}

/** A path is added to the base's own, so that even `//host` cannot leave the origin. */
function resolve(path: string, base: URL): URL {
  if (isAbsolute(path)) return new URL(path);
  return new URL(`${base.origin}${base.pathname.replace(/\/$/, '')}/${path.replace(/^\//, '')}`);
}
