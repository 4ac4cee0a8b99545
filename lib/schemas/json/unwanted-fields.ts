import type { Problem } from '../schema';
import { UNKNOWN_FIELD, within } from './ajv';
import { isNested } from './kinds';
import type { Shape } from './shapes';

/**
 * Finds, in a valid value, a field that is read-only or, if `refusesUnknown`, one that no
 * applicable subschema mentions.
 *
 * This is a walk of its own, because closing the schema itself would change its meaning: one
 * `allOf` branch would refuse another's fields, and `not` and `oneOf` would flip.
 */
export function findUnwantedField(
  value: object,
  outer: Shape,
  refusesUnknown: boolean,
): Problem | undefined {
  if (outer.nodes.length === 0) return undefined;
  const shape = outer.narrow(value);
  if (Array.isArray(value)) {
    for (let i = 0; i < value.length; i++) {
      const item: unknown = value[i];
      const problem = isNested(item) && findUnwantedField(item, shape.item(i), refusesUnknown);
      if (problem) return within([i], problem);
    }
    return undefined;
  }
  for (const name in value) {
    const field = shape.field(name);
    if (field === undefined && refusesUnknown && !shape.isOpen) {
      return { path: [name], rule: 'additionalProperties', message: UNKNOWN_FIELD };
    }
    if (field?.isReadOnly) return { path: [name], rule: 'readOnly', message: 'is read-only' };
    const inner = (value as Record<string, unknown>)[name];
    if (!isNested(inner)) continue;
    const problem = findUnwantedField(inner, field ?? shape.otherField(name), refusesUnknown);
    if (problem) return within([name], problem);
  }
  return undefined;
}
