import type { Decision, LimitResult } from '../limiter/decision';
import { isQuota, resets, rfc3339, tighter, usageOfResults } from '../limiter/usage';
import { attempt } from '../support/async';
import { warnOfCallback } from '../support/errors';
import { prepareToExpose } from './cors';
import { headerNames, type HeadersFromUsage } from './header-format';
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
  /** The tightest limit of each family and unit. */
  let byUnit: Map<string, LimitResult> | undefined;
  const ietf: [policy: string, standing: string][] = [];

  for (const { config, charge, format } of state.gates) {
    const decision = charge?.decision;
    // A ceiling is silent until it refuses.
    if (!decision?.isKnown || (config.kind === 'ceiling' && !decision.denial)) continue;
    for (const result of decision.results) {
      const { limit } = result.input;
      if (limit.isShadow) continue;
      if (format.includes('x-ratelimit')) bucket ??= charge?.bucket.name;
      if (result.capacity === Infinity) continue;
      if (format.includes('ietf-10')) ietf.push(ietfItems(result, decision.nowMs));
      const family = isQuota(limit) ? 'x-quota' : 'x-ratelimit';
      if (!format.includes(family)) continue;
      if (limit.unit !== undefined) {
        const id = family + limit.unit;
        (byUnit ??= new Map()).set(id, tighter(byUnit.get(id), result));
      } else if (family === 'x-quota') quota = tighter(quota, result);
      else if (limit.kind === 'rate') rate = tighter(rate, result);
      if (rate === result) bucket = charge?.bucket.name;
    }
    for (const family of format) {
      if (typeof family === 'function') writeCustom(state, decision, family);
    }
  }

  if (rate) writeLimit(state, rate);
  if (bucket) setHeader(state, 'X-RateLimit-Bucket', bucket);
  if (quota) writeLimit(state, quota);
  byUnit?.forEach((result) => writeLimit(state, result));
  if (ietf.length === 0) return;
  setHeader(state, 'RateLimit-Policy', ietf.map(([policy]) => policy).join(', '));
  setHeader(state, 'RateLimit', ietf.map(([, standing]) => standing).join(', '));
}

/** After `writeHeaders`. A browser on another origin is allowed to read it. */
export function setHeader({ res, exposed }: RequestState, name: string, value: string): void {
  res.setHeader(name, value);
  exposed?.add(name);
}

function writeLimit(state: RequestState, result: LimitResult): void {
  const { input, capacity, used, remaining, resetMs } = result;
  const isRate = !isQuota(input.limit);
  const names = headerNames(!isRate, input.limit.unit);
  setHeader(state, names[0], `${capacity}`);
  setHeader(state, names[1], `${isRate ? remaining : used}`);
  if (!resets(input.limit)) return;
  setHeader(state, names[2], isRate ? `${Math.ceil(resetMs / 1000)}` : rfc3339(resetMs));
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
