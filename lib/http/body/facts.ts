import type { IncomingMessage } from 'node:http';
import type { Http2ServerRequest, ServerHttp2Stream } from 'node:http2';
import { essenceOf, FORM_TYPE, isJsonType } from '../../schemas/media-types';
import { codedError } from '../../support/errors';
import type { FrameworkRequest } from '../../support/middleware';
import { hasEntries, isRecord } from '../../support/options';

/** The length that the request declares: 0 with no body, and nothing for a body of unknown length. */
export function declaredBytes(req: IncomingMessage): number | undefined {
  const headers = Reflect.get(req, 'headers');
  if (headers['transfer-encoding'] !== undefined) return undefined;
  const length = headers['content-length'];
  if (length !== undefined) return Number(length);
  if (!isStream(req)) return hasContent(req) ? undefined : 0;
  // HTTP/2 sends a body with neither header.
  return headers[':method'] === undefined || http2StreamOf(req)?.endAfterHeaders ? 0 : undefined;
}

export function http2StreamOf(req: IncomingMessage): ServerHttp2Stream | undefined {
  return req.httpVersionMajor === 2 ? (req as unknown as Http2ServerRequest).stream : undefined;
}

export function contentEncoding(req: IncomingMessage): string {
  return Reflect.get(req, 'headers')['content-encoding']?.toLowerCase() || 'identity';
}

/** Whether the declared length is that of the content: it is known, and nothing is compressed. */
export function hasPlainLength(req: IncomingMessage): boolean {
  return declaredBytes(req) !== undefined && contentEncoding(req) === 'identity';
}

/** In lower case, with no parameters. */
export function mediaTypeOf(req: IncomingMessage): string {
  return essenceOf(Reflect.get(req, 'headers')['content-type'] ?? '');
}

/** A mock is no stream. All that it has of a body is in `req.body`, as if a parser had been there. */
export function isStream(req: IncomingMessage): boolean {
  return typeof Reflect.get(req, 'readableLength') === 'number';
}

function hasContent({ body }: FrameworkRequest): boolean {
  return body !== undefined && !isEmptyObject(body);
}

/** `req.body` is no guide to this: Express 4's parsers set it without reading. */
export function wasRead(req: IncomingMessage): boolean {
  return !isStream(req) || Reflect.get(req, 'readableDidRead') || Reflect.get(req, 'readableEnded');
}

export function isMultipart(req: IncomingMessage): boolean {
  return mediaTypeOf(req).startsWith('multipart/');
}

export function isBytes(body: unknown): body is string | Buffer {
  return typeof body === 'string' || Buffer.isBuffer(body);
}

/** Whether the middleware that read the body has left all of its content in `req.body`. */
export function wasParsed(req: FrameworkRequest): boolean {
  const { body } = req;
  if (!isStream(req)) return true;
  if (!req.readableEnded) return false;
  if (isBytes(body) || !req.readableDidRead) return true;
  if (!isEmptyObject(body)) return body !== undefined && !isMultipart(req);
  // Express 4's parsers leave `{}` for a type that is not theirs.
  const type = mediaTypeOf(req);
  return isJsonType(type) || type === FORM_TYPE;
}

export function isEmptyObject(value: unknown): boolean {
  return isRecord(value) && !hasEntries(value);
}

export function readTooEarly(): Error {
  return codedError(
    'QUOTAGATE_BAD_ORDER',
    'earlier middleware has read the body, so it cannot be checked; ' +
      'put the gate before multer, or whatever else reads it',
  );
}
