import type { IncomingMessage } from 'node:http';
import { isIPv4, isIPv6 } from 'node:net';
import { IPv6 } from 'ipaddr.js';
import type { Callback, GateRequest } from '../support/callback';
import { codedError, warn } from '../support/errors';
import { assertOption, isWhole } from '../support/options';
import type { FrameworkRequest } from './middleware';

export interface AddressOptions {
  /** How many leading bits of an IPv6 address name one client, 1 to 128. Default: 56. */
  ipv6Subnet?: number;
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
const MAPPED_PREFIX = '::ffff:';

/**
 * The client's address as a key: without a port, IPv4 if it is IPv4-mapped, and a subnet if it is
 * IPv6. Follows Express's `trust proxy`; under Connect it is the socket's address.
 */
export function clientAddress(req: IncomingMessage, options?: AddressOptions): string {
  return addressOf(req, subnetOf(options));
}

export function addressesFor(options: AddressOptions): Addresses {
  const subnet = subnetOf(options);
  return {
    of: (req) => addressOf(req, subnet),
    areKeyedBy: (key) => key === undefined || key === clientAddress,
    normalize: (text) => normalize(text, subnet),
  };
}

function subnetOf(options: AddressOptions | undefined): number {
  const subnet = options?.ipv6Subnet ?? DEFAULT_SUBNET;
  assertOption(
    isWhole(subnet, 1) && subnet <= 128,
    'ipv6Subnet',
    'a whole number, 1 to 128',
    subnet,
  );
  return subnet;
}

function addressOf(req: FrameworkRequest, subnet: number): string {
  const { ip } = req;
  checkProxySetting(req, ip);
  // What a proxy forwards need not be an address, and must not give a caller a fresh counter.
  const address = normalize(ip, subnet) ?? normalize(req.socket.remoteAddress, subnet);
  if (address !== undefined) return address;
  throw codedError(
    'QUOTAGATE_NO_ADDRESS',
    'the request has no client address: the client has gone, or the server is on a Unix socket ' +
      "and needs 'trust proxy' or a key",
  );
}

function normalize(text: string | undefined, subnet: number): string | undefined {
  if (text === undefined || isIPv4(text)) return text;
  if (text.startsWith(MAPPED_PREFIX)) {
    const unwrapped = text.slice(MAPPED_PREFIX.length);
    if (isIPv4(unwrapped)) return unwrapped;
  }
  const host = /^\[([^[]*)\](?::\d+)?$|^((?:::ffff:)?[\d.]{7,}):\d+$/.exec(text);
  if (host) return normalize(host[1] ?? host[2], subnet);
  if (!isIPv6(text)) return undefined;
  const address = IPv6.parse(text.split('%')[0]);
  if (address.isIPv4MappedAddress()) return address.toIPv4Address().toString();
  const masked = address.parts.map((part, i) => {
    const droppedBits = Math.min(16, Math.max(0, 16 * (i + 1) - subnet));
    return (part >> droppedBits) << droppedBits;
  });
  return `${new IPv6(masked).toRFC5952String()}/${subnet}`;
}

/** The apps that have been warned. Connect has no `req.app`, so its apps share one entry. */
const warnedApps = new WeakSet<object>();

function checkProxySetting({ app, headers }: FrameworkRequest, ip: string | undefined): void {
  // Under Connect, an app that sets `req.ip` has dealt with its proxies.
  const trust = app ? app.settings?.['trust proxy'] : ip;
  const isIgnored = !trust && (headers['x-forwarded-for'] ?? headers.forwarded) !== undefined;
  if ((trust !== true && !isIgnored) || warnedApps.has(app ?? warnedApps)) return;
  warnedApps.add(app ?? warnedApps);
  const problem = isIgnored
    ? "a request was forwarded, but 'trust proxy' is off, so a proxy's clients share one counter"
    : "'trust proxy' is true, so clients can choose their own address with X-Forwarded-For";
  const fix = app
    ? "set it to the number of proxies, as in app.set('trust proxy', 1)"
    : 'set req.ip';
  warn('QUOTAGATE_TRUST_PROXY', `${problem}; ${fix}`);
}
