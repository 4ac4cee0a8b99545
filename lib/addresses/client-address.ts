import type { IncomingMessage } from 'node:http';
import type { Callback, GateRequest } from '../support/callback';
import { codedError, warn } from '../support/errors';
import type { FrameworkRequest } from '../support/middleware';
import { assertOption, isWhole } from '../support/options';
import { keyOfIp, parseIp } from './ip';

export interface AddressOptions {
  /**
   * How many leading bits of an IPv6 address name one client, 1 to 128. With `false`, each address
   * counts alone. Default: 56.
   */
  ipv6Subnet?: number | false;
}

/** How a gate tells callers apart when they have no key. */
export interface Addresses {
  of(req: GateRequest): string;
  /** Whether `key` counts by address: it is missing, or is `clientAddress`. */
  areKeyedBy(key: Callback<unknown> | undefined): boolean;
  /** An address as `of` would give it, or nothing if `text` is no address. */
  normalize(text: string): string | undefined;
}

const DEFAULT_SUBNET = 56;
const MAX_REMEMBERED = 1000;

/**
 * The client's address as a key: without a port, IPv4 if it carries one, and a subnet if it is
 * IPv6. Follows Express's `trust proxy`; under Connect it is the socket's address.
 */
export function clientAddress(req: IncomingMessage, options?: AddressOptions): string {
  const subnet = subnetOf(options);
  return addressOf(req, (text) => normalize(text, subnet));
}

export function addressesFor(options: AddressOptions): Addresses {
  const subnet = subnetOf(options);
  const toKey = remembering((text) => normalize(text, subnet));
  return {
    of: (req) => addressOf(req, toKey),
    areKeyedBy: (key) => key === undefined || key === clientAddress,
    normalize: toKey,
  };
}

function subnetOf(options: AddressOptions | undefined): number {
  const subnet = options?.ipv6Subnet ?? DEFAULT_SUBNET;
  if (subnet === false) return 128;
  const ok = isWhole(subnet, 1) && subnet <= 128;
  assertOption(ok, 'ipv6Subnet', 'a whole number, 1 to 128, or false', subnet);
  return subnet;
}

type ToKey = (text: string | undefined) => string | undefined;

function addressOf(req: FrameworkRequest, toKey: ToKey): string {
  // Express gives each request a hidden class of its own, so `req.x` always misses V8's inline
  // cache the first time, which is slow. `Reflect.get` does not try the cache, so it is faster for a
  // property that nothing else reads.
  const ip = Reflect.get(req, 'ip');
  const problem = proxyProblem(req, ip);
  if (problem) warnOnce(req, problem);
  // A forwarded value that is not an address must not get its own counter, so the socket's is used.
  return toKey(ip) ?? socketAddress(req, toKey);
}

function socketAddress(req: IncomingMessage, toKey: ToKey): string {
  const address = toKey(req.socket?.remoteAddress);
  if (address !== undefined) return address;
  throw codedError(
    'QUOTAGATE_NO_ADDRESS',
    'the caller has no address: it is an object without ip, or the client has gone, or the server ' +
      "is on a Unix socket and needs 'trust proxy' or a key",
  );
}

function normalize(text: string | undefined, subnet: number): string | undefined {
  const ip = parseIp(text);
  return ip && keyOfIp(ip, subnet);
}

/** Parsing IPv6 takes microseconds, and a client's requests come close together. */
function remembering(toKey: ToKey): ToKey {
  const keys = new Map<string | undefined, string>();
  return (text) => {
    let key = keys.get(text);
    if (key !== undefined || (key = toKey(text)) === undefined) return key;
    if (keys.size === MAX_REMEMBERED) keys.clear();
    keys.set(text, key);
    return key;
  };
}

/** Why `ip` may not be the client's own address, if the request shows a reason. */
export function proxyProblem(req: FrameworkRequest, ip: string | undefined): string | undefined {
  const { headers } = req;
  const isForwarded = (headers?.['x-forwarded-for'] ?? headers?.forwarded) !== undefined;
  return isForwarded ? trustProblem(req, ip) : undefined;
}

function trustProblem(req: FrameworkRequest, ip: string | undefined): string | undefined {
  // An app that sets `req.ip` has dealt with its proxies.
  if (Object.hasOwn(req, 'ip')) return undefined;
  const trust = req.app?.settings?.['trust proxy'];
  if (trust === true) {
    return "'trust proxy' is true, so clients can choose their own address with X-Forwarded-For";
  }
  if (trust || (ip !== undefined && ip !== req.socket?.remoteAddress)) return undefined;
  return "a request was forwarded, but 'trust proxy' is off, so a proxy's clients share one counter";
}

/** The apps that have been warned. Connect has no `req.app`, so its apps share one entry. */
const warnedApps = new WeakSet<object>();

function warnOnce({ app }: FrameworkRequest, problem: string): void {
  if (warnedApps.has(app ?? warnedApps)) return;
  warnedApps.add(app ?? warnedApps);
  const fix = app
    ? "set it to the number of proxies, as in app.set('trust proxy', 1)"
    : 'set req.ip';
  warn('QUOTAGATE_TRUST_PROXY', `${problem}; ${fix}`);
}
