import { show } from '../../support/errors';
import { isRecord } from '../../support/options';
import { ANYTHING, branchesOf, Node, nodeWith, NOTHING } from './node';
import type { Condition, Refinement } from './node';
import { errorAt } from './pointer';
import { excuseReadOnly } from './read-only';
import type { Location, References } from './references';
import { readPattern, readRules, type Dialect } from './rules';

type Keywords = Record<string, unknown>;

const REFERENCES = ['$ref', '$dynamicRef', '$recursiveRef'] as const;
const UNIONS = ['anyOf', 'oneOf'] as const;
const SINGLE = [
  'not',
  'additionalProperties',
  'unevaluatedProperties',
  'propertyNames',
  'unevaluatedItems',
  'contains',
] as const;

const NULL = nodeWith('#', { rules: { type: ['null'] } });

/**
 * Turns schemas into nodes, and throws at whatever cannot be checked. This is all the work that
 * set-up does. A subschema that it has met before, in any schema, is not read again.
 */
export class Reader {
  private readonly nodes = new Map<string, Map<object, Node>>();
  /** A queue in place of recursion, since a chain of references may be thousands long. */
  private unread: [Node, Location][] = [];
  private readonly loopFree = new Set<Node>();

  constructor(private readonly dialect: Dialect) {}

  /** @param areParameters Whether the schema's fields are parameters, which are never read-only. */
  read(location: Location, references: References, areParameters = false): Node {
    const root = this.nodeAt(location);
    try {
      for (const [node, at] of this.unread) this.fill(node, at, references);
      const added = this.unread.map(([node]) => node);
      for (const node of added) this.assertNoLoop(node);
      if (this.dialect.openapi) {
        for (const node of added) if (node !== root || !areParameters) excuseReadOnly(node);
      }
      return root;
    } catch (error) {
      this.nodes.clear(); // Some are half read.
      throw error;
    } finally {
      this.unread = [];
    }
  }

  private nodeAt(location: Location): Node {
    const { source, place, base } = location;
    if (typeof source === 'boolean') return source ? ANYTHING : NOTHING;
    if (!isRecord(source)) throw errorAt(place, `a schema is expected, not ${show(source)}`);
    let nodes = this.nodes.get(base);
    if (nodes === undefined) this.nodes.set(base, (nodes = new Map()));
    let node = nodes.get(source);
    if (node === undefined) {
      nodes.set(source, (node = new Node(place)));
      this.unread.push([node, location]);
    } else {
      node.isShared = true;
    }
    return node;
  }

  private fill(outer: Node, location: Location, references: References): void {
    const source = this.keywordsOf(location.source as Keywords);
    const { place } = location;
    let node = outer;
    if (source.nullable === true && source.type === undefined) {
      node = new Node(place);
      outer.unions = [{ keyword: 'anyOf', options: [NULL, node] }];
    }
    outer.isReadOnly = this.dialect.openapi !== undefined && source.readOnly === true;
    if (typeof source['x-style'] === 'string') {
      outer.style = { name: source['x-style'], explode: source['x-explode'] === true };
    }
    node.rules = readRules(source, place, this.dialect);
    node.refinements = source['~refine'] as Refinement[] | undefined;

    const one = (keyword: string): Node | undefined =>
      source[keyword] === undefined ? undefined : this.nodeAt(references.step(location, keyword));
    const entries = (keyword: string): [string, Node][] => {
      if (source[keyword] === undefined) return [];
      const holder = references.step(location, keyword);
      return Object.entries(source[keyword] as Keywords)
        .filter(([, inner]) => keyword !== 'dependencies' || !Array.isArray(inner))
        .map(([name]) => [name, this.nodeAt(references.step(holder, name))]);
    };
    const list = (keyword: string): Node[] => entries(keyword).map(([, inner]) => inner);

    for (const keyword of REFERENCES) {
      if (source[keyword] === undefined) continue;
      const target = references.resolve(keyword, source[keyword] as string, location);
      const found = this.nodeAt(target);
      found.isShared = true;
      node.all = [...node.all, found];
      (node.references ??= []).push(target.place);
    }
    if (source.allOf) node.all = [...node.all, ...list('allOf')];
    for (const keyword of UNIONS) {
      if (source[keyword]) node.unions = [...node.unions, { keyword, options: list(keyword) }];
    }
    for (const keyword of SINGLE) node[keyword] = one(keyword);

    if (source.if !== undefined || source.dependentSchemas || source.dependencies) {
      const dependents = [...entries('dependentSchemas'), ...entries('dependencies')];
      const conditions = dependents.map(([name, then]) => ifPresent(name, then));
      const test = one('if');
      if (test) {
        conditions.push({ if: test, then: one('then') ?? ANYTHING, else: one('else') ?? ANYTHING });
      }
      node.conditions = conditions;
    }
    if (source.properties) node.properties = new Map(entries('properties'));
    if (source.patternProperties) {
      node.patternProperties = entries('patternProperties').map(([pattern, inner]) => [
        readPattern(pattern, place),
        inner,
      ]);
    }
    const isDraft7Tuple = Array.isArray(source.items);
    const tuple = isDraft7Tuple ? 'items' : 'prefixItems';
    if (source[tuple]) node.prefixItems = list(tuple);
    node.items = one(isDraft7Tuple ? 'additionalItems' : 'items');
  }

  /** OpenAPI 3.0 ignores what stands beside a `$ref`. Authors mean these two all the same. */
  private keywordsOf(source: Keywords): Keywords {
    if (source.$ref === undefined || !this.dialect.openapi?.startsWith('3.0')) return source;
    return { $ref: source.$ref, nullable: source.nullable, readOnly: source.readOnly };
  }

  private assertNoLoop(node: Node, trail: readonly Node[] = []): void {
    const next = node.not ? [...branchesOf(node), node.not] : branchesOf(node);
    if (next.length === 0 || this.loopFree.has(node)) return;
    if (trail.includes(node)) {
      throw errorAt(node.place, 'the schema includes itself, so no check of it would end');
    }
    const longer = [...trail, node];
    for (const other of next) this.assertNoLoop(other, longer);
    this.loopFree.add(node);
  }
}

function ifPresent(name: string, then: Node): Condition {
  const { place } = then;
  const absent = nodeWith(place, { properties: new Map([[name, NOTHING]]) });
  return { if: nodeWith(place, { not: absent }), then, else: ANYTHING };
}
