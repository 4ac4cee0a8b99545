import type { IncomingMessage } from 'node:http';
import type { LimitResult } from '../limiter/decision';
import { tighter, usageOfResult, usageOfResults, type Quota, type Usage } from '../limiter/usage';
import type { MaybePromise } from '../support/async';
import { writeHeaders } from './headers';
import { findState, type RequestState } from './state';

/** The usage of each limit that the request was counted against, its own charge included. */
export function usageOf(req: IncomingMessage): Usage {
  return usageOfResults(resultsOf(req));
}

/** The quota with the least room left, as `X-Quota-*` gives it. Nothing if no quota applied. */
export function quotaOf(req: IncomingMessage): Quota | undefined {
  const quotas = resultsOf(req).filter(
    ({ input: { limit } }) => limit.kind === 'quota' && !limit.isShadow,
  );
  if (quotas.length === 0) return undefined;
  const { limit, used, reset } = usageOfResult(quotas.reduce(tighter));
  return { limit, used, reset };
}

/** Hands the request's charge back, in every gate, and corrects the headers. It happens once. */
export async function refund(req: IncomingMessage): Promise<void> {
  const state = findState(req);
  if (state) await refundAndReport(state);
}

/** Hands back the request's charges, and at once corrects the headers. */
export function refundAndReport(state: RequestState): MaybePromise<unknown> {
  const refunding = state.refund();
  writeHeaders(state);
  return refunding;
}

function resultsOf(req: IncomingMessage): readonly LimitResult[] {
  const gates = findState(req)?.gates ?? [];
  return gates.flatMap(
    ({ config, charge }) => (config.kind !== 'ceiling' && charge?.results) || [],
  );
}
