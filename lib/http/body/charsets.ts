import type { IncomingMessage } from 'node:http';
import { TextDecoder } from 'node:util';
import { contentType, iconv } from '../../support/libraries';

/** In others, such as UTF-7, one body can be different JSON to different readers. */
const CHARSETS = /^(utf-?16([bl]e)?|(us-)?ascii|iso-?8859-1|latin-?1|(windows-|cp)1252)$/;
const UTF8 = new TextDecoder('utf-8', { fatal: true });

/** Nothing if the charset is not on the list, or if parsers could differ over the header. */
export function charsetOf(req: IncomingMessage): string | undefined {
  const header: string = Reflect.get(req, 'headers')['content-type']?.toLowerCase() ?? '';
  if (!header.includes(';')) return 'utf-8';
  const { parameters, index } = contentType().parse(header, { comma: true });
  const { charset } = parameters;
  const agrees = (rest: string): boolean =>
    charset !== undefined && contentType().parse(`;charset${rest}`).parameters.charset === charset;
  if (index < header.length || !header.split('charset').slice(1).every(agrees)) return undefined;
  if (!charset || /^utf-?8$/.test(charset)) return 'utf-8';
  return CHARSETS.test(charset) ? charset : undefined;
}

/** Throws if the charset has no character for some of the bytes. */
export function decode(bytes: Buffer, charset: string): string {
  if (charset === 'utf-8') return UTF8.decode(bytes);
  const text = iconv().decode(bytes, charset);
  const isWhole = charset.startsWith('utf') ? bytes.length % 2 === 0 : !text.includes('\ufffd');
  if (!isWhole) throw new Error(`its bytes are not valid ${charset}`);
  return text;
}
