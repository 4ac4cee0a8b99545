import type { IncomingMessage } from 'node:http';
import type { LimitResult } from '../limiter/decision';
import {
  isQuota,
  tighter,
  usageOfResult,
  usageOfResults,
  type Quota,
  type Usage,
} from '../limiter/usage';
import { all, isThenable, type MaybePromise } from '../support/async';
import { namesWithCost, trueCostsOf, type TrueCosts } from './charging/cost';
import { writeHeaders } from './headers';
import { findState, type RequestState } from './state';

/** The usage of each limit that the request was counted against, its own charge included. */
export function usageOf(req: IncomingMessage): Usage {
  return usageOfResults(resultsOf(req));
}

/** The quota with the least room left, as `X-Quota-*` gives it. Nothing if no quota applied. */
export function quotaOf(req: IncomingMessage): Quota | undefined {
  const quotas = resultsOf(req).filter(
    ({ input: { limit } }) => isQuota(limit) && !limit.isShadow && !limit.unit,
  );
  if (quotas.length === 0) return undefined;
  const { limit, used, reset } = usageOfResult(quotas.reduce(tighter));
  return reset === undefined ? { limit, used } : { limit, used, reset };
}

/** Hands the request's charge back, in every gate, and corrects the headers. Its slots stay. */
export async function refund(req: IncomingMessage): Promise<void> {
  const state = findState(req);
  if (state === undefined) return;
  await refundAndReport(state);
  writeHeaders(state); // The refund may have waited for a `settle`.
}

/**
 * Sets what the request has truly cost so far, by limit name, and gives its usage. Only the
 * difference moves. It is never refused, and may be called often, also after the client has gone.
 */
export async function settle(req: IncomingMessage, costs: TrueCosts): Promise<Usage> {
  const state = findState(req);
  const gates = state?.gates.filter(({ config }) => config.kind !== 'ceiling') ?? [];
  const names = gates.flatMap(({ config }) => namesWithCost(config.limits));
  const checked = trueCostsOf(costs, names);
  const settling = all(gates.map(({ charge }) => charge?.settle(checked)));
  if (isThenable(settling)) await settling;
  if (state) writeHeaders(state);
  return usageOf(req);
}

/** Hands back the request's charges, and at once corrects the headers. */
export function refundAndReport(state: RequestState): MaybePromise<unknown> {
  const refunding = state.refund(undefined, true);
  writeHeaders(state);
  return refunding;
}

function resultsOf(req: IncomingMessage): readonly LimitResult[] {
  const gates = findState(req)?.gates ?? [];
  return gates.flatMap(
    ({ config, charge }) => (config.kind !== 'ceiling' && charge?.results) || [],
  );
}
