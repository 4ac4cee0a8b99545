import { systemClock, type Clock } from './clock';
import type { Grant } from './token-cache';

export interface ClientOptions {
  /** What paths are added to, such as `https://api.example.com`. */
  baseUrl: string | URL;
  /** Obtains a bearer token. It must not call this same client, which would be waiting for it. */
  token?: () => Grant | PromiseLike<Grant>;
  /** Sent with every request to `baseUrl`'s origin. A redirect to another origin drops them. */
  headers?: Record<string, string>;
  /** How many times a request may be sent again. Default: 3. */
  retries?: number;
  /** A longer wait than this, in seconds, is not sat out: the refusal is returned. Default: 120. */
  maxWaitSec?: number;
  /** The most requests in flight at once, in each bucket. Default: 32. */
  concurrency?: number;
  /** How long one attempt may take, in milliseconds. Waiting to send is not counted. Default: 300,000. */
  timeoutMs?: number;
  /** The largest success that `json` reads, in bytes once inflated. Default: 64 MB. */
  maxJsonBytes?: number;
  /** Told of each wait as it begins. */
  onWait?: (wait: Wait) => void;
  /** Default: the global `fetch`. */
  fetch?: (url: URL, init: RequestInit) => Promise<Response>;
  /** Default: the system's. */
  clock?: Clock;
}

export type Wait =
  /** The budget is spent, and `queued` requests are being held back for its reset. */
  | { reason: 'pacing'; waitMs: number; queued: number }
  /** One request is about to have its `retry`th retry, counting from 1. */
  | { reason: RetryReason; waitMs: number; url: string; retry: number };

export type RetryReason = 'rate_limited' | 'server_error' | 'network_error';

export type Settings = Required<Omit<ClientOptions, 'token' | 'baseUrl'>> &
  Pick<ClientOptions, 'token'> & { baseUrl: URL };

const FIELDS = [
  'baseUrl',
  'token',
  'headers',
  'retries',
  'maxWaitSec',
  'concurrency',
  'timeoutMs',
  'maxJsonBytes',
  'onWait',
  'fetch',
  'clock',
];

export function settingsOf(options: ClientOptions): Settings {
  const { baseUrl, token, headers = {}, retries = 3, maxWaitSec = 120, concurrency = 32 } = options;
  const { timeoutMs = 300_000, maxJsonBytes = 64 * 2 ** 20 } = options;
  const unknown = Object.keys(options).find((field) => !FIELDS.includes(field));
  assertOption(
    unknown === undefined,
    `unknown option '${unknown}'; use one of ${FIELDS.join(', ')}`,
  );
  assertOption(isAbsolute(String(baseUrl)), "baseUrl must start with 'https://' or 'http://'");
  assertOption(token === undefined || typeof token === 'function', 'token must be a function');
  assertOption(Number.isInteger(retries) && retries >= 0, 'retries must be a whole number from 0');
  assertOption(
    typeof maxWaitSec === 'number' && maxWaitSec >= 0,
    'maxWaitSec must be a number from 0',
  );
  assertOption(
    Number.isInteger(concurrency) && concurrency > 0,
    'concurrency must be a whole number from 1',
  );
  assertPositive('timeoutMs', timeoutMs);
  assertPositive('maxJsonBytes', maxJsonBytes);
  return {
    baseUrl: new URL(baseUrl),
    token,
    headers,
    retries,
    maxWaitSec,
    concurrency,
    timeoutMs,
    maxJsonBytes,
    clock: options.clock ?? systemClock,
    fetch: (url, init) => (options.fetch ?? fetch)(url, init),
    onWait(wait) {
      // Showing progress is not worth failing the job for.
      const tell = async (): Promise<void> => options.onWait?.(wait);
      tell().catch((error: unknown) => console.error('quotagate: onWait failed:', error));
    },
  };
}

export function isAbsolute(url: string): boolean {
  return /^https?:\/\//i.test(url);
}

export function assertPositive(name: string, value: unknown): void {
  assertOption(typeof value === 'number' && value > 0, `${name} must be a number above 0`);
}

function assertOption(ok: boolean, problem: string): void {
  if (!ok) throw new TypeError(`quotagate: ${problem}`);
}
