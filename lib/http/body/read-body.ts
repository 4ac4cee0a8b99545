import { constants } from 'node:buffer';
import { validationFailed } from '../../schemas/compile';
import { isTooDeep, TOO_DEEP } from '../../schemas/depth';
import { asError } from '../../support/async';
import type { FrameworkRequest, Next } from '../../support/middleware';
import type { RefusalReason } from '../../support/refusal';
import type { RequestState } from '../state';
import { charsetOf } from './charsets';
import { contentEncoding, declaredBytes, isBytes, isMultipart } from './facts';
import { hasPlainLength, readTooEarly, wasParsed, wasRead } from './facts';
import type { BodyFormat } from './formats';
import { keepChecked } from './keep-checked';
import { bodyTooLarge, unsupportedMedia } from './reasons';
import { receiveBody, type BodyBounds } from './receive';

export interface BodyReading extends BodyBounds {
  readonly format: BodyFormat;
  /** The refusal for a body whose `Content-Type` is not that format's, unless it is empty. */
  readonly wrongType?: RefusalReason;
}

/** Gets the body's value, which is `undefined` if there is none; or why it has no value. */
type Done = (reason: RefusalReason | undefined, value?: unknown) => void;

const WRONG_CHARSET = unsupportedMedia(
  'Content-Type must name one type, and at most one charset that this route reads. Send UTF-8.',
);

/**
 * Makes `req.body` the parsed body and `req.rawBody` its bytes, unless a parser has been there
 * first. Later code can still read the stream. If the client goes away, nothing is called.
 */
export function readBody(state: RequestState, reading: BodyReading, done: Done, fail: Next): void {
  const req: FrameworkRequest = state.req;
  const declared = declaredBytes(req);
  if (declared === 0 || state.bodyBytes === 0) return done(undefined);
  // A body is parsed from one string, whatever the cap.
  const maxBytes = Math.min(reading.maxBytes, constants.MAX_STRING_LENGTH);
  if ((state.bodyBytes ?? declared ?? 0) > maxBytes) return done(bodyTooLarge(maxBytes));
  if (wasRead(req)) return takeParsed(state, reading, done, fail);
  if (state.bodyBytes !== undefined) return done(undefined, req.body);

  const { format, timeoutMs } = reading;
  receiveBody(state, { maxBytes, timeoutMs }, (sent) => {
    if (!Buffer.isBuffer(sent)) return done(sent);
    const encoding = contentEncoding(req);
    if (encoding === 'identity' || sent.length === 0) return parse(state, sent, reading, done);
    // zlib and raw-body are slow to load, so the first compressed body loads them.
    // eslint-disable-next-line @typescript-eslint/no-require-imports
    const { inflate } = require('./inflate') as typeof import('./inflate');
    inflate(sent, encoding, maxBytes, format.invalid).then((bytes) => {
      if (!Buffer.isBuffer(bytes)) done(bytes);
      else if (!req.aborted) parse(state, bytes, reading, done);
    }, fail);
  });
}

/** An earlier parser may have left the value, its bytes or its text. */
function takeParsed(state: RequestState, reading: BodyReading, done: Done, fail: Next): void {
  const req: FrameworkRequest = state.req;
  const { body } = req;
  if (state.bodyBytes === undefined && !wasParsed(req)) {
    const isWrong = reading.wrongType !== undefined && isMultipart(req);
    return isWrong ? done(reading.wrongType) : fail(readTooEarly());
  }
  if (state.bodyBytes === undefined && !hasPlainLength(req)) {
    const reason = checkParsedSize(req, reading.maxBytes);
    if (reason) return done(reason);
  }
  if (Buffer.isBuffer(body)) return parse(state, body, reading, done);
  const charset = charsetOf(req);
  const isText = typeof body === 'string' && reading.format.isText(body, req);
  if (isText) return parse(state, Buffer.from(body), reading, done, charset && 'utf-8');
  done(charset ? undefined : WRONG_CHARSET, body);
}

/** After a parser, the content stands in for a length that is missing or compressed. */
export function checkParsedSize(
  { body = '' }: FrameworkRequest,
  maxBytes: number,
  tooLarge = bodyTooLarge(maxBytes),
): RefusalReason | undefined {
  if (!isBytes(body) && isTooDeep(body)) return validationFailed('body', TOO_DEEP);
  const bytes = Buffer.byteLength(isBytes(body) ? body : JSON.stringify(body));
  return bytes > maxBytes ? tooLarge : undefined;
}

function parse(
  state: RequestState,
  bytes: Buffer,
  { format, wrongType }: BodyReading,
  done: Done,
  charset = charsetOf(state.req),
): void {
  const { req, sentBody } = state;
  state.bodyBytes = Math.max(bytes.length, sentBody?.length ?? 0);
  Reflect.set(req, 'rawBody', bytes);
  if (bytes.length === 0) return done(undefined);
  if (wrongType || !charset) return done(wrongType ?? WRONG_CHARSET);
  let value: unknown;
  try {
    value = format.parse(bytes, charset);
  } catch (error) {
    return done(format.invalid(asError(error).message));
  }
  if (value === undefined) return done(WRONG_CHARSET);
  keepChecked(state, value, (later) => format.isParsed(later, bytes, charset));
  done(undefined, value);
}
