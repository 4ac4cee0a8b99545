import { contentEncoding, declaredBytes, wasRead } from '../http/body/facts';
import { bodyTooLarge } from '../http/body/reasons';
import { measureBody } from '../http/body/measure';
import { chain, type FrameworkRequest, type Middleware } from '../http/middleware';
import { refuse } from '../http/refuse';
import { stateOf, type RequestState } from '../http/state';
import { validationFailed } from '../schemas/compile';
import { isTooDeep, TOO_DEEP } from '../schemas/depth';
import type { RefusalReason } from '../support/refusal';
import { optionError } from '../support/errors';
import { checkFields } from '../support/options';
import {
  BODY_FIELDS,
  bodyContextOf,
  type BodyOptions,
  type BodyContext,
} from '../http/body/body-options';
import { parseCap, type Cap, type CapOptions } from '../http/body/cap';
import { emptyBodyStage } from '../http/body/empty-body';
import { streamUploadStage, uploadTooLarge } from '../http/body/stream-upload';

/** Holds a request's body to `maxBody` or `maxUpload`, and leaves it unread for the app's parser. */
export function limitBody(options: CapOptions & BodyOptions): Middleware {
  checkFields(options, ['maxBody', 'maxUpload', ...BODY_FIELDS], "limitBody's options");
  const cap = parseCap(options, '');
  if (cap === undefined) throw optionError('limitBody needs maxBody or maxUpload');
  const context = bodyContextOf(options);
  return chain(
    sizeStage(cap, context),
    cap.kind === 'upload' && streamUploadStage(cap.maxBytes, context),
  );
}

function sizeStage({ kind, maxBytes }: Cap, context: BodyContext): Middleware {
  if (kind === 'empty') return emptyBodyStage(context);
  const tooLarge = kind === 'upload' ? uploadTooLarge(maxBytes) : bodyTooLarge(maxBytes);
  return function limitBody(req, res, next) {
    const declared = declaredBytes(req);
    if (declared === 0) return next();
    const state = stateOf(req, res);
    const done = (reason?: RefusalReason): void =>
      reason ? refuse(req, res, next, reason, context.refusalOptions) : next();
    if (kind === 'body') state.maxBodyBytes = Math.min(maxBytes, state.maxBodyBytes ?? Infinity);

    if ((declared ?? req.readableLength) > maxBytes) done(tooLarge);
    else if (wasRead(req)) done(checkParsed(state, maxBytes, tooLarge));
    else if (declared === undefined && kind === 'body') {
      measureBody(req, maxBytes, context.timeoutMs, done);
    } else next();
  };
}

/** After a parser, the content stands in for a length that is missing or compressed. */
function checkParsed(
  state: RequestState,
  maxBytes: number,
  tooLarge: RefusalReason,
): RefusalReason | undefined {
  const req: FrameworkRequest = state.req;
  let bytes =
    state.bodyBytes ?? (contentEncoding(req) === 'identity' ? declaredBytes(req) : undefined);
  if (bytes === undefined) {
    const { body = '' } = req;
    const isBytes = typeof body === 'string' || Buffer.isBuffer(body);
    if (!isBytes && isTooDeep(body)) return validationFailed('body', TOO_DEEP);
    bytes = Buffer.byteLength(isBytes ? body : JSON.stringify(body));
  }
  return bytes > maxBytes ? tooLarge : undefined;
}
