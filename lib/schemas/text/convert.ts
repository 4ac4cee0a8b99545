import { isRecord } from '../../support/options';
import { isTooDeep, MAX_DEPTH, TOO_DEEP } from '../depth';
import { isNested, KIND, kindOf, NESTED } from '../json/kinds';
import type { Validators } from '../json/validators';
import { Stop } from '../json/work';
import { scalarsIn } from './scalars';
import { kindsAskedBy, type Slot } from './slot';
import { collectionsIn, cookiesIn, withoutPrefix, type Style } from './styles';

export type Fields = Record<string, unknown>;

/** HTTP's own way to write a list in a header. */
const HEADER_LIST: Style = { name: 'simple', explode: false };

/**
 * Turns the texts of a query, a path or headers into the values that their schema asks for. A text
 * that spells no such value stays as it is, for the check to refuse.
 */
export class Conversion {
  /** Whether some text spelled several values that its subschemas accept. */
  wasAmbiguous = false;

  /** @param prefersText Whether such a text stays text. */
  constructor(
    private readonly validators: Validators,
    private readonly areHeaders: boolean,
    private readonly prefersText: boolean,
  ) {}

  parameters(given: Fields, root: Slot): Fields {
    return mapFields(given, (value, name) => this.parameter(value, root.field(name), name));
  }

  private parameter(value: unknown, slot: Slot, name: string): unknown {
    if (isNested(value)) assertShallow(value);
    const style = slot.style ?? (this.areHeaders ? HEADER_LIST : undefined);
    if (style === undefined) return this.value(value, slot);
    if (Array.isArray(value) && slot.kinds & KIND.array && style.name !== 'json') {
      // A list may be both repeated and delimited.
      const split = (item: unknown): unknown =>
        typeof item === 'string' ? collectionsIn(item, KIND.array, name, style)[0] : [item];
      return this.value(slot.item(0).kinds & KIND.array ? value : value.flatMap(split), slot);
    }
    if (typeof value !== 'string') return style.name === 'json' ? value : this.value(value, slot);
    if (style.name === 'json') return parseJson(value, name);
    if (style.name === 'cookie') return this.parameters(cookiesIn(value) as Fields, slot);
    const text = withoutPrefix(value, slot.kinds, name, style);
    if (text === undefined) throw misspelled(name, `must be in the ${style.name} style`);
    return this.text(text, slot, name, style);
  }

  private value(value: unknown, slot: Slot): unknown {
    const { kinds } = slot;
    if (slot.nodes.length === 0) return value;
    if (typeof value === 'string') return this.text(value, slot);
    if (Array.isArray(value)) {
      const isForOne = value.length === 1 && kinds !== 0 && !(kinds & KIND.array);
      if (isForOne) return this.value(value[0], slot);
      return value.map((item, index) => this.value(item, slot.item(index)));
    }
    if (isRecord(value)) {
      return mapFields(value, (item, name) => this.value(item, slot.field(name)));
    }
    // An earlier schema, or the app's own query parser, has made a value of it.
    if (kinds === 0 || kinds & kindOf(value) || value === null || value === undefined) return value;
    return this.text(String(value), slot);
  }

  private text(text: string, slot: Slot, name = '', style?: Style): unknown {
    const { kinds } = slot;
    if (kinds === KIND.string || kinds === 0) return text;
    const readings = scalarsIn(text, kinds);
    if (kinds & NESTED) {
      for (const collection of collectionsIn(text, kinds, name, style)) {
        readings.push(this.collection(collection, slot));
      }
    }
    if (readings.length <= 1) return readings.length === 0 ? text : readings[0];
    const fitting = readings.filter((reading) => this.fits(reading, slot));
    if (fitting.length === 0) return readings.find((reading) => reading !== text);
    this.wasAmbiguous ||= fitting.length > 1;
    return fitting[this.prefersText || fitting.length === 1 ? 0 : 1];
  }

  /** A list or an object that was one text. Its items are scalars, or it could nest for ever. */
  private collection(collection: object, slot: Slot): object {
    const scalar = (item: unknown, inner: Slot): unknown => {
      const text = this.areHeaders ? (item as string).trim() : (item as string);
      const readings = scalarsIn(text, inner.kinds);
      if (readings.length <= 1) return readings.length === 0 ? text : readings[0];
      const at = readings.findIndex((reading) => this.fits(reading, inner));
      return readings[Math.max(at, 0)];
    };
    return Array.isArray(collection)
      ? collection.map((item, index) => scalar(item, slot.item(index)))
      : mapFields(collection as Fields, (item, name) => scalar(item, slot.field(name)));
  }

  private fits(reading: unknown, { nodes }: Slot): boolean {
    const kind = kindOf(reading);
    return nodes.some(
      (node) => kindsAskedBy(node) & kind && this.validators.testOf(node)(reading) === undefined,
    );
  }
}

function mapFields(given: Fields, change: (value: unknown, name: string) => unknown): Fields {
  const fields: Fields = {};
  for (const name of Object.keys(given)) {
    if (name !== '__proto__') fields[name] = change(given[name], name);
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
