import type { Bill, Line } from '../limits/bill';
import { rfc3339, tighter, usageOfLines } from '../limits/usage';
import { attempt } from '../support/async';
import { warnOfCallback } from '../support/errors';
import { prepareToExpose } from './cors';
import type { HeadersFromUsage } from './header-format';
import { forCallback } from './middleware';
import type { RequestState, Visit } from './state';

/** Sets the usage headers from all that is known of the request, across gates. */
export function writeHeaders(state: RequestState): void {
  if (state.res.headersSent) return;
  prepareToExpose(state);
  let rate: Line | undefined;
  let quota: Line | undefined;
  let bucket: string | undefined;

  for (const visit of state.visits) {
    const { format } = visit;
    const bill = shownBill(visit);
    if (bill === undefined) continue;
    for (const line of bill.lines) {
      if (!isShown(line)) continue;
      if (line.rule.isQuota) {
        if (format.quota) quota = tighter(quota, line);
      } else if (format.rateLimit && tighter(rate, line) === line) {
        rate = line;
        bucket = bill.bucket;
      }
    }
    if (!bucket && format.rateLimit && bill.lines.some(isEnforced)) bucket = bill.bucket;
    if (format.ietf) writeIetf(state);
    for (const headersFrom of format.custom) writeCustom(state, bill, headersFrom);
  }

  if (rate) {
    set(state, 'X-RateLimit-Limit', `${rate.capacity}`);
    set(state, 'X-RateLimit-Remaining', `${rate.remaining}`);
    set(state, 'X-RateLimit-Reset', `${Math.ceil(rate.resetMs / 1000)}`);
  }
  if (bucket) set(state, 'X-RateLimit-Bucket', bucket);
  if (quota) {
    set(state, 'X-Quota-Limit', `${quota.capacity}`);
    set(state, 'X-Quota-Used', `${quota.used}`);
    set(state, 'X-Quota-Reset', rfc3339(quota.resetMs));
  }
}

export function writeRetryAfter(state: RequestState, seconds: number): void {
  prepareToExpose(state);
  set(state, 'Retry-After', `${seconds}`);
}

function set({ res, exposed }: RequestState, name: string, value: string): void {
  res.setHeader(name, value);
  exposed?.add(name);
}

/** A ceiling is silent until it refuses. */
function shownBill({ checkpoint, bill }: Visit): Bill | undefined {
  return bill?.isKnown && (!checkpoint.isCeiling || bill.denial) ? bill : undefined;
}

function isEnforced(line: Line): boolean {
  return !line.rule.isShadow;
}

function isShown(line: Line): boolean {
  return isEnforced(line) && line.allowance !== Infinity;
}

/** The fields of draft-ietf-httpapi-ratelimit-headers-10, with an item for each limit. */
function writeIetf(state: RequestState): void {
  const policies: string[] = [];
  const standings: string[] = [];
  for (const visit of state.visits) {
    const bill = shownBill(visit);
    if (bill === undefined || !visit.format.ietf) continue;
    for (const line of bill.lines.filter(isShown)) {
      const { capacity, allowance, window } = line;
      const name = JSON.stringify(line.rule.name); // For printable ASCII, also a structured string.
      // A token bucket's window is the time that it takes to fill.
      const windowMs = (window.endMs - window.startMs) * (allowance > 0 ? capacity / allowance : 1);
      const resetSec = Math.max(0, Math.ceil((line.resetMs - bill.nowMs) / 1000));
      policies.push(`${name};q=${capacity};w=${Math.max(1, Math.ceil(windowMs / 1000))}`);
      standings.push(`${name};r=${line.remaining};t=${resetSec}`);
    }
  }
  if (policies.length === 0) return;
  set(state, 'RateLimit-Policy', policies.join(', '));
  set(state, 'RateLimit', standings.join(', '));
}

function writeCustom(state: RequestState, bill: Bill, headersFrom: HeadersFromUsage): void {
  attempt(
    () => {
      const usage = usageOfLines(bill.lines.filter(isEnforced));
      for (const [name, value] of Object.entries(headersFrom(usage, forCallback(state.req)))) {
        if (value !== undefined) set(state, name, String(value));
      }
    },
    (error) => warnOfCallback(headersFrom, 'a headers function', error),
  );
}
