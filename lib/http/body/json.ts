import type { IncomingMessage } from 'node:http';
import { TextDecoder } from 'node:util';
import { brotliDecompress, gunzip, inflate } from 'node:zlib';
import { parse as parseContentType } from 'content-type';
import getRawBody from 'raw-body';
import type { RefusalReason } from '../../support/refusal';
import type { FrameworkRequest } from '../middleware';
import type { RequestState } from '../state';
import { contentEncoding, declaredBytes, wasRead } from './facts';
import { bodyTooLarge, invalidJson, STALLED, unsupportedMedia } from './reasons';

export interface JsonReading {
  readonly maxBytes: number;
  readonly timeoutMs: number;
  /** Read the body as JSON whatever its `Content-Type` says. */
  readonly anyType?: boolean;
}

/** Gets the body's value, which is `undefined` if there is none; or why it has no value. */
export type JsonDone = (reason: RefusalReason | undefined, value?: unknown) => void;

type BytesDone = (reason: RefusalReason | undefined, bytes: Buffer) => void;

const NO_BYTES = Buffer.alloc(0);
const UTF8 = new TextDecoder('utf-8', { fatal: true });
const INFLATERS = new Map([
  ['gzip', gunzip],
  ['x-gzip', gunzip],
  ['deflate', inflate],
  ['br', brotliDecompress],
]);

/**
 * Makes `req.body` the parsed body and `req.rawBody` its bytes, unless a parser has been there
 * first. If the client goes away, `done` is not called.
 */
export function readJson(state: RequestState, reading: JsonReading, done: JsonDone): void {
  const req: FrameworkRequest = state.req;
  if (declaredBytes(req) === 0 || state.bodyBytes === 0) return done(undefined);
  const parse: BytesDone = (reason, bytes) => {
    if (reason) return done(reason);
    req._body = true;
    req.rawBody = bytes;
    state.bodyBytes = Math.max(state.bodyBytes ?? 0, bytes.length);
    if (bytes.length === 0) return done(undefined);
    const parsed = parseJson(req, bytes, reading);
    done(parsed.reason, parsed.reason ? undefined : (req.body = parsed.value));
  };
  if (wasRead(req)) {
    return Buffer.isBuffer(req.body) ? parse(undefined, req.body) : done(undefined, req.body);
  }
  readBytes(req, reading, (reason, sent) => {
    state.bodyBytes = sent.length;
    if (reason) done(reason);
    else inflateBytes(req, sent, reading.maxBytes, parse);
  });
}

function readBytes(req: IncomingMessage, reading: JsonReading, done: BytesDone): void {
  const { maxBytes, timeoutMs } = reading;
  if (req.destroyed) return;
  if ((declaredBytes(req) ?? 0) > maxBytes) return done(bodyTooLarge(maxBytes), NO_BYTES);
  let hasStalled = false;
  const timer = setTimeout(() => {
    hasStalled = true;
    done(STALLED, NO_BYTES);
  }, timeoutMs).unref();
  getRawBody(req, { limit: maxBytes }, (error, bytes) => {
    clearTimeout(timer);
    if (hasStalled || (error && req.destroyed)) return;
    if (!error) return done(undefined, bytes);
    done(error.status === 413 ? bodyTooLarge(maxBytes) : invalidJson(error.message), NO_BYTES);
  });
  req.on('data', () => hasStalled || timer.refresh()).resume();
}

function inflateBytes(req: IncomingMessage, sent: Buffer, maxBytes: number, done: BytesDone): void {
  const encoding = contentEncoding(req);
  if (encoding === 'identity' || sent.length === 0) return done(undefined, sent);
  const inflater = INFLATERS.get(encoding);
  if (inflater === undefined) {
    return done(unsupportedMedia('Content-Encoding must be gzip, deflate or br.'), NO_BYTES);
  }
  inflater(sent, { maxOutputLength: maxBytes }, (error: NodeJS.ErrnoException | null, bytes) => {
    if (!error) done(undefined, bytes);
    else if (error.code === 'ERR_BUFFER_TOO_LARGE') done(bodyTooLarge(maxBytes), NO_BYTES);
    else done(invalidJson(`it does not inflate as ${encoding} (${error.message})`), NO_BYTES);
  });
}

function parseJson(
  req: IncomingMessage,
  bytes: Buffer,
  { anyType }: JsonReading,
): { reason?: RefusalReason; value?: unknown } {
  const { type, parameters } = parseContentType(req.headers['content-type'] ?? '');
  if (!anyType && type !== 'application/json' && !type.endsWith('+json')) {
    return { reason: unsupportedMedia('Send the body as Content-Type: application/json.') };
  }
  let decoder = UTF8;
  try {
    if (parameters.charset) decoder = new TextDecoder(parameters.charset, { fatal: true });
  } catch {
    return { reason: unsupportedMedia("The body's charset is unknown. Send UTF-8.") };
  }
  try {
    return { value: JSON.parse(decoder.decode(bytes)) };
  } catch (error) {
    return { reason: invalidJson((error as Error).message) };
  }
}
