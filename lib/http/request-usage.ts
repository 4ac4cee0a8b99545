import type { IncomingMessage } from 'node:http';
import { trueCostsOf, type TrueCosts } from '../charging/cost';
import type { LimitResult } from '../limiter/limit';
import {
  isQuota,
  tighter,
  usageOfResult,
  usageOfResults,
  type Quota,
  type Usage,
} from '../limiter/usage';
import { isThenable, type MaybePromise } from '../support/async';
import { writeHeaders } from './headers';
import { findState, type GateState, type RequestState } from './state';

/** The usage of each limit that the request was counted against, its own charge included. */
export function usageOf(req: IncomingMessage): Usage {
  return usageOfResults(resultsOf(req));
}

/** The quota with the least room left, as `X-Quota-*` gives it. Nothing if no quota applied. */
export function quotaOf(req: IncomingMessage): Quota | undefined {
  const results = gatesOf(findState(req)).flatMap(({ charge }) => charge?.shown ?? []);
  const quotas = results.filter(
    ({ input: { limit } }) => isQuota(limit) && !limit.isShadow && !limit.unit,
  );
  if (quotas.length === 0) return undefined;
  const { limit, used, reset } = usageOfResult(quotas.reduce(tighter));
  return reset === undefined ? { limit, used } : { limit, used, reset };
}

/** Hands the request's charge back, in every gate, and corrects the headers. Its slots and holds stay. */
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
  const gates = gatesOf(state);
  const names =
    gates.length === 1
      ? gates[0].config.costNames
      : gates.flatMap(({ config }) => config.costNames);
  const checked = trueCostsOf(costs, names);
  const settling = gates.map(({ charge }) => charge?.settle(checked));
  if (settling.some(isThenable)) await Promise.all(settling);
  if (state) writeHeaders(state);
  return usageOf(req);
}

/** Hands back the request's charges, and at once corrects the headers. */
export function refundAndReport(state: RequestState): MaybePromise<unknown> {
  const refunding = state.refund(undefined, true);
  writeHeaders(state);
  return refunding;
}

function gatesOf(state: RequestState | undefined): GateState[] {
  return state?.gates.filter(({ config }) => config.kind !== 'ceiling') ?? [];
}

/** Where two gates have a limit of the same name, the one with less room is shown. */
function resultsOf(req: IncomingMessage): readonly LimitResult[] {
  const gates = gatesOf(findState(req));
  if (gates.length === 1) return gates[0].charge?.results ?? [];
  const byName = new Map<string, LimitResult>();
  for (const result of gates.flatMap(({ charge }) => charge?.results ?? [])) {
    byName.set(result.input.limit.name, tighter(byName.get(result.input.limit.name), result));
  }
  return [...byName.values()];
}
