import { isIPv4, isIPv6 } from 'node:net';
import { IPv4, IPv6 } from 'ipaddr.js';

/** An IPv4 address stays text, which is its key. */
export type Ip = string | IPv6;

const MAPPED_PREFIX = '::ffff:';
const WITH_PORT = /^\[([^[]*)\](?::\d+)?$|^((?:::ffff:)?[\d.]{7,}):\d+$/;

/** Ranges whose last 32 bits are an IPv4 client: mapped, translated, and two for NAT64. */
const TRANSLATED = ['::ffff:0:0/96', '::ffff:0:0:0/96', '64:ff9b::/96', '64:ff9b:1::/96'].map(
  (range) => IPv6.parseCIDR(range),
);
/** A network's own NAT64, which may put the client at any of several offsets. */
const LOCAL_NAT64 = IPv6.parseCIDR('64:ff9b:1::/48');
const SIX_TO_FOUR = 0x2002;
const TEREDO = IPv6.parseCIDR('2001::/32');

/** The address in `text`, without a port or a zone. One that stands for IPv4 is IPv4. */
export function parseIp(text: string | undefined): Ip | undefined {
  if (typeof text !== 'string') return undefined;
  const unwrapped = text.startsWith(MAPPED_PREFIX) ? text.slice(MAPPED_PREFIX.length) : text;
  if (isIPv4(unwrapped)) return unwrapped;
  const host = WITH_PORT.exec(text);
  if (host) return parseIp(host[1] ?? host[2]);
  if (!isIPv6(text)) return undefined;
  const ip = IPv6.parse(text.split('%')[0]);
  return TRANSLATED.some((range) => ip.match(range)) ? toIPv4(ip.parts[6], ip.parts[7]) : ip;
}

/** One client's name: its IPv4 address however that is carried, or else its IPv6 subnet. */
export function keyOfIp(ip: Ip, subnet: number): string {
  if (typeof ip === 'string') return ip;
  const { parts } = ip;
  if (parts[0] === SIX_TO_FOUR) return toIPv4(parts[1], parts[2]);
  if (ip.match(TEREDO)) return toIPv4(~parts[6], ~parts[7]);
  const bits = ip.match(LOCAL_NAT64) ? 128 : subnet;
  const masked = parts.map((part, i) => {
    const droppedBits = Math.min(16, Math.max(0, 16 * (i + 1) - bits));
    return (part >> droppedBits) << droppedBits;
  });
  return `${new IPv6(masked).toRFC5952String()}/${bits}`;
}

function toIPv4(high: number, low: number): string {
  return new IPv4([high >> 8, high, low >> 8, low].map((byte) => byte & 0xff)).toString();
}
