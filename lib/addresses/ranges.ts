import type { IncomingMessage } from 'node:http';
import { BlockList, isIP } from 'node:net';
import type { FrameworkRequest, Middleware } from '../support/middleware';
import { assertOption } from '../support/options';
import { proxyProblem } from './client-address';
import { parseIp } from './ip';

/**
 * Tells whether a request's client is at one of `ranges`, such as `'10.0.0.0/8'` or `'::1'`. It is
 * false for a forwarded request while `trust proxy` is off or `true`, whose client is not known.
 */
export function fromAddresses(ranges: readonly string[]): (req: IncomingMessage) => boolean {
  const includes = compileRanges(ranges, "fromAddresses's list");
  return (req: FrameworkRequest) => {
    const { ip = req.socket.remoteAddress } = req;
    return includes(ip) && proxyProblem(req, ip) === undefined;
  };
}

/**
 * Sets `req.ip` from a CDN's header, such as `'CF-Connecting-IP'`, for requests that come from one
 * of the CDN's `ranges`. From anywhere else the header is a client's claim, and is ignored.
 */
export function addressFromHeader(header: string, ranges: readonly string[]): Middleware {
  const isName = typeof header === 'string' && /^[\w-]+$/.test(header);
  assertOption(isName, "addressFromHeader's header", "a name such as 'CF-Connecting-IP'", header);
  const name = header.toLowerCase();
  const includes = compileRanges(ranges, "addressFromHeader's list");
  return function addressFromHeader(req: FrameworkRequest, _res, next) {
    const value = req.headers[name] as string | undefined;
    if (parseIp(value) !== undefined && includes(req.ip ?? req.socket.remoteAddress)) {
      Object.defineProperty(req, 'ip', { value, writable: true, configurable: true });
    }
    next();
  };
}

function compileRanges(ranges: readonly string[], where: string): (text?: string) => boolean {
  assertOption(Array.isArray(ranges), where, 'an array of addresses and ranges', ranges);
  // Two lists, because a single BlockList would find every IPv4 address in '::/0'.
  const lists = { ipv4: new BlockList(), ipv6: new BlockList() };
  for (const range of ranges) {
    const [, address = '', prefix] = /^([^/]+)(?:\/(\d+))?$/.exec(range) ?? [];
    const family = isIP(address) === 4 ? 'ipv4' : 'ipv6';
    const width = family === 'ipv4' ? 32 : 128;
    const bits = Number(prefix ?? width);
    const ok = isIP(address) !== 0 && bits <= width;
    assertOption(ok, `each item of ${where}`, "an address, or a range such as '10.0.0.0/8'", range);
    const ip = parseIp(address);
    const holdsIpv4 = family === 'ipv6' && typeof ip === 'string' && bits >= 96;
    if (holdsIpv4) lists.ipv4.addSubnet(ip, bits - 96);
    else lists[family].addSubnet(address, bits, family);
  }
  return (text) => {
    const ip = parseIp(text);
    if (ip === undefined) return false;
    return typeof ip === 'string' ? lists.ipv4.check(ip) : lists.ipv6.check(ip.toString(), 'ipv6');
  };
}
