import type { ServerResponse } from 'node:http';
import { Readable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import type { UsageRow } from '../operator/listing';
import { hasEnded } from './key-state';

const HEADING = 'key,used,limit,overage,start,reset,hash,anonymous,grant,finished';
const CHUNK_LENGTH = 16_384;
/** Tells spreadsheets that the file is in UTF-8. */
const BYTE_ORDER_MARK = '\ufeff';

/**
 * Streams rows as fast as the client takes them. It rejects only if nothing has been sent. A later
 * failure cuts the connection, so that a part of the file cannot pass for the whole.
 */
export async function sendCsv(
  res: ServerResponse,
  name: string,
  rows: AsyncIterable<UsageRow>,
  nowMs: number,
): Promise<void> {
  const chunks = chunksOf(rows, nowMs);
  const first = await chunks.next();
  res.setHeader('Content-Type', 'text/csv; charset=utf-8');
  res.setHeader('Content-Disposition', `attachment; filename="${name.replace(/\W/g, '-')}.csv"`);
  res.write(first.value);
  await pipeline(Readable.from(chunks), res).catch(() => res.destroy());
}

async function* chunksOf(rows: AsyncIterable<UsageRow>, nowMs: number): AsyncGenerator<string> {
  let chunk = `${BYTE_ORDER_MARK}${HEADING}\r\n`;
  for await (const row of rows) {
    const { key, used, limit, overage, start, reset, hash, anonymous, grant } = row;
    const figures = [used, limit === Infinity ? 'unlimited' : limit, overage, start, reset];
    const finished = reset && hasEnded(row, nowMs);
    chunk += `${[text(key), ...figures, text(hash), anonymous, text(grant), finished].join()}\r\n`;
    if (chunk.length < CHUNK_LENGTH) continue;
    yield chunk;
    chunk = '';
  }
  yield chunk;
}

/**
 * What a spreadsheet may take for something other than text. A formula, a number or a time starts
 * with no letter, which leaves truth values and dates such as `MAR1`.
 */
const NOT_TEXT =
  /^(\P{L}|(true|false)\s*$|(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[\s./-]*\d)/iu;

/** A `'` in front keeps it text. So text that starts with one gets another. */
function text(value: string | null | undefined): string {
  return value ? `"${NOT_TEXT.test(value) ? "'" : ''}${value.replaceAll('"', '""')}"` : '';
}
