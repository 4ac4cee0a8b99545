import type { ServerResponse } from 'node:http';
import { declaredBytes } from '../http/body/facts';
import { overSize } from '../http/body/reasons';
import { tapBody } from '../http/body/tap';
import type { Middleware } from '../http/middleware';
import type { RefusalReason } from '../support/refusal';
import { codedError } from '../support/errors';
import type { BodyContext } from './body-options';
import type { Cap } from './cap';

export function uploadTooLarge(maxBytes: number): RefusalReason {
  return overSize(413, 'payload_too_large', 'The upload', maxBytes);
}

/** Counts a chunked upload as it streams to the handler, so it is the last stage before that. */
export function streamUploadStage(
  cap: Cap | undefined,
  context: BodyContext,
): Middleware | undefined {
  if (cap?.kind !== 'upload') return undefined;
  const { maxBytes } = cap;
  const tooLarge = uploadTooLarge(maxBytes);
  return function streamUpload(req, res, next) {
    if (declaredBytes(req) !== undefined || req.readableEnded) return next();
    let bytes = req.readableLength;
    if (bytes > maxBytes) return context.refuser.refuse(tooLarge, req, res, next);

    const overflow = (): void => {
      const abort = (): unknown =>
        req.destroy(codedError('QUOTAGATE_UPLOAD_ABORTED', tooLarge.message));
      if (res.headersSent) return void abort();
      // Aborting the request closes its socket, so that waits until the client has had the 413.
      req.socket.once('close', abort);
      res.setHeader('Connection', 'close');
      res.once('prefinish', () => silence(res));
      context.refuser.interrupt(tooLarge, req, res, next);
    };
    tapBody(req, (chunk, pass) => {
      if (bytes > maxBytes) return true; // The handler never sees a cut upload come to an end.
      if ((bytes += chunk?.length ?? 0) <= maxBytes) return pass(chunk);
      process.nextTick(overflow);
      return true;
    });
    next();
  };
}

/** The handler does not know that it has been answered for, and its own answer must not throw. */
function silence(res: ServerResponse): void {
  const ignore = (): ServerResponse => res;
  const headerMethods = { setHeader: ignore, appendHeader: ignore, removeHeader: ignore };
  Object.assign(res, headerMethods, { writeHead: ignore, write: () => true, end: ignore });
}
