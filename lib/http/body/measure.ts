import { AsyncResource } from 'node:async_hooks';
import type { IncomingMessage } from 'node:http';
import type { RefusalReason } from '../../support/refusal';
import { bodyTooLarge, STALLED } from './reasons';
import { tapBody } from './tap';

/**
 * Waits for a chunked body to end or to pass `maxBytes`, leaving it unread in the request's buffer.
 * If the client goes away, `done` is not called.
 */
export function measureBody(
  req: IncomingMessage,
  maxBytes: number,
  timeoutMs: number,
  done: (reason?: RefusalReason) => void,
): void {
  let bytes = req.readableLength;
  if (bytes > maxBytes) return done(bodyTooLarge(maxBytes));
  if (req.destroyed) return;
  if (req.complete) return done();

  const stop = (): void => {
    untap();
    clearTimeout(timer);
    req.off('close', stop);
  };
  const finish = (reason?: RefusalReason): void => {
    stop();
    resume(reason);
  };
  // The tap runs in the socket's async context, and inside Node's parser.
  const resume = AsyncResource.bind((reason?: RefusalReason) => process.nextTick(done, reason));
  const timer = setTimeout(finish, timeoutMs, STALLED);
  const untap = tapBody(req, (chunk, pass) => {
    pass(chunk);
    if (chunk === null) finish();
    else if ((bytes += chunk.length) > maxBytes) finish(bodyTooLarge(maxBytes));
    else timer.refresh();
    return true;
  });
  req.once('close', stop);
  req.socket.resume(); // A full buffer may have paused it while earlier middleware ran.
}
