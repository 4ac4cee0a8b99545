import type { IncomingMessage, ServerResponse } from 'node:http';
import { codedError } from '../../support/errors';
import { callOnce, type Middleware, type Next } from '../../support/middleware';
import type { RefusalReason } from '../../support/refusal';
import { refuse, sendRefusal } from '../refuse';
import { stateOf } from '../state';
import type { BodyContext } from './body-options';
import { MAX_DRAIN_BYTES } from './drain';
import { declaredBytes, http2StreamOf, isStream } from './facts';
import { overSize } from './reasons';

export function uploadTooLarge(maxBytes: number): RefusalReason {
  return overSize(413, 'payload_too_large', 'The upload', maxBytes);
}

/** Counts a chunked upload as it arrives, before the handler and while it streams there. */
export function streamUploadStage(maxBytes: number, { refusalOptions }: BodyContext): Middleware {
  const tooLarge = uploadTooLarge(maxBytes);
  const aborted = (): Error => codedError('QUOTAGATE_UPLOAD_ABORTED', tooLarge.message);
  return function streamUpload(req, res, next) {
    if (declaredBytes(req) !== undefined || req.readableEnded || !isStream(req)) return next();
    const state = stateOf(req, res);
    let bytes = req.readableLength;

    const overflow = (): void => {
      const abort = (): unknown => req.destroy(aborted());
      if (res.headersSent) return void abort();
      // Aborting the request closes its socket, so that waits until the client has had the 413.
      req.socket.once('close', abort);
      if (!http2StreamOf(req)) res.setHeader('Connection', 'close');
      silenceAfterEnd(res);
      const onward: Next = (error) => next(error ?? aborted());
      // Outside a gate, any charge is for a handler that may have started, and so it stands.
      if (state.running) refuse(req, res, onward, tooLarge, refusalOptions);
      else callOnce((done) => sendRefusal(state, done, tooLarge, refusalOptions), onward);
    };
    // Listeners see a chunk only together with the handler. `push` is where one can be held back.
    const push = req.push.bind(req);
    req.push = (chunk: Uint8Array | null) => {
      const wasOver = bytes > maxBytes;
      bytes += chunk?.length ?? 0;
      if (bytes <= maxBytes) return push(chunk);
      if (chunk === null) return endQuietly(req);
      if (!wasOver) {
        state.isAborted = true;
        void Promise.resolve().then(overflow);
      }
      return bytes < maxBytes + MAX_DRAIN_BYTES;
    };
    next();
  };
}

/**
 * The handler must never see a cut upload come to an `end`. Express's default error handler waits
 * for the request to be over before it answers, and takes these signs too.
 */
function endQuietly(req: IncomingMessage): true {
  req.readable = false;
  req.emit('finish');
  return true;
}

/** The handler does not know that it has been answered for, and its own answer must not throw. */
function silenceAfterEnd(res: ServerResponse): void {
  const end = res.end.bind(res) as (...args: unknown[]) => ServerResponse;
  const ignore = (): ServerResponse => res;
  const headerMethods = { setHeader: ignore, appendHeader: ignore, removeHeader: ignore };
  const silent = { ...headerMethods, writeHead: ignore, write: () => true, end: ignore };
  res.end = (...args: unknown[]) => {
    end(...args);
    return Object.assign(res, silent);
  };
}
