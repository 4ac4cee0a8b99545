import { isRecord } from '../../support/options';
import { isTooDeep, MAX_DEPTH, TOO_DEEP } from '../depth';
import { isNested, KIND, kindOf, NESTED } from '../json/kinds';
import type { Validators } from '../json/validators';
import { Stop } from '../json/work';
import type { Source } from '../schema';
import { kindsAskedBy, type Place } from './place';
import { scalarsIn } from './scalars';
import { collectionsIn, cookiesIn, withoutPrefix, type Style } from './styles';

export type Fields = Record<string, unknown>;

/** HTTP's own way to write a list in a header. */
const HEADER_LIST: Style = { name: 'simple', explode: false };
const LONG_INTEGER = /^[+-]?\d{16,30}$/;
const INDEX = /^\d+$/;
/** `["a"]` or `[1]`, but not `[draft]`. */
const JSON_LIST = /^\[\s*(?=["{[\]\d-]|true|false|null).*\]\s*$/s;

/**
 * Turns the texts of a query, a form, a path or headers into the values that their schema asks for. A text
 * that spells no such value stays as it is, for the check to refuse.
 */
export class Conversion {
  /** Whether some text spelled several values that its subschemas accept. */
  wasAmbiguous = false;
  /** Whether an `int64` was too large for a float, and became a bigint. */
  hasBigInts = false;

  /** @param prefersText Whether such a text stays text. */
  constructor(
    private readonly validators: Validators,
    private readonly source: Source,
    private readonly prefersText: boolean,
    private readonly lists?: Style['lists'],
  ) {}

  parameters(given: Fields, root: Place): Fields {
    return mapFields(given, (value, name) => this.parameter(value, root.field(name), name));
  }

  private parameter(value: unknown, place: Place, name: string): unknown {
    if (this.isUnfilled(value, place)) return undefined;
    if (isNested(value)) assertShallow(value);
    const written = place.style ?? (this.source === 'headers' ? HEADER_LIST : undefined);
    if (written === undefined) {
      return this.source === 'form' ? this.field(value, place, name) : this.value(value, place);
    }
    const style = this.lists ? { ...written, lists: this.lists } : written;
    if (Array.isArray(value) && place.kinds & KIND.array && style.name !== 'json') {
      // A list may be both repeated and delimited.
      const split = (item: unknown): unknown =>
        typeof item === 'string' ? collectionsIn(item, KIND.array, name, style)[0] : [item];
      return this.value(place.item(0).kinds & KIND.array ? value : value.flatMap(split), place);
    }
    if (typeof value !== 'string') return style.name === 'json' ? value : this.value(value, place);
    if (style.name === 'json') {
      return this.source === 'form' && place.kinds === KIND.string ? value : parseJson(value, name);
    }
    if (style.name === 'cookie') return this.parameters(cookiesIn(value) as Fields, place);
    const text = withoutPrefix(value, place.kinds, name, style);
    if (text === undefined) throw misspelled(name, `must be in the ${style.name} style`);
    return this.text(text, place, name, style);
  }

  /** A browser also sends the inputs that were left empty. `minLength` is the way to refuse them. */
  private isUnfilled(value: unknown, place: Place): boolean {
    if (value !== '' || this.source !== 'form' || place.kinds === 0) return false;
    if (place.nodes.some((node) => node.isReadOnly || node.rules.minLength)) return false;
    return !this.fits(this.text('', place, '', place.style), place);
  }

  /** A form's field with no style. OpenAPI's default for an object there is JSON. */
  private field(given: unknown, place: Place, name: string): unknown {
    const texts = [given].flat();
    const value = texts.length === 1 && name.endsWith('[]') ? texts[0] : given;
    const isForList = typeof value === 'string' && (place.kinds & ~KIND.null) === KIND.array;
    if (isForList && JSON_LIST.test(value)) return parseJson(value, name);
    const holder = place.kinds & KIND.array ? place.item(0) : place;
    if ((holder.kinds & ~KIND.null) !== KIND.object) return this.value(value, place);
    const isJson = (text: unknown): boolean => typeof text === 'string' && text.startsWith('{');
    if (!texts.every(isJson)) return this.value(value, place);
    const objects = texts.map((text) => parseJson(text as string, name));
    return holder === place && objects.length === 1 ? objects[0] : objects;
  }

  value(value: unknown, place: Place): unknown {
    const { kinds } = place;
    if (this.isUnfilled(value, place)) return undefined;
    if (typeof value === 'string') return this.text(value, place);
    if (Array.isArray(value)) {
      const isForOne = value.length === 1 && kinds !== 0 && !(kinds & KIND.array);
      if (isForOne && this.source !== 'form') return this.value(value[0], place);
      if (this.source === 'form' && isCheckedBox(value, kinds)) return true;
      const items = value.map((item, index) => this.value(item, place.item(index)));
      return place.tupleLength > 0 ? items : items.filter((item) => item !== undefined);
    }
    if (isRecord(value)) {
      if (isList(value, kinds)) return this.value(Object.values(value), place);
      return mapFields(value, (item, name) => this.value(item, place.field(name)));
    }
    // An earlier schema, or the app's own query parser, has made a value of it.
    if (kinds === 0 || kinds & kindOf(value) || value === null || value === undefined) return value;
    return this.text(String(value), place);
  }

  private text(text: string, place: Place, name = '', style?: Style): unknown {
    const { kinds } = place;
    if (kinds === KIND.string || kinds === 0) return text;
    const readings = this.scalars(text, place);
    if (kinds & NESTED) {
      for (const collection of collectionsIn(text, kinds, name, style)) {
        readings.push(this.collection(collection, place));
      }
    }
    if (readings.length <= 1) return readings.length === 0 ? text : readings[0];
    const fitting = readings.filter((reading) => this.fits(reading, place));
    if (fitting.length === 0) return readings.find((reading) => reading !== text);
    this.wasAmbiguous ||= fitting.length > 1;
    return fitting[this.prefersText || fitting.length === 1 ? 0 : 1];
  }

  /** A list or an object that was one text. Its items are scalars, or it could nest for ever. */
  private collection(collection: object, place: Place): object {
    const scalar = (item: unknown, inner: Place): unknown => {
      const text = this.source === 'headers' ? (item as string).trim() : (item as string);
      const readings = this.scalars(text, inner);
      if (readings.length <= 1) return readings.length === 0 ? text : readings[0];
      const at = readings.findIndex((reading) => this.fits(reading, inner));
      return readings[Math.max(at, 0)];
    };
    return Array.isArray(collection)
      ? collection.map((item, index) => scalar(item, place.item(index)))
      : mapFields(collection as Fields, (item, name) => scalar(item, place.field(name)));
  }

  private scalars(text: string, { kinds, isInt64 }: Place): unknown[] {
    const isBig = isInt64 && LONG_INTEGER.test(text) && !Number.isSafeInteger(Number(text));
    if (!isBig) return scalarsIn(text, kinds);
    this.hasBigInts = true;
    return [...scalarsIn(text, kinds & KIND.string), BigInt(text)];
  }

  private fits(reading: unknown, { nodes }: Place): boolean {
    const kind = kindOf(reading);
    const validators = this.hasBigInts ? this.validators.forBigInts : this.validators;
    return nodes.some(
      (node) => kindsAskedBy(node) & kind && validators.testOf(node)(reading) === undefined,
    );
  }
}

/** Whether fields such as `id[0]` and `id[1]` stand for a list. */
function isList(fields: Fields, kinds: number): boolean {
  if ((kinds & NESTED) === KIND.object) return false;
  const names = Object.keys(fields);
  const isIndex = (name: string, at: number): boolean =>
    (kinds & NESTED) === KIND.array ? INDEX.test(name) : name === String(at);
  return names.length > 0 && names.every(isIndex);
}

export function mapFields(
  given: Fields,
  change: (value: unknown, name: string) => unknown,
): Fields {
  const fields: Fields = {};
  for (const name of Object.keys(given)) {
    const value = name === '__proto__' ? undefined : change(given[name], name);
    if (value !== undefined) fields[name] = value;
  }
  return fields;
}

function parseJson(text: string, name: string): unknown {
  let value: unknown;
  try {
    value = JSON.parse(text);
  } catch {
    throw misspelled(name, 'must be JSON');
  }
  assertShallow(value);
  return value;
}

function assertShallow(parameter: unknown): void {
  if (isTooDeep(parameter, MAX_DEPTH - 1)) throw new Stop(TOO_DEEP);
}

function misspelled(name: string, message: string): Stop {
  return new Stop({ path: [name], rule: 'style', message });
}

/** A checkbox is often sent beside a hidden input of its name, which says false. */
function isCheckedBox(texts: readonly unknown[], kinds: number): boolean {
  if (texts.length !== 2 || (kinds & ~KIND.null) !== KIND.boolean) return false;
  const flags = texts.flatMap((text) => scalarsIn(String(text), KIND.boolean));
  return flags.includes(true) && flags.includes(false);
}
