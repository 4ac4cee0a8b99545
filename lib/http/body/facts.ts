import type { IncomingMessage } from 'node:http';

/** The length that the request declares: 0 with no body, and nothing for a chunked one. */
export function declaredBytes({ headers }: IncomingMessage): number | undefined {
  if (headers['transfer-encoding'] !== undefined) return undefined;
  const length = headers['content-length'];
  return length === undefined ? 0 : Number(length);
}

export function contentEncoding(req: IncomingMessage): string {
  return req.headers['content-encoding']?.toLowerCase() || 'identity';
}

/** `req.body` is no guide to this: Express 4's parsers set it without reading. */
export function wasRead(req: IncomingMessage): boolean {
  return req.readableEnded || req.readableDidRead;
}
