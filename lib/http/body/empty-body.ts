import type { Middleware } from '../../support/middleware';
import type { RefusalReason } from '../../support/refusal';
import { refuse } from '../refuse';
import { stateOf } from '../state';
import type { BodyContext } from './body-options';
import { isEmptyObject, isMultipart } from './facts';
import { JSON_FORMAT } from './formats';
import { readBody } from './read-body';
import { STALLED } from './reasons';

/** Room for `{}` however it is spaced or compressed. */
const MAX_BYTES = 1024;

const NOT_ALLOWED: RefusalReason = {
  status: 400,
  error: 'body_not_allowed',
  message: 'This request takes no body. Send none, or {}.',
};

export function emptyBodyStage({ refusalOptions, timeoutMs }: BodyContext): Middleware {
  const reading = { maxBytes: MAX_BYTES, timeoutMs, format: JSON_FORMAT };
  return function emptyBody(req, res, next) {
    const done = (reason?: RefusalReason, value: unknown = {}): void => {
      if (!reason && isEmptyObject(value)) next();
      else refuse(req, res, next, reason === STALLED ? STALLED : NOT_ALLOWED, refusalOptions);
    };
    const wrongType = isMultipart(req) ? NOT_ALLOWED : undefined;
    readBody(stateOf(req, res), { ...reading, wrongType }, done, next);
  };
}
