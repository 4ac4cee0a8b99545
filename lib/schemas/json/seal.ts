import { MAX_DEPTH } from '../depth';
import type { AjvSchema } from './ajv';
import { KIND, NESTED, possibleKinds } from './kinds';
import { namesIn, NOTHING, valuesOf, type Node } from './node';
import type { Shape } from './shapes';
import { suitAjv, type Translation } from './translate';

/** Shared definitions are written out at each use, which must not go on for ever. */
const MAX_PLACES = 500;

/**
 * Most schemas are a tree with a type at every place, once `allOf` and `$ref` are merged. Closing
 * such a one changes nothing else about its meaning, and it bounds the depth of what it accepts, so
 * ajv's one pass checks it all. Gives the closed schema, or nothing for any other kind.
 */
export function seal(root: Shape, translation: Translation): AjvSchema | undefined {
  let places = 0;

  function sealPlace(shape: Shape, room: number): AjvSchema | undefined {
    const { nodes } = shape;
    if (++places > MAX_PLACES || shape.isReadOnly || nodes.includes(NOTHING)) return undefined;
    const nested = nodes.reduce((kinds, node) => kinds & possibleKinds(node), NESTED);
    if (nested === 0) {
      const outermost = nodes.filter((node) => !nodes.some(({ all }) => all.includes(node)));
      return allOf(outermost.map((node) => translation.inner(node)));
    }
    if (room === 0 || nested === NESTED || shape.choices.length > 0) return undefined;
    if (!nodes.every(isPlain)) return undefined;
    const schema = allOf(nodes.map((node) => translation.rulesOf(node)));
    if (nested === KIND.array) {
      schema.items = sealPlace(shape.item(0), room - 1);
      return schema.items === undefined ? undefined : schema;
    }
    const names = [...new Set(nodes.flatMap(namesIn))];
    if (shape.isOpen || !suitAjv(names)) return undefined;
    const fields: [string, AjvSchema][] = [];
    for (const name of names) {
      const field = sealPlace(shape.field(name) as Shape, room - 1);
      if (field === undefined) return undefined;
      fields.push([name, field]);
    }
    return { ...schema, properties: Object.fromEntries(fields), additionalProperties: false };
  }

  return sealPlace(root, MAX_DEPTH);
}

function allOf(members: AjvSchema[]): Record<string, unknown> {
  const [first] = members;
  return members.length === 1 && typeof first === 'object' ? first : { allOf: members };
}

function isPlain(node: Node): boolean {
  const forObjects = node.patternProperties ?? node.propertyNames ?? node.unevaluatedProperties;
  const forArrays = node.prefixItems ?? node.contains ?? node.unevaluatedItems;
  return !(forObjects ?? forArrays ?? node.not ?? node.refinements ?? valuesOf(node));
}
