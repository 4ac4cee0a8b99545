import { constants } from 'node:buffer';
import type { IncomingMessage } from 'node:http';
import type { RefusalReason } from '../../support/refusal';
import { findState, type RequestState } from '../state';
import { declaredBytes, http2StreamOf } from './facts';
import { bodyTooLarge, STALLED } from './reasons';

export interface BodyBounds {
  readonly maxBytes: number;
  readonly timeoutMs: number;
}

type Listener = (...args: unknown[]) => void;

/** How much must arrive within each timeout, so that a trickle cannot hold a request for ever. */
const MIN_PROGRESS_BYTES = 1024;
const EMPTY: Buffer = Buffer.alloc(0);

/**
 * Gives the whole body as it was sent, or the bound that it broke. The bytes go back into the
 * request's stream, for whoever reads it next. If the client goes away, `done` is not called.
 */
export function receiveBody(
  state: RequestState,
  bounds: BodyBounds,
  done: (result: Buffer | RefusalReason) => void,
): void {
  const { req, res, sentBody } = state;
  const maxBytes = Math.min(bounds.maxBytes, constants.MAX_LENGTH);
  if (sentBody) return done(sentBody.length > maxBytes ? bodyTooLarge(maxBytes) : sentBody);
  const declared = declaredBytes(req);

  const finish = (result: Buffer | RefusalReason): void => {
    if (Buffer.isBuffer(result)) state.sentBody = result;
    // Node drops an unread body after the response, but not one that has been read from.
    Reflect.get(res, 'on').call(res, 'finish', () => isUnwatched(req) && req.resume());
    done(result);
  };
  const wait = (): void => {
    if (req.destroyed) return;
    if (declared === undefined && req.readableLength === 0) {
      // To read an empty stream that has ended would emit its 'end', which cannot be taken back.
      if (http2StreamOf(req)?.readableEnded ?? req.complete) return done(EMPTY);
      req.read(0); // Or else listening for 'readable' reads later, perhaps after the end.
    }
    const others = new EarlierReaders(req);
    // A promise keeps the request's async context, and does not depend on timers that tests fake.
    void readAndPutBack(state, declared, maxBytes, bounds.timeoutMs, others).then((result) => {
      others.restore();
      finish(result);
    });
  };
  if (declared === undefined || declared > maxBytes || !isUnwatched(req)) return wait();
  // A small body mostly comes with its headers, and Node is about to parse it. That needs no timer.
  soon(() => {
    const bytes = peek(state, declared);
    if (bytes) finish(bytes);
    else wait();
  });
}

function isUnwatched(req: IncomingMessage): boolean {
  return Reflect.get(req, 'readableFlowing') === null;
}

/** On the next tick, before a listener that is added meanwhile can drain the stream. */
function soon(work: () => void): void {
  let hasRun = false;
  const run = (): void => {
    if (hasRun) return;
    hasRun = true;
    work();
  };
  process.nextTick(run);
  void Promise.resolve().then(run); // Jest's fake timers hold ticks back.
}

/** The body, if all of it is waiting in the stream. */
function peek(state: RequestState, length: number): Buffer | undefined {
  const { req } = state;
  if (Reflect.get(req, 'readableLength') !== length || !isUnwatched(req)) return undefined;
  if (Reflect.get(req, 'destroyed')) return undefined;
  const chunk: unknown = Reflect.get(req, 'read').call(req, length);
  const isBuffer = Buffer.isBuffer(chunk);
  Reflect.get(req, 'unshift').call(
    req,
    chunk,
    isBuffer ? undefined : (req.readableEncoding ?? undefined),
  );
  if (!isBuffer) return undefined;
  markUnread(state, length);
  return chunk;
}

