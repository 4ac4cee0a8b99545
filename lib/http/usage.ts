import type { IncomingMessage } from 'node:http';
import type { Line } from '../limits/bill';
import type { Meter } from '../limits/meter';
import { tighter, usageOfLine, usageOfLines, type Quota, type Usage } from '../limits/usage';
import type { MaybePromise } from '../support/async';
import { writeHeaders } from './headers';
import { findState, type RequestState } from './state';

/** The usage of each limit that the request was counted against, its own charge included. */
export function usageOf(req: IncomingMessage): Usage {
  return usageOfLines(linesOf(req));
}

/** The quota with the least room left, as `X-Quota-*` gives it. Nothing if no quota applied. */
export function quotaOf(req: IncomingMessage): Quota | undefined {
  const quotas = linesOf(req).filter(({ rule }) => rule.isQuota && !rule.isShadow);
  if (quotas.length === 0) return undefined;
  const { limit, used, reset } = usageOfLine(quotas.reduce(tighter));
  return { limit, used, reset };
}

/** Hands the request's charge back, in every gate, and corrects the headers. It happens once. */
export async function refund(req: IncomingMessage): Promise<void> {
  const state = findState(req);
  if (state) await refundAndReport(state);
}

/** Hands back the request's charges, in one gate or in all, and at once corrects the headers. */
export function refundAndReport(state: RequestState, only?: Meter): MaybePromise<unknown> {
  const refunding = state.refund(only);
  writeHeaders(state);
  return refunding;
}

function linesOf(req: IncomingMessage): Line[] {
  const visits = findState(req)?.visits ?? [];
  return visits.flatMap(({ checkpoint, bill }) =>
    bill?.isKnown && !checkpoint.isCeiling ? bill.lines : [],
  );
}
