import type { IncomingMessage, ServerResponse } from 'node:http';
import { buildRefusal, type RefusalOptions } from '../charging/build-refusal';
import { reportRefusal } from '../charging/report';
import { after, attempt, type MaybePromise } from '../support/async';
import type { GateResponse } from '../support/callback';
import { callOnce, forCallback, type Next } from '../support/middleware';
import { assertOption, isWhole } from '../support/options';
import type { Refusal, RefusalReason } from '../support/refusal';
import { drainAfterAnswer } from './body/drain';
import { setHeader, writeHeaders } from './headers';
import { stateOf, type GateState, type RequestState } from './state';

/**
 * Turns a request away as the built-in stages do: at no cost, with usage headers and a request id,
 * and through `message`, `onRefuse` and the `refused` event. If the answer has already begun, the
 * refusal goes to `next` and the charge stands.
 *
 * @param options Callbacks that replace those of the gate.
 */
export function refuse(
  req: IncomingMessage,
  res: ServerResponse,
  next: Next,
  reason: RefusalReason,
  options?: RefusalOptions,
): void {
  callOnce((done) => {
    const { status, error } = reason;
    const isRefusal = isWhole(status, 400) && status < 600 && typeof error === 'string';
    assertOption(isRefusal, 'a refusal', '{ status: 400 to 599, error, message }', reason);
    const state = stateOf(req, res);
    return after(makeFree(state), () => sendRefusal(state, done, reason, options));
  }, next);
}

/**
 * The one place that makes a refusal free. A refusal inside a gate refunds only that gate's charge.
 * A refusal anywhere else refunds every gate's.
 */
export function makeFree(state: RequestState): MaybePromise<unknown> {
  const { running, res } = state;
  if (Reflect.get(res, 'headersSent')) return;
  if (running === undefined || running.config.kind === 'meter') return state.refund();
  const isUncharged = running.charge === undefined && !running.isSkipped;
  return isUncharged ? readUsage(state, running) : state.refund(running.config.limiter);
}

/**
 * Reads the usage for a refusal's headers. Limits whose callbacks fail on the request are left out.
 */
function readUsage(state: RequestState, gate: GateState): MaybePromise<unknown> {
  return attempt(
    () => after(state.bucketFor(gate), (bucket) => bucket && state.openCharge(gate, bucket).read()),
    () => {},
  );
}

/** Answers with a refusal in the name of a gate, and leaves the charges as they are. */
export function sendRefusal(
  state: RequestState,
  next: Next,
  reason: RefusalReason,
  own?: RefusalOptions,
  config = (state.running ?? state.gates.at(-1))?.config,
): MaybePromise<unknown> {
  const { req, res } = state;
  const options = { ...config?.refusalOptions, ...own };
  return after(buildRefusal(reason, req, options), (refusal) => {
    const charge = state.gates.find((gate) => gate.config === config)?.charge;
    if (config) reportRefusal(config, forCallback(req), refusal, charge);
    if (Reflect.get(res, 'headersSent')) return res.writableEnded || next(refusal);
    if (state.sentBody === undefined) drainAfterAnswer(req, res);
    writeHeaders(state);
    const waitSec = refusal.retry_after_sec;
    if (waitSec !== undefined) setHeader(state, 'Retry-After', `${Math.ceil(waitSec)}`);
    Reflect.set(res, 'statusCode', refusal.status);
    Reflect.get(res, 'setHeader').call(res, 'Cache-Control', 'no-store');
    if (options.onRefuse === undefined) return sendJson(refusal, res);
    return options.onRefuse(refusal, forCallback(req), res as GateResponse, next);
  });
}

function sendJson(refusal: Refusal, res: ServerResponse): void {
  const body = JSON.stringify(refusal.body ?? { ...refusal, status: undefined });
  const set = Reflect.get(res, 'setHeader');
  set.call(res, 'Content-Type', 'application/json; charset=utf-8');
  set.call(res, 'Content-Length', Buffer.byteLength(body));
  res.end(body);
}
