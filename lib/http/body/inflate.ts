import { brotliDecompressSync, gunzipSync, inflateSync } from 'node:zlib';
import type { RefusalReason } from '../../support/refusal';
import { bodyTooLarge, invalidJson, unsupportedMedia } from './reasons';

type Inflater = (sent: Buffer, options: { maxOutputLength: number }) => Buffer;

/** Synchronous, like the parsing that follows, so that only one body at a time takes up memory. */
const INFLATERS = new Map<string, Inflater>([
  ['gzip', gunzipSync],
  ['x-gzip', gunzipSync],
  ['deflate', inflateSync],
  [
    'br',
    (sent, options) => brotliDecompressSync(fitWindow(sent, options.maxOutputLength), options),
  ],
]);

/** What `sent` stands for under a `Content-Encoding`, or why it is refused. */
export function inflate(sent: Buffer, encoding: string, maxBytes: number): Buffer | RefusalReason {
  if (encoding === 'identity' || sent.length === 0) return sent;
  const inflater = INFLATERS.get(encoding);
  if (!inflater) return unsupportedMedia('Content-Encoding must be gzip, deflate or br.');
  try {
    return inflater(sent, { maxOutputLength: maxBytes });
  } catch (thrown) {
    const { code, message } = thrown as NodeJS.ErrnoException;
    if (code === 'ERR_BUFFER_TOO_LARGE') return bodyTooLarge(maxBytes);
    return invalidJson(`it does not inflate as ${encoding} (${message})`);
  }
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
