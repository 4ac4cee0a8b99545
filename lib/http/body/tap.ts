import type { IncomingMessage } from 'node:http';

/** Gets each chunk, then `null` at the end. Gives false to pause the socket. */
export type Tap = (chunk: Buffer | null, pass: (chunk: Buffer | null) => boolean) => boolean;

/**
 * Sees the rest of a body on its way from Node's parser into the request stream, which leaves the
 * stream unread for whoever comes next. The result removes the tap.
 */
export function tapBody(req: IncomingMessage, tap: Tap): () => void {
  const { push } = req;
  const pass = push.bind(req);
  req.push = (chunk: Buffer | null) => tap(chunk, pass);
  return () => void (req.push = push);
}
