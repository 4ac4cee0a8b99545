import type { Decision, LimitResult } from '../limiter/decision';
import { rfc3339, tighter, usageOfResults } from '../limiter/usage';
import { attempt } from '../support/async';
import { warnOfCallback } from '../support/errors';
import { prepareToExpose } from './cors';
import type { HeadersFromUsage } from './header-format';
import { forCallback } from './middleware';
import type { RequestState, GateState } from './state';

/** Sets the usage headers from all that is known of the request, across gates. */
export function writeHeaders(state: RequestState): void {
  if (state.res.headersSent) return;
  prepareToExpose(state);
  let rate: LimitResult | undefined;
  let quota: LimitResult | undefined;
  let bucket: string | undefined;

  for (const gate of state.gates) {
    const { format } = gate;
    const decision = shownDecision(gate);
    if (decision === undefined) continue;
    for (const result of decision.results) {
      if (!isShown(result)) continue;
      if (result.input.limit.kind === 'quota') {
        if (format.quota) quota = tighter(quota, result);
      } else if (format.rateLimit && tighter(rate, result) === result) {
        rate = result;
        bucket = gate.charge?.bucket.name;
      }
    }
    if (!bucket && format.rateLimit && decision.results.some(isEnforced)) {
      bucket = gate.charge?.bucket.name;
    }
    if (format.ietf) writeIetf(state);
    for (const headersFrom of format.custom) writeCustom(state, decision, headersFrom);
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
function shownDecision({ config, charge }: GateState): Decision | undefined {
  const decision = charge?.decision;
  return decision?.isKnown && (config.kind !== 'ceiling' || decision.denial) ? decision : undefined;
}

function isEnforced(result: LimitResult): boolean {
  return !result.input.limit.isShadow;
}

function isShown(result: LimitResult): boolean {
  return isEnforced(result) && result.capacity !== Infinity;
}

/** The fields of draft-ietf-httpapi-ratelimit-headers-10, with an item for each limit. */
function writeIetf(state: RequestState): void {
  const policies: string[] = [];
  const standings: string[] = [];
  for (const gate of state.gates) {
    const decision = shownDecision(gate);
    if (decision === undefined || !gate.format.ietf) continue;
    for (const result of decision.results.filter(isShown)) {
      const { capacity, window } = result;
      const { max } = result.input;
      const name = JSON.stringify(result.input.limit.name); // For printable ASCII, also a structured string.
      // A token bucket's window is the time that it takes to fill.
      const windowMs = (window.endMs - window.startMs) * (max > 0 ? capacity / max : 1);
      const resetSec = Math.max(0, Math.ceil((result.resetMs - decision.nowMs) / 1000));
      policies.push(`${name};q=${capacity};w=${Math.max(1, Math.ceil(windowMs / 1000))}`);
      standings.push(`${name};r=${result.remaining};t=${resetSec}`);
    }
  }
  if (policies.length === 0) return;
  set(state, 'RateLimit-Policy', policies.join(', '));
  set(state, 'RateLimit', standings.join(', '));
}

function writeCustom(state: RequestState, decision: Decision, headersFrom: HeadersFromUsage): void {
  attempt(
    () => {
      const usage = usageOfResults(decision.results.filter(isEnforced));
      for (const [name, value] of Object.entries(headersFrom(usage, forCallback(state.req)))) {
        if (value !== undefined) set(state, name, String(value));
      }
    },
    (error) => warnOfCallback(headersFrom, 'a headers function', error),
  );
}
