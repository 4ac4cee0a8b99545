// What an admitted charge does as its response leaves: refunds, the end of its leases, and its report.
import type { ServerResponse } from 'node:http';
import type { Charge } from '../charging/charge';
import type { GateLimit } from '../charging/compile-limit';
import { reportOutcomes, warnIfUnsettled } from '../charging/report';
import { after, all, type MaybePromise } from '../support/async';
import type { GateResponse } from '../support/callback';
import { callSafely } from '../support/errors';
import { beforeAnswer, beforeEnd } from './before-answer';
import { writeHeaders } from './headers';
import type { RequestState } from './state';
import { whenClosed } from './when-closed';

/** Call it once, when the charge has been decided. */
export function followResponse(state: RequestState, charge: Charge): void {
  const { bucket, config } = charge;
  if (charge.hasLeases && charge.isAdmitted) releaseWhenOver(state.res, charge);
  if (bucket.hasRefundWhen && charge.isAdmitted) {
    beforeAnswer(state.res, askRefundWhen.bind(undefined, state, charge));
  }
  if (config.events.listeners.decided.length > 0) reportWhenOver(state.res, charge);
}

/**
 * Ends a request's slots and holds when its response ends, or the client leaves one that has begun.
 * If the client leaves sooner the handler is still at work, so they last until it answers, or one lease.
 */
export function releaseWhenOver(res: ServerResponse, charge: Charge): void {
  beforeEnd(res, () => {
    const releasing = charge.release();
    // The answer waits for a slot, so that the client's next request finds it free in any process.
    return charge.bucket.hasSlots ? releasing : undefined;
  });
  whenClosed(res, () => {
    if (res.writableEnded && res.statusCode < 400) warnIfUnsettled(charge);
    if (res.headersSent || res.writableEnded) return void charge.release();
    void charge.letLapse();
    onAnswer(res, () => void charge.release());
  });
}

/** A closed response emits nothing, and may not even write its head. */
function onAnswer(res: ServerResponse, listener: () => void): void {
  for (const method of ['writeHead', 'write', 'destroy'] as const) {
    const original = res[method] as (...args: unknown[]) => unknown;
    const patched = (...args: unknown[]): unknown => (listener(), original.apply(res, args));
    Object.assign(res, { [method]: patched });
  }
}

function askRefundWhen(state: RequestState, charge: Charge): MaybePromise<unknown> {
  const { res } = state;
  let hasHungUp = false;
  whenClosed(res, () => (hasHungUp = true));
  if (hasHungUp) return undefined;
  const { limits } = charge.bucket;
  const ask = ({ options }: GateLimit): MaybePromise<unknown> =>
    callSafely('refundWhen', options.refundWhen, charge.req, res as GateResponse);
  return after(all(limits.map(ask)), (answers) => {
    const free = limits.filter((_, i) => answers[i]);
    if (free.length === 0) return undefined;
    const refunding = charge.waive(free);
    writeHeaders(state);
    return refunding;
  });
}

/** After a hang-up, a request with a hold has yet to settle. It gets until it ends, or one lease. */
function reportWhenOver(res: ServerResponse, charge: Charge): void {
  const report = (): void =>
    void after(
      charge.pending?.then(undefined, () => {}),
      () => reportOutcomes(charge),
    );
  whenClosed(res, () => {
    const { reserving } = charge.bucket;
    if (res.writableEnded || reserving.length === 0 || !charge.isAdmitted) return report();
    const timer = setTimeout(report, reserving[0].leaseMs).unref();
    beforeEnd(res, () => (clearTimeout(timer), report()));
  });
}