/** A stream emits 'end' a tick after its last read, so an `unshift` in the same tick prevents it. */
function readAndPutBack(
  state: RequestState,
  declared: number | undefined,
  maxBytes: number,
  timeoutMs: number,
  earlierReaders: EarlierReaders,
): Promise<Buffer | RefusalReason> {
  const { req } = state;
  const encoding = req.readableEncoding ?? undefined;
  const held = new GrowingBuffer(declared ?? maxBytes);
  let lengthAtRefresh = 0;

  return new Promise((resolve) => {
    const stop = (): void => {
      clearTimeout(timer);
      req.off('readable', onReadable).off('close', stop);
    };
    const finish = (reason?: RefusalReason): void => {
      stop();
      req.unshift(encoding ? held.bytes.toString(encoding) : held.bytes, encoding);
      if (held.length > 0) markUnread(state, req.readableLength);
      resolve(reason ?? held.bytes);
    };
    const onReadable = (): void => {
      if (req.aborted) return stop(); // HTTP/2 ends a cancelled body as it ends a whole one.
      earlierReaders.remove('data');
      let hasEnded = req.readableLength === 0;
      for (let length; !hasEnded && (length = req.readableLength) > 0;) {
        // A stream gives less than it is asked for only when it has ended.
        const last: Uint8Array | string | null = req.read(length + 1);
        const chunk: Uint8Array | string = last ?? req.read(length);
        held.append(typeof chunk === 'string' ? Buffer.from(chunk, encoding) : chunk);
        if (held.length > maxBytes) return finish(bodyTooLarge(maxBytes));
        hasEnded = last?.length === length;
      }
      if (hasEnded || (held.length === declared && !encoding)) return finish();
      if (held.length - lengthAtRefresh < MIN_PROGRESS_BYTES) return;
      lengthAtRefresh = held.length;
      timer.refresh();
    };
    const timer = setTimeout(finish, timeoutMs, STALLED);
    earlierReaders.remove('readable');
    req.on('readable', onReadable).on('close', stop);
    if (req.readableLength > 0) onReadable();
  });
}

/** One getter for all requests. V8 would keep a closure, and so its request, alive for much longer. */
const DID_READ = {
  configurable: true,
  get(this: IncomingMessage): boolean {
    if (Reflect.get(this, 'readableFlowing') === true) return true;
    return Reflect.get(this, 'readableLength') < (findState(this)?.putBack ?? 0);
  },
};

/** `fetch` refuses a stream whose `readableDidRead` is true, and so does a later gate. */
function markUnread(state: RequestState, length: number): void {
  state.putBack = length;
  Object.defineProperty(state.req, 'readableDidRead', DID_READ);
}

/** Listeners, such as a logger's, that would see each chunk twice if they stayed while we read. */
class EarlierReaders {
  private readonly removed: [event: string, listener: Listener][] = [];
  private readonly wasPaused: boolean;

  constructor(private readonly req: IncomingMessage) {
    this.wasPaused = req.readableFlowing === false;
  }

  remove(event: 'data' | 'readable'): void {
    for (const listener of this.req.rawListeners(event) as Listener[]) {
      this.removed.push([event, listener]);
      this.req.off(event, listener);
    }
  }

  restore(): void {
    if (this.wasPaused) this.req.pause();
    for (const [event, listener] of this.removed) this.req.on(event, listener);
  }
}

/** One buffer for all chunks, since a chunk takes some 200 bytes of heap however short it is. */
class GrowingBuffer {
  length = 0;
  private buffer = EMPTY;

  constructor(private readonly maxBytes: number) {}

  get bytes(): Buffer {
    return this.length === this.buffer.length ? this.buffer : this.buffer.subarray(0, this.length);
  }

  append(chunk: Uint8Array): void {
    const needed = this.length + chunk.length;
    if (this.length === 0 && Buffer.isBuffer(chunk)) {
      this.buffer = chunk; // Most bodies come in one chunk, and need no copy.
    } else {
      if (needed > this.buffer.length) {
        const room = Math.max(needed, Math.min(2 * this.buffer.length, this.maxBytes));
        this.buffer = Buffer.concat([this.bytes], room);
      }
      this.buffer.set(chunk, this.length);
    }
    this.length = needed;
  }
}
