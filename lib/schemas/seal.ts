import { isRecord } from '../support/options';
import { MAX_DEPTH } from './depth';
import type { Node } from './flatten';

/** Keywords through which several subschemas, or ones unknown until run time, can meet. */
const COMBINING =
  /^(\$ref|(all|any|one)Of|not|if|dependen|patternProperties|prefixItems|contains|unevaluated|uniqueItems)/;

/**
 * Most schemas are a plain tree with a type at every place. Closing such a one changes nothing else
 * about its meaning, and it bounds the depth of what it accepts, so ajv's one pass checks it all.
 * Gives the closed schema, or nothing for any other kind.
 */
export function seal(node: unknown, room = MAX_DEPTH): Node | undefined {
  if (!isRecord(node) || node.type === undefined) return undefined;
  if (Object.keys(node).some((keyword) => COMBINING.test(keyword))) return undefined;
  const types = [node.type].flat();
  const [isObject, isArray] = [types.includes('object'), types.includes('array')];
  if (!isObject && !isArray) return node;
  if (room === 0 || (isObject && isArray) || 'const' in node || 'enum' in node) return undefined;
  if (isObject) return sealObject(node, room);
  const items = seal(node.items, room - 1);
  return items && { ...node, items };
}

function sealObject(node: Record<string, unknown>, room: number): Node | undefined {
  const { properties = {}, required = [], additionalProperties = false } = node;
  if (additionalProperties !== false || !isRecord(properties) || !Array.isArray(required)) return;
  if (!required.every((name) => Object.hasOwn(properties, name))) return;
  const sealed = Object.entries(properties).map(([name, inner]) => [name, seal(inner, room - 1)]);
  if (sealed.some(([, inner]) => inner === undefined)) return;
  return { ...node, properties: Object.fromEntries(sealed), additionalProperties };
}
