import { assertOption, isWhole } from './options';

/** A number of bytes, or text such as `'64kb'` or `'1.5mb'`. 1 kb is 1,024 bytes. */
export type Size = number | string;

const UNIT_BYTES: Record<string, number> = { '': 1, k: 2 ** 10, m: 2 ** 20, g: 2 ** 30 };

export function parseSize(size: Size, option: string): number {
  const match = typeof size === 'string' && /^(\d+(?:\.\d+)?) ?(?:([kmg])i?)?b$/i.exec(size);
  const bytes = match
    ? Math.floor(Number(match[1]) * UNIT_BYTES[(match[2] ?? '').toLowerCase()])
    : size;
  assertOption(isWhole(bytes), option, "a number of bytes or a size such as '64kb'", size);
  return bytes;
}

export function formatSize(bytes: number): string {
  for (const unit of ['g', 'm', 'k']) {
    const count = bytes / UNIT_BYTES[unit];
    if (isWhole(count, 1)) return `${count} ${unit.toUpperCase()}B`;
  }
  return `${bytes} bytes`;
}
