import type { HeadersFromUsage } from '../charging/header-options';
import { rfc3339 } from '../counters/instant';
import type { Decision } from '../limiter/decision';
import type { LimitResult } from '../limiter/limit';
import { isQuota, resets, tighter, usageOfResults } from '../limiter/usage';
import { attempt } from '../support/async';
import { warnOfCallback } from '../support/errors';
import { forCallback } from '../support/middleware';
import { prepareToExpose } from './cors';
import { headerNames } from './header-names';
import { draft6Headers, ietfItems } from './ietf-headers';
import type { GateState, RequestState } from './state';

/** Sets the usage headers from all that is known of the request, across gates. */
export function writeHeaders(state: RequestState): void {
  if (Reflect.get(state.res, 'headersSent')) return;
  prepareToExpose(state);
  if (state.chainHeaders) {
    for (const name of state.chainHeaders.splice(0)) state.res.removeHeader(name);
  }
  const { gates } = state;
  let rate: LimitResult | undefined;
  let quota: LimitResult | undefined;
  let bucket: string | undefined;
  let hasOthers = false;
  for (let g = 0; g < gates.length; g++) {
    const { charge, format } = gates[g];
    if (charge === undefined || isSilent(gates[g])) continue;
    const results = charge.shown;
    if (results !== charge.decision?.results) state.chainHeaders ??= [];
    for (let i = 0; i < results.length; i++) {
      const result = results[i];
      const { kind, unit, isShadow } = result.input.limit;
      hasOthers ||= unit !== undefined || format.hasOthers;
      if (isShadow) continue;
      if (format['x-ratelimit']) bucket ??= charge.bucket.name;
      if (result.capacity === Infinity || unit !== undefined || kind === 'concurrent') continue;
      if (kind !== 'rate') quota = format['x-quota'] ? tighter(quota, result) : quota;
      else if (format['x-ratelimit']) rate = tighter(rate, result);
      if (rate === result) bucket = charge.bucket.name;
    }
  }
  if (rate) writeLimit(state, rate);
  if (bucket) setUsageHeader(state, 'X-RateLimit-Bucket', bucket);
  if (quota) writeLimit(state, quota);
  if (hasOthers) writeOthers(state);
}

/** The headers of units, the IETF's fields, and the app's own. */
function writeOthers(state: RequestState): void {
  const byUnit = new Map<string, LimitResult>();
  const ietf: [policy: string, standing: string][] = [];
  const draft6: LimitResult[] = [];
  let nowMs = 0;
  for (const gate of state.gates) {
    const { format, charge } = gate;
    if (charge === undefined || isSilent(gate)) continue;
    const { results } = charge;
    const isEnforced = ({ input }: LimitResult): boolean => !input.limit.isShadow;
    for (const result of charge.shown.filter(isEnforced)) {
      ({ nowMs } = charge.decision as Decision);
      const { limit } = result.input;
      if (result.capacity === Infinity) continue;
      if (format['ietf-10']) ietf.push(ietfItems(result, nowMs));
      if (format['ietf-6'] && !limit.unit && limit.kind !== 'concurrent') draft6.push(result);
      if (limit.unit === undefined || !format[isQuota(limit) ? 'x-quota' : 'x-ratelimit']) continue;
      const [name] = headerNames(isQuota(limit), limit.unit);
      byUnit.set(name, tighter(byUnit.get(name), result));
    }
    for (const family of results.length > 0 ? format.custom : []) {
      writeCustom(state, results.filter(isEnforced), family);
    }
  }
  for (const result of byUnit.values()) writeLimit(state, result);
  for (const [name, value] of draft6Headers(draft6, nowMs)) setUsageHeader(state, name, value);
  if (ietf.length === 0) return;
  setUsageHeader(state, 'RateLimit-Policy', ietf.map(([policy]) => policy).join(', '));
  setUsageHeader(state, 'RateLimit', ietf.map(([, standing]) => standing).join(', '));
}

/** A ceiling is silent until it refuses. */
function isSilent({ config, charge }: GateState): boolean {
  return config.kind === 'ceiling' && !charge?.decision?.denial;
}

/** Sets a header and, once `writeHeaders` has run, exposes it to browsers on other origins. */
export function setHeader({ res, exposed }: RequestState, name: string, value: string): void {
  // Without `call`, V8 copies Node's method into each caller, and the copies miss the CPU's cache.
  res.setHeader.call(res, name, value);
  exposed?.add(name);
}

function setUsageHeader(state: RequestState, name: string, value: string): void {
  setHeader(state, name, value);
  state.chainHeaders?.push(name);
}

function writeLimit(state: RequestState, result: LimitResult): void {
  const { input, capacity, used, remaining, resetMs } = result;
  const isRate = !isQuota(input.limit);
  const names = headerNames(!isRate, input.limit.unit);
  setUsageHeader(state, names[0], `${capacity}`);
  setUsageHeader(state, names[1], `${isRate ? remaining : used}`);
  if (!resets(input.limit)) return;
  setUsageHeader(state, names[2], isRate ? `${Math.ceil(resetMs / 1000)}` : rfc3339(resetMs));
}

function writeCustom(state: RequestState, results: LimitResult[], family: HeadersFromUsage): void {
  const usage = usageOfResults(results);
  const write = (): void => {
    for (const [name, value] of Object.entries(family(usage, forCallback(state.req)))) {
      if (value !== undefined) setUsageHeader(state, name, String(value));
    }
  };
  attempt(write, (error) => warnOfCallback(family, 'a headers function', error));
}
