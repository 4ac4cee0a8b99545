import { STALLED } from '../http/body/reasons';
import { readJson } from '../http/body/json';
import type { Middleware } from '../http/middleware';
import { stateOf } from '../http/state';
import type { RefusalReason } from '../support/refusal';
import { isRecord } from '../support/options';
import type { BodyContext } from './body-options';

/** Room for `{}` however it is spaced or compressed. */
const MAX_BYTES = 1024;

const NOT_ALLOWED: RefusalReason = {
  status: 400,
  error: 'body_not_allowed',
  message: 'This request takes no body. Send none, or {}.',
};

export function emptyBodyStage({ refuser, timeoutMs }: BodyContext): Middleware {
  const reading = { maxBytes: MAX_BYTES, timeoutMs, anyType: true };
  return function emptyBody(req, res, next) {
    readJson(stateOf(req, res), reading, (grounds, value = {}) => {
      if (!grounds && isRecord(value) && Object.keys(value).length === 0) next();
      else refuser.refuse(grounds === STALLED ? STALLED : NOT_ALLOWED, req, res, next);
    });
  };
}
