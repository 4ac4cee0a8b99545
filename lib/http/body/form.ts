import { isTooDeep } from '../../schemas/depth';
import { addAt, pathOf } from '../../schemas/text/brackets';
import { show } from '../../support/errors';
import { isRecord } from '../../support/options';
import { decode } from './charsets';

type Pair = [name: string, text: string];

const ESCAPES = /(?:%[\da-f]{2})+/gi;
/** `a`, `a[b]` or `a[0][]`. Parsers differ over any other use of brackets. */
const NAME = /^(?!.*__proto__)[^[\]]+(?:\[[^[\]]*\])*$/s;

/** A check mark as a browser sends it, and whether that shows UTF-8. */
const CHARSET_MARKS = new Map([
  ['%E2%9C%93', true],
  ['%26%2310003%3B', false],
]);

/** A form's fields, in order. Throws for text that parsers read in different ways. */
export function pairsIn(bytes: Buffer, charset: string): Pair[] {
  const sent = bytes.toString('latin1');
  if (/^\s*["[{]/.test(sent)) throw new Error('it looks like JSON; send it as application/json');
  if (/^(\xef\xbb\xbf|\?)|[\t-\r ]$/.test(sent)) {
    throw new Error(
      'it starts with "?" or a byte order mark, or ends with a space or a line break',
    );
  }
  const fields = decode(bytes, charset).replaceAll('+', ' ').split('&').filter(Boolean);
  return fields.map((field) => {
    const [name] = field.split('=', 1);
    const text = field.slice(name.length + 1);
    // qs ends a name at "]=", even after an earlier "=".
    if (/(\]|%5d)=/i.test(text)) throw new Error(`write "=" as %3D in the value of ${show(name)}`);
    // Rails and qs take this field for the form's charset.
    const claimed = name === 'utf8' ? CHARSET_MARKS.get(text.toUpperCase()) : undefined;
    if (claimed !== undefined && claimed !== (charset === 'utf-8')) {
      throw new Error(`its utf8 field says that it is not in ${charset}`);
    }
    try {
      return [unescape(name, charset), unescape(text, charset)];
    } catch {
      throw new Error(`${show(name)} has percent escapes that are not valid ${charset}`);
    }
  });
}

/** An ASCII text with no escapes, such as `100%`, is the same to every parser. */
function unescape(text: string, charset: string): string {
  if (/^[ -~]*$/.test(text) && text.search(ESCAPES) === -1) return text;
  if (charset === 'utf-8') return decodeURIComponent(text);
  return text.replace(ESCAPES, (run) => decode(Buffer.from(run.replace(/%/g, ''), 'hex'), charset));
}

/** `a[b]=1` as `{ a: { b: '1' } }`, with a list for `a[]` or a repeated name. */
export function nest(pairs: readonly Pair[]): object {
  const form = {};
  for (const [name, text] of pairs) {
    if (!NAME.test(name)) throw new Error(`${show(name)} is not a name like a, a[b] or a[]`);
    if (!addAt(form, pathOf(name), text)) throw new Error(`${show(name)} clashes with a field`);
  }
  return form;
}

/** Makes lists of `a[0]` and `a[1]`. Under a JSON Schema, the schema decides that. */
export function withLists(value: unknown, isRoot = true): unknown {
  if (!isRecord(value)) return value;
  const fields = Object.entries(value).map(([name, it]) => [name, withLists(it, false)]);
  const isList = !isRoot && fields.every(([name], index) => name === String(index));
  return isList ? fields.map(([, it]) => it) : Object.fromEntries(fields);
}

/** Whether `value` has the form's texts and no more: flat or nested, all of a name's or its last. */
export function holdsPairs(value: unknown, pairs: readonly Pair[]): boolean {
  const isPlain =
    isRecord(value) && !Object.getPrototypeOf(Object.getPrototypeOf(value) ?? Object.prototype);
  if (!isPlain || isTooDeep(value)) return false;
  const held = spelling(Object.entries(value));
  return held === spelling(pairs) || held === spelling([...new Map(pairs)]);
}

/** The same for every way to nest, number and order the same fields, with the `utf8` one or without. */
function spelling(fields: readonly [string, unknown][]): string {
  const leaves = ([name, value]: [string, unknown]): string[] => {
    if (typeof value === 'string') return [JSON.stringify([name.replace(/\[\d*\]/g, ''), value])];
    const inner = Object.entries(Object(value));
    return inner.length ? inner.flatMap(([key, it]) => leaves([`${name}[${key}]`, it])) : ['?'];
  };
  return fields
    .filter(([name]) => name !== 'utf8')
    .flatMap(leaves)
    .sort()
    .join();
}
