import { show } from '../support/errors';
import { isRecord } from '../support/options';

export type Node = boolean | { readonly [keyword: string]: unknown };

/** A schema in 2020-12 form with no `$id`, whose every `$ref` is `#/$defs/<key of defs>`. */
export interface FlatSchema {
  readonly root: Node;
  readonly defs: Record<string, Node>;
}

export const REF_PREFIX = '#/$defs/';

const BASE = 'https://schema.invalid/';
const REFS = ['$ref', '$dynamicRef', '$recursiveRef'];
const HOLDS_SCHEMAS =
  /^(not|if|then|else|(all|any|one)Of|items|(prefix|additional|unevaluated)Items|contains|contentSchema|propertyNames|(additional|unevaluated)Properties)$/;
const HOLDS_MAP =
  /^(properties|patternProperties|dependentSchemas|dependencies|\$defs|definitions)$/;
/** Keywords that have done their work once references are resolved, and OpenAPI's annotations. */
const DROPPED =
  /^(\$(id|schema|anchor|dynamicAnchor|recursiveAnchor|defs)|definitions|components|example|discriminator|externalDocs|xml|x-.*)$/;

/**
 * Resolves references once, so that ajv and the search for unknown fields follow the same ones, and
 * so that an `$id` may appear in any number of routes, or twice in one.
 */
export function flatten(source: Node): FlatSchema {
  const located = new Map<string, Node>([[BASE, source]]);
  const bases = new Map<unknown, string>();
  const keys = new Map<Node, string>();
  const defs: Record<string, Node> = {};

  function locate(node: unknown, outerBase: string): unknown {
    if (!isRecord(node)) return node;
    const id = new URL(typeof node.$id === 'string' ? node.$id : '#', outerBase);
    const base = id.href.split('#')[0];
    const anchors = [id.hash.slice(1), node.$anchor, node.$dynamicAnchor].filter(Boolean);
    for (const address of [base, ...anchors.map((anchor) => `${base}#${String(anchor)}`)]) {
      if (!located.has(address)) located.set(address, node);
    }
    bases.set(node, base);
    for (const [keyword, value] of Object.entries(node)) {
      mapSchemas(keyword, value, (inner) => locate(inner, base));
    }
    return node;
  }

  function refer(ref: string, outerBase: string): string {
    const [base, fragment = ''] = new URL(ref, outerBase).href.split('#');
    const isAnchor = /^[^/]/.test(fragment);
    const target = isAnchor
      ? located.get(`${base}#${fragment}`)
      : point(located.get(base), fragment);
    if (target === undefined) throw new Error(`$ref ${show(ref)} points to nothing in this schema`);
    if (!keys.has(target)) {
      const key = String(keys.size);
      keys.set(target, key);
      defs[key] = copy(target, base) as Node;
    }
    return REF_PREFIX + keys.get(target);
  }

  function copy(node: unknown, outerBase: string): unknown {
    if (!isRecord(node)) return node;
    const base = bases.get(node) ?? outerBase;
    const entries = Object.entries(modern(node)).filter(([keyword]) => !DROPPED.test(keyword));
    return Object.fromEntries(
      entries.map(([keyword, value]) =>
        REFS.includes(keyword)
          ? ['$ref', refer(String(value), base)]
          : [keyword, mapSchemas(keyword, value, (inner) => copy(inner, base))],
      ),
    );
  }

  locate(source, BASE);
  return { root: copy(source, BASE) as Node, defs };
}

/** A keyword's value, with `change` applied to each schema in it. */
export function mapSchemas(
  keyword: string,
  value: unknown,
  change: (schema: unknown) => unknown,
): unknown {
  if (HOLDS_SCHEMAS.test(keyword)) return Array.isArray(value) ? value.map(change) : change(value);
  if (!HOLDS_MAP.test(keyword) || !isRecord(value)) return value;
  return Object.fromEntries(Object.entries(value).map(([name, inner]) => [name, change(inner)]));
}

/** Respells draft-07's tuples. */
function modern(node: Record<string, unknown>): Record<string, unknown> {
  if ('$async' in node) throw new Error('$async is not supported; use a Standard Schema');
  const { items, additionalItems, ...rest } = node;
  if (Array.isArray(items)) return { ...rest, prefixItems: items, items: additionalItems ?? true };
  return items === undefined ? rest : { ...rest, items };
}

function point(document: Node | undefined, pointer: string): Node | undefined {
  let node: unknown = document;
  for (const step of splitPointer(decodeURIComponent(pointer))) {
    node = (node as Record<string, unknown> | undefined)?.[step];
  }
  return isRecord(node) || typeof node === 'boolean' ? node : undefined;
}

export function splitPointer(pointer: string): string[] {
  const steps = pointer.split('/').slice(1);
  return steps.map((step) => step.replaceAll('~1', '/').replaceAll('~0', '~'));
}
