import { AsyncResource } from 'node:async_hooks';
import { constants } from 'node:buffer';
import type { IncomingMessage } from 'node:http';
import type { RefusalReason } from '../../support/refusal';
import { declaredBytes, streamStateOf } from './facts';
import { bodyTooLarge, STALLED } from './reasons';
import { tapBody } from './tap';

export interface BodyBounds {
  readonly maxBytes: number;
  readonly timeoutMs: number;
}

type Done = (reason?: RefusalReason) => void;

/** How much must arrive within each timeout, so that a trickle cannot hold a request for ever. */
const MIN_PROGRESS_BYTES = 1024;
/** A chunk takes some 200 bytes of heap however short it is, so more than this many are joined. */
const MAX_LOOSE_CHUNKS = 16;

/**
 * Waits for a body to end or to break its bounds. It stays unread in the request's buffer, for
 * `unreadBytes` and for whoever comes next. If the client goes away, `done` is not called.
 */
export function receiveBody(req: IncomingMessage, bounds: BodyBounds, done: Done): void {
  const stream = streamStateOf(req);
  if (stream.flowing) {
    // Something listens already, such as a logger. It must not drain the buffer meanwhile.
    return receiveBody(req.pause(), bounds, (reason) => {
      req.resume();
      done(reason);
    });
  }
  const check = (): void => {
    if (stream.destroyed) return;
    if (stream.length > bounds.maxBytes) done(bodyTooLarge(bounds.maxBytes));
    else if (stream.ended) done();
    else gather(req, bounds, done);
  };
  // A small body mostly comes with its headers, and needs no timer: Node is about to parse it. A
  // chunked one cannot be left that long, since a single read may bring ten thousand chunks.
  if (stream.ended || declaredBytes(req) === undefined) check();
  else setImmediate(check);
}

export function unreadBytes(req: IncomingMessage): Buffer {
  const chunks = [...streamStateOf(req).buffer].map((chunk) =>
    typeof chunk === 'string' ? Buffer.from(chunk, req.readableEncoding ?? undefined) : chunk,
  );
  return chunks.length === 1 ? chunks[0] : Buffer.concat(chunks);
}

/** Holds back the rest of the body in one buffer, and hands that to the stream at the end. */
function gather(req: IncomingMessage, bounds: BodyBounds, done: Done): void {
  const maxBytes = Math.min(bounds.maxBytes, constants.MAX_LENGTH);
  const stream = streamStateOf(req);
  const held = new GrowingBuffer(maxBytes);
  let bytes = stream.length;
  let bytesAtRefresh = bytes;

  const stop = (): void => {
    untap();
    clearTimeout(timer);
    req.off('close', stop);
  };
  // The tap runs in the socket's async context, and inside Node's parser.
  const resume = AsyncResource.bind((reason?: RefusalReason) => process.nextTick(done, reason));
  const finish = (reason?: RefusalReason): void => {
    stop();
    req.push(held.bytes);
    resume(reason);
  };
  const timer = setTimeout(finish, bounds.timeoutMs, STALLED);
  const untap = tapBody(req, (chunk, pass) => {
    if (chunk === null && req.aborted) return pass(null); // HTTP/2 ends a cancelled body.
    if (chunk === null || (bytes += chunk.length) > maxBytes) {
      finish(chunk === null ? undefined : bodyTooLarge(maxBytes));
      return pass(chunk);
    }
    held.append(chunk);
    if (bytes - bytesAtRefresh >= MIN_PROGRESS_BYTES) {
      bytesAtRefresh = bytes;
      timer.refresh();
    }
    return true;
  });
  req.once('close', stop);

  if (stream.buffer.length > MAX_LOOSE_CHUNKS) {
    held.append(unreadBytes(req));
    req.read();
    stream.dataEmitted = false;
  }
  // A full buffer may have paused the socket. Sources other than HTTP/1 send only when asked.
  if (Reflect.get(req.socket, 'parser')) req.socket.resume();
  else req.read(0);
}

class GrowingBuffer {
  private buffer = Buffer.alloc(0);
  private length = 0;

  constructor(private readonly maxBytes: number) {}

  get bytes(): Buffer {
    return this.buffer.subarray(0, this.length);
  }

  append(chunk: Buffer): void {
    const needed = this.length + chunk.length;
    if (needed > this.buffer.length) {
      const room = Math.min(Math.max(needed, 2 * this.buffer.length), this.maxBytes);
      const { bytes } = this;
      this.buffer = Buffer.alloc(room);
      bytes.copy(this.buffer);
    }
    this.length += chunk.copy(this.buffer, this.length);
  }
}
