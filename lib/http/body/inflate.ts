import type { Transform } from 'node:stream';
import * as zlib from 'node:zlib';
import getRawBody from 'raw-body';
import type { RefusalReason } from '../../support/refusal';
import { bodyTooLarge, unsupportedMedia } from './reasons';

/** The bodies that inflate at one time may take this much memory together. Others wait. */
const BUDGET_BYTES = 16 * 2 ** 20;
/** About what a decompressor takes besides its output. */
const DECOMPRESSOR_BYTES = 512 * 1024;
/** HTTP allows zstd a window of 2^23 bytes (RFC 9659). */
const ZSTD_WINDOW_LOG = 23;

type Decompressor = Transform & zlib.Zlib;

const DECOMPRESSORS = new Map<string, (maxBytes: number) => Decompressor>([
  ['gzip', () => zlib.createGunzip()],
  ['deflate', () => zlib.createInflate()],
  ['br', () => zlib.createBrotliDecompress()],
]);

// Node has zstd from 22.15.
const createZstd: ((it: object) => Decompressor) | undefined = Object(zlib).createZstdDecompress;
if (createZstd) {
  const params = { [Object(zlib.constants).ZSTD_d_windowLogMax]: ZSTD_WINDOW_LOG };
  // If a chunk of output filled up just as a frame ended, Node 22 would read on past that frame.
  DECOMPRESSORS.set('zstd', (maxBytes) => createZstd({ params, chunkSize: maxBytes + 64 }));
}

/**
 * What `sent` stands for under a `Content-Encoding`, or why it is refused.
 *
 * @param invalid Gives the refusal of a body that is broken.
 */
export async function inflate(
  sent: Buffer,
  encoding: string,
  maxBytes: number,
  invalid: (cause: string) => RefusalReason,
): Promise<Buffer | RefusalReason> {
  const create = DECOMPRESSORS.get(encoding === 'x-gzip' ? 'gzip' : encoding);
  if (create === undefined) {
    return unsupportedMedia(
      `Content-Encoding must be one of ${[...DECOMPRESSORS.keys()].join(', ')}.`,
    );
  }
  const release = await reserve(maxBytes + DECOMPRESSOR_BYTES);
  const stream = create(maxBytes).on('error', () => {}); // raw-body stops listening at the limit.
  try {
    const input = encoding === 'br' ? fitWindow(sent, maxBytes) : sent;
    // Node 22 reports no error for a zstd frame that is cut short. Only such a frame takes one more byte.
    stream.end(encoding === 'zstd' ? Buffer.concat([input], input.length + 1) : input);
    const bytes = await getRawBody(stream, { limit: maxBytes });
    if (stream.bytesWritten === sent.length) return bytes;
    return invalid(`its ${encoding} data is cut short, or has more bytes after its end`);
  } catch (thrown) {
    const { type, message } = thrown as getRawBody.RawBodyError;
    if (type === 'entity.too.large') return bodyTooLarge(maxBytes);
    return invalid(`it does not inflate as ${encoding} (${message})`);
  } finally {
    stream.destroy();
    release();
  }
}

let reservedBytes = 0;
let lastInLine: Promise<unknown> = Promise.resolve();
let wakeFirstInLine = (): void => {};

/** Waits, in order of arrival, until `bytes` fit the budget or nothing else is inflating. */
function reserve(bytes: number): Promise<() => void> {
  const reserved = lastInLine.then(async () => {
    while (reservedBytes > 0 && reservedBytes + bytes > BUDGET_BYTES) {
      await new Promise<void>((resolve) => (wakeFirstInLine = resolve));
    }
    reservedBytes += bytes;
    return () => {
      reservedBytes -= bytes;
      wakeFirstInLine();
    };
  });
  lastInLine = reserved;
  return reserved;
}

/**
 * Brotli fills the window that a body asks for, up to 16 MB, before it gives any output. Output
 * that fits a smaller window decodes the same with that one, so the body is made to ask for less.
 * In RFC 7932, a first bit of 1 and three bits n from 1 to 7 mean 2^(17 + n) - 16 bytes.
 */
function fitWindow(sent: Buffer, maxBytes: number): Buffer {
  const asked = sent[0] & 1 ? (sent[0] >> 1) & 7 : 0;
  const enough = Math.max(1, Math.ceil(Math.log2(maxBytes + 16)) - 17);
  if (asked <= enough) return sent;
  const copy = Buffer.from(sent);
  copy[0] = (sent[0] & 0xf1) | (enough << 1);
  return copy;
}
