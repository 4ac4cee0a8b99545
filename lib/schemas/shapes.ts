import { isRecord } from '../support/options';
import { mapSchemas, REF_PREFIX, type FlatSchema, type Node } from './flatten';

type Keywords = Exclude<Node, boolean>;
type Test = (value: object) => boolean;

/** Subschemas that apply only to some values. */
interface Branch {
  readonly applies: Test;
  readonly nodes: readonly unknown[];
}

/** Callers choose which branches meet, so the shapes kept for reuse are bounded. */
const MAX_SHAPES = 5000;

const listOf = (value: unknown): unknown[] => (Array.isArray(value) ? value : []);
const mapOf = (value: unknown): Record<string, unknown> => (isRecord(value) ? value : {});

/** Works out, for any place in a value, which subschemas of one schema apply there. */
export class Shapes {
  readonly root: Shape;
  private readonly ids = new Map<Keywords, number>();
  private readonly branches = new Map<Keywords, Branch[]>();
  private readonly known = new Map<string, Shape>();

  constructor(
    private readonly schema: FlatSchema,
    private readonly compile: (node: unknown) => Test,
  ) {
    for (const node of [schema.root, ...Object.values(schema.defs)]) this.index(node);
    this.root = this.of([schema.root]);
  }

  /** The shape of `nodes` together with all that they always bring in. */
  of(nodes: readonly unknown[]): Shape {
    const members = new Set<Keywords>();
    const include = (node: unknown): void => {
      if (!isRecord(node) || members.has(node)) return;
      members.add(node);
      if (typeof node.$ref === 'string') {
        include(this.schema.defs[node.$ref.slice(REF_PREFIX.length)]);
      }
      listOf(node.allOf).forEach(include);
    };
    nodes.forEach(include);
    const id = [...members].map((node) => this.ids.get(node)).join();
    let shape = this.known.get(id);
    if (shape === undefined) {
      const branches = [...members].flatMap((node) => this.branches.get(node) ?? []);
      shape = new Shape(this, [...members], branches);
      if (this.known.size < MAX_SHAPES) this.known.set(id, shape);
    }
    return shape;
  }

  private index(node: unknown): void {
    if (!isRecord(node)) return;
    this.ids.set(node, this.ids.size);
    this.branches.set(node, this.branchesOf(node));
    for (const [keyword, value] of Object.entries(node)) {
      mapSchemas(keyword, value, (inner) => this.index(inner));
    }
  }

  private branchesOf(node: Keywords): Branch[] {
    const branches: Branch[] = [...listOf(node.anyOf), ...listOf(node.oneOf)].map((option) => ({
      applies: this.compile(option),
      nodes: [option],
    }));
    if (node.if !== undefined) {
      const holds = this.compile(node.if);
      branches.push({ applies: holds, nodes: [node.if, node.then] });
      branches.push({ applies: (value) => !holds(value), nodes: [node.else] });
    }
    for (const dependents of [node.dependentSchemas, node.dependencies]) {
      for (const [name, dependent] of Object.entries(mapOf(dependents))) {
        branches.push({ applies: (value) => Object.hasOwn(value, name), nodes: [dependent] });
      }
    }
    return branches;
  }
}

/** All the subschemas that apply to one place in a value. */
export class Shape {
  /** Whether an object here may have fields that no subschema names. */
  private readonly isOpen: boolean;
  private readonly names: Set<unknown>;
  private readonly patterns: [RegExp, unknown][][];
  private readonly tupleLength: number;
  private readonly fields = new Map<string, Shape>();
  private readonly items: Shape[] = [];

  constructor(
    private readonly shapes: Shapes,
    readonly nodes: readonly Keywords[],
    private readonly branches: readonly Branch[],
  ) {
    this.isOpen = !nodes.some(describesObject) || nodes.some(allowsOtherFields);
    this.names = new Set(
      nodes.flatMap((node) => [...Object.keys(mapOf(node.properties)), ...listOf(node.required)]),
    );
    this.patterns = nodes.map((node) =>
      Object.entries(mapOf(node.patternProperties)).map(([source, inner]) => [
        new RegExp(source, 'u'),
        inner,
      ]),
    );
    this.tupleLength = Math.max(0, ...nodes.map((node) => listOf(node.prefixItems).length));
  }

  /** This shape with the branches that `value` takes. `decided` have been looked at already. */
  narrow(value: object, decided: readonly Branch[] = []): Shape {
    const { branches } = this;
    if (branches.length === decided.length) return this;
    const taken = branches.filter((branch) => !decided.includes(branch) && branch.applies(value));
    const nodes = [...this.nodes, ...taken.flatMap((branch) => branch.nodes)];
    return this.shapes.of(nodes).narrow(value, branches);
  }

  /** The shape of an object's field. Nothing if the field is unknown. */
  field(name: string): Shape | undefined {
    return this.fields.get(name) ?? this.findField(name);
  }

  item(index: number): Shape {
    const place = Math.min(index, this.tupleLength);
    return (this.items[place] ??= this.inner(
      this.nodes.map((node) => listOf(node.prefixItems)[place] ?? node.items),
      'unevaluatedItems',
    ));
  }

  private findField(name: string): Shape | undefined {
    const matches = this.patterns.map((patterns) =>
      patterns.filter(([pattern]) => pattern.test(name)).map(([, inner]) => inner),
    );
    const isNamed = this.names.has(name);
    if (!isNamed && !this.isOpen && matches.flat().length === 0) return undefined;
    const found = this.nodes.flatMap((node, i) => {
      const properties = mapOf(node.properties);
      const own = Object.hasOwn(properties, name) ? [properties[name], ...matches[i]] : matches[i];
      return own.length > 0 ? own : [node.additionalProperties];
    });
    const shape = this.inner(found, 'unevaluatedProperties');
    if (isNamed) this.fields.set(name, shape);
    return shape;
  }

  private inner(found: readonly unknown[], otherwise: string): Shape {
    const isFound = found.some((node) => node !== undefined);
    return this.shapes.of(isFound ? found : this.nodes.map((node) => node[otherwise]));
  }
}

function describesObject(node: Keywords): boolean {
  const hasFields = 'properties' in node || 'patternProperties' in node;
  return hasFields || [node.type].flat().includes('object');
}

/** `const` and `enum` have already matched the whole object. */
function allowsOtherFields(node: Keywords): boolean {
  const others = node.additionalProperties ?? node.unevaluatedProperties ?? false;
  return others !== false || 'const' in node || 'enum' in node;
}
