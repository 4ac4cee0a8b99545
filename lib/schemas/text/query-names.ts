import { isRecord } from '../../support/options';
import { KIND, NESTED } from '../json/kinds';
import { ownField } from '../json/pointer';
import { addAt, pathOf } from './brackets';
import type { Fields } from './convert';
import type { Place } from './place';

/**
 * Query parsers differ over names such as `id[]` and `filter[size]`: Express 4 nests them, and
 * Express 5 leaves them as they are. This puts each value under the name that its schema uses, so
 * that no spelling passes unchecked.
 */
export class QueryNames {
  /** The schema's names that have brackets, and the way to each in a nested query. */
  private readonly bracketed: [name: string, path: string[]][];
  /** The objects whose fields are written as parameters of their own. */
  private readonly spread: string[];
  private readonly takesNestedOthers: boolean;

  constructor(private readonly root: Place) {
    const names = [...root.names];
    this.bracketed = names
      .filter((name) => /^[^[]+\[.*\]$/.test(name) && !root.names.has(baseOf(name)))
      .map((name) => [name, name.split(/[[\]]+/).filter(Boolean)]);
    this.spread = names.filter((name) => {
      const { style, kinds } = root.field(name);
      return style?.name === 'form' && style.explode && (kinds & ~KIND.null) === KIND.object;
    });
    this.takesNestedOthers = root.nodes.some(
      (node) => node.patternProperties ?? node.additionalProperties ?? node.unevaluatedProperties,
    );
  }

  /** The query under the schema's names. `given` is left as it is. */
  arrange(given: Fields): Fields {
    let query = this.nest(given);
    for (const [name, path] of this.bracketed) {
      const value = path.reduce<unknown>(ownField, query);
      if (value === undefined) continue;
      const all = Object.hasOwn(query, name) ? [query[name], value].flat() : value;
      query = { ...replaced(query, path, undefined), [name]: all };
    }
    for (const name of this.spread) query = this.gather(query, name);
    return query;
  }

  /** Also puts checked values back where the app's parser had them. */
  restore(checked: Fields, given: Fields): Fields {
    let query = checked;
    for (const [name, path] of this.bracketed) {
      if (path.reduce<unknown>(ownField, given) === undefined) continue;
      query = replaced(query, path, checked[name]);
    }
    for (const name of this.spread) {
      const fields = Object.entries(isRecord(checked[name]) ? checked[name] : {});
      const gathered = fields.filter(([field]) => Object.hasOwn(given, field));
      query = { ...Object.fromEntries(gathered), ...query };
    }
    return query;
  }

  /** Indexes become fields, such as `{ 0: 'a' }`, so that a large one takes no room. */
  private nest(given: Fields): Fields {
    const names = Object.keys(given);
    if (!names.some((name) => name.includes('['))) return given;
    const query: Fields = {};
    for (const name of names) {
      const path = name.includes('[') && this.isToNest(name) ? pathOf(name) : [name];
      if (!path.includes('__proto__')) addAt(query, path, given[name]);
    }
    return query;
  }

  private isToNest(name: string): boolean {
    const { root } = this;
    const base = baseOf(name);
    if (root.names.has(name)) return false;
    if (root.names.has(base) || this.bracketed.some(([, path]) => path[0] === base)) return true;
    return this.takesNestedOthers && (root.field(base).kinds & NESTED) !== 0;
  }

  private gather(query: Fields, name: string): Fields {
    if (Object.hasOwn(query, name)) return query;
    const { names } = this.root.field(name);
    const isOwn = (field: string): boolean =>
      !this.root.names.has(field) && (names.size === 0 || names.has(field));
    const fields = Object.entries(query).filter(([field]) => isOwn(field));
    if (fields.length === 0) return query;
    const others = Object.entries(query).filter(([field]) => !isOwn(field));
    return Object.fromEntries([...others, [name, Object.fromEntries(fields)]]);
  }
}

/** `id` for `id[]`, `id[0]` and `[id]`. */
function baseOf(name: string): string {
  return /^\[?([^[\]]*)/.exec(name)?.[1] ?? name;
}

/** A copy with `value` at `path`; or with nothing there, and no object left empty. */
function replaced(fields: Fields, [name, ...rest]: string[], value: unknown): Fields {
  const { [name]: old, ...others } = fields;
  const inner = rest.length === 0 ? value : replaced(isRecord(old) ? old : {}, rest, value);
  const isEmpty =
    inner === undefined || (rest.length > 0 && Object.keys(inner as Fields).length === 0);
  return isEmpty ? others : { ...others, [name]: inner };
}
