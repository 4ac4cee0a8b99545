import { randomUUID } from 'node:crypto';
import type { IncomingMessage } from 'node:http';
import { after, type MaybePromise } from '../support/async';
import type { GateRequest, GateResponse } from '../support/callback';
import { callSafely } from '../support/errors';
import { forCallback, type FrameworkRequest, type Next } from '../support/middleware';
import { checkCallbacks } from '../support/options';
import type { RefusalReason, Refusal } from '../support/refusal';

/** How refusals are put to the caller. */
export interface RefusalOptions {
  /** A refusal's text, or an object to send as its whole body. `undefined` keeps the English. */
  message?(refusal: Refusal, req: GateRequest): MaybePromise<string | object | undefined>;
  /** Default: `req.id`, else a plain and short `X-Request-Id`, else a new UUID. */
  requestId?(req: GateRequest): string | number | undefined;
  /** Answers in place of the JSON, with status and headers already set. May call `next(refusal)`. */
  onRefuse?(refusal: Refusal, req: GateRequest, res: GateResponse, next: Next): unknown;
}

export const REFUSAL_FIELDS = ['message', 'requestId', 'onRefuse'] as const;

/**
 * Makes a refusal look like an error from http-errors to `next`, without capturing a stack trace.
 */
const REFUSAL_PROTOTYPE: object = Object.create(Error.prototype, {
  name: { value: 'Refusal', writable: true },
  expose: { value: true, writable: true },
  statusCode: {
    get(this: Refusal) {
      return this.status;
    },
    set(this: Refusal, status: number) {
      this.status = status;
    },
  },
});

/** Only the callbacks that are given, if any, so that one set can be laid over another. */
export function refusalOptionsOf(options: RefusalOptions): RefusalOptions | undefined {
  const { message, requestId, onRefuse } = options;
  const callbacks = { message, requestId, onRefuse };
  checkCallbacks(callbacks);
  const given = Object.entries(callbacks).filter(([, callback]) => callback);
  return given.length > 0 ? Object.fromEntries(given) : undefined;
}

/** A failing callback leaves the default in place: the caller must get the refusal regardless. */
export function buildRefusal(
  reason: RefusalReason,
  req: IncomingMessage,
  options: RefusalOptions,
): MaybePromise<Refusal> {
  const refusal = Object.create(REFUSAL_PROTOTYPE) as Refusal & Record<string, unknown>;
  for (const field in reason) {
    const value = reason[field as keyof RefusalReason];
    if (value !== undefined) refusal[field] = value;
  }
  refusal.request_id = requestIdOf(req, options);
  if (options.message === undefined) return refusal;
  return after(callSafely('message', options.message, refusal, forCallback(req)), (given) => {
    if (typeof given === 'string') refusal.message = given;
    else if (typeof given === 'object' && given !== null) refusal.body = given;
    return refusal;
  });
}

function requestIdOf(req: FrameworkRequest, { requestId }: RefusalOptions): string {
  const own = requestId && callSafely('requestId', requestId, forCallback(req));
  const known: unknown = isId(own) ? own : Reflect.get(req, 'id');
  if (isId(known)) return String(known);
  const sent = req.headers?.['x-request-id'];
  return typeof sent === 'string' && /^[\w.:=-]{1,128}$/.test(sent) ? sent : randomUUID();
}

function isId(id: unknown): boolean {
  return typeof id === 'number' || (typeof id === 'string' && id !== '');
}
