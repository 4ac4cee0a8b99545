import type { Decision, LimitResult } from '../limiter/decision';
import { rfc3339, tighter, usageOfResults } from '../limiter/usage';
import { attempt } from '../support/async';
import { warnOfCallback } from '../support/errors';
import { prepareToExpose } from './cors';
import type { HeadersFromUsage } from './header-format';
import { ietfItems } from './ietf-headers';
import { forCallback } from './middleware';
import type { RequestState } from './state';

/** Sets the usage headers from all that is known of the request, across gates. */
export function writeHeaders(state: RequestState): void {
  if (state.res.headersSent) return;
  prepareToExpose(state);
  let rate: LimitResult | undefined;
  let quota: LimitResult | undefined;
  let bucket: string | undefined;
  const ietf: [policy: string, standing: string][] = [];

  for (const { config, charge, format } of state.gates) {
    const decision = charge?.decision;
    // A ceiling is silent until it refuses.
    if (!decision?.isKnown || (config.kind === 'ceiling' && !decision.denial)) continue;
    for (const result of decision.results) {
      const { kind, isShadow } = result.input.limit;
      if (isShadow) continue;
      if (format.includes('x-ratelimit')) bucket ??= charge?.bucket.name;
      if (result.capacity === Infinity) continue;
      if (format.includes('ietf-10')) ietf.push(ietfItems(result, decision.nowMs));
      if (kind === 'quota' && format.includes('x-quota')) quota = tighter(quota, result);
      if (kind === 'rate' && format.includes('x-ratelimit')) rate = tighter(rate, result);
      if (rate === result) bucket = charge?.bucket.name;
    }
    for (const family of format) {
      if (typeof family === 'function') writeCustom(state, decision, family);
    }
  }

  if (rate) {
    setHeader(state, 'X-RateLimit-Limit', `${rate.capacity}`);
    setHeader(state, 'X-RateLimit-Remaining', `${rate.remaining}`);
    setHeader(state, 'X-RateLimit-Reset', `${Math.ceil(rate.resetMs / 1000)}`);
  }
  if (bucket) setHeader(state, 'X-RateLimit-Bucket', bucket);
  if (quota) {
    setHeader(state, 'X-Quota-Limit', `${quota.capacity}`);
    setHeader(state, 'X-Quota-Used', `${quota.used}`);
    setHeader(state, 'X-Quota-Reset', rfc3339(quota.resetMs));
  }
  if (ietf.length === 0) return;
  setHeader(state, 'RateLimit-Policy', ietf.map(([policy]) => policy).join(', '));
  setHeader(state, 'RateLimit', ietf.map(([, standing]) => standing).join(', '));
}

/** After `writeHeaders`. A browser on another origin is allowed to read it. */
export function setHeader({ res, exposed }: RequestState, name: string, value: string): void {
  res.setHeader(name, value);
  exposed?.add(name);
}

function writeCustom(state: RequestState, { results }: Decision, family: HeadersFromUsage): void {
  const usage = usageOfResults(results.filter(({ input }) => !input.limit.isShadow));
  const write = (): void => {
    for (const [name, value] of Object.entries(family(usage, forCallback(state.req)))) {
      if (value !== undefined) setHeader(state, name, String(value));
    }
  };
  attempt(write, (error) => warnOfCallback(family, 'a headers function', error));
}
