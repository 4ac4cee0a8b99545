import type { FrameworkRequest } from '../../support/middleware';
import { findState, type RequestState } from '../state';
import { isBytes, isEmptyObject, wasRead } from './facts';

const FIELD = { enumerable: true, configurable: true };

/** One accessor for all requests, as for `readableDidRead`. */
const KEPT_BODY = {
  ...FIELD,
  get(this: FrameworkRequest): unknown {
    const kept = findState(this)?.keptBody;
    return kept?.bytes ?? kept?.value;
  },
  set(this: FrameworkRequest, given: unknown): void {
    const kept = findState(this)?.keptBody;
    // A stream is parsed once, after it is read. At any other time an equal value is the app's own,
    // which a caller could otherwise cancel by sending the same.
    if (!kept || (wasRead(this) && kept.isSent(given))) {
      Object.defineProperty(this, 'body', { ...FIELD, writable: true, value: kept?.value });
    } else if (isBytes(given)) kept.bytes = given;
    // Express 4's parsers start with `req.body ||= {}`, which is no assignment by the app.
    else if (kept.value || !isEmptyObject(given)) [kept.value, kept.bytes] = [given, undefined];
  },
};

/**
 * Sets `req.body`, so that a later parser does not replace it with what the client sent. Every
 * other assignment stands.
 *
 * @param isSent Whether a value is the body, parsed again. Parsers make `{}` of an empty one.
 */
export function keepChecked(
  state: RequestState,
  value: unknown,
  isSent = state.keptBody?.isSent ?? isEmptyObject,
): void {
  state.keptBody = { value, isSent };
  const field = wasRead(state.req) ? { ...FIELD, writable: true, value } : KEPT_BODY;
  Object.defineProperty(state.req, 'body', field);
}
