import { randomUUID } from 'node:crypto';
import type { IncomingMessage } from 'node:http';
import type { RefusalReason, Refusal } from '../support/refusal';
import { after, attempt, type MaybePromise } from '../support/async';
import type { GateRequest, GateResponse } from '../support/callback';
import { warnOfCallback } from '../support/errors';
import { checkCallbacks } from '../support/options';
import { forCallback, type FrameworkRequest, type Next } from './middleware';

/** How refusals are put to the caller. */
export interface Voice {
  /** A refusal's text, in the caller's language. `undefined` keeps the English. */
  message?(refusal: Refusal, req: GateRequest): MaybePromise<string | undefined>;
  /** Default: `req.id`, else a plain and short `X-Request-Id`, else a new UUID. */
  requestId?(req: GateRequest): string | number | undefined;
  /** Answers in place of the JSON, with status and headers already set. May call `next(refusal)`. */
  onRefuse?(refusal: Refusal, req: GateRequest, res: GateResponse, next: Next): unknown;
}

export const VOICE_FIELDS = ['message', 'requestId', 'onRefuse'] as const;

/** Only the callbacks that are given, so that one voice can be laid over another. */
export function compileVoice({ message, requestId, onRefuse }: Voice): Voice {
  const voice = { message, requestId, onRefuse };
  checkCallbacks(voice);
  return Object.fromEntries(Object.entries(voice).filter(([, callback]) => callback));
}

/** A failing callback leaves the default in place: the caller must get the refusal regardless. */
export function phrase(
  grounds: RefusalReason,
  req: IncomingMessage,
  voice: Voice,
): MaybePromise<Refusal> {
  // It passes for an Error, for the sake of `next(refusal)`, without the cost of a stack.
  const refusal = Object.assign(Object.create(Error.prototype) as Refusal, {
    ...Object.fromEntries(Object.entries(grounds).filter(isPublic)),
    request_id: requestIdOf(req, voice),
  });
  const { message } = voice;
  if (message === undefined) return refusal;
  const adopt = (text: unknown): Refusal =>
    typeof text === 'string' ? Object.assign(refusal, { message: text }) : refusal;
  const text = attempt(
    () => message(refusal, forCallback(req)),
    (error) => warnOfCallback(message, 'message', error),
  );
  return after(text, adopt);
}

function isPublic([field, value]: [string, unknown]): boolean {
  return value !== undefined && field !== 'retryAfterSec';
}

function requestIdOf(req: FrameworkRequest, { requestId }: Voice): string {
  const own =
    requestId &&
    attempt(
      () => requestId(forCallback(req)),
      (error) => warnOfCallback(requestId, 'requestId', error),
    );
  const known = [own, req.id].find(
    (id) => typeof id === 'number' || (id && typeof id === 'string'),
  );
  if (known !== undefined) return String(known);
  const sent = req.headers['x-request-id'];
  return typeof sent === 'string' && /^[\w.:=-]{1,128}$/.test(sent) ? sent : randomUUID();
}
