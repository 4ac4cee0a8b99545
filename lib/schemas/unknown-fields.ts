import type { Shape } from './shapes';

/**
 * The path to a field that no applicable subschema mentions, if there is one.
 *
 * This is a walk of its own, after ajv's, because closing the schema itself would change its
 * meaning: one `allOf` branch would refuse another's fields, and `not` and `oneOf` would flip.
 */
export function findUnknownField(value: object, outer: Shape): PropertyKey[] | undefined {
  if (outer.nodes.length === 0) return undefined;
  const shape = outer.narrow(value);
  if (Array.isArray(value)) {
    for (let i = 0; i < value.length; i++) {
      const item: unknown = value[i];
      const path = isNested(item) && findUnknownField(item, shape.item(i));
      if (path) return [i, ...path];
    }
    return undefined;
  }
  for (const name in value) {
    const field = shape.field(name);
    if (field === undefined) return [name];
    const inner = (value as Record<string, unknown>)[name];
    const path = isNested(inner) && findUnknownField(inner, field);
    if (path) return [name, ...path];
  }
  return undefined;
}

export function isNested(value: unknown): value is object {
  return typeof value === 'object' && value !== null;
}
