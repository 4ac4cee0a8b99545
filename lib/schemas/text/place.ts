import { declaredKinds, KIND, unite } from '../json/kinds';
import { branchesOf, namesIn, reach, schemasOfField, schemasOfItem, type Node } from '../json/node';
import { BOUNDS } from '../json/value-tests';

/** A recursive schema has no end of places, and callers choose which are visited. */
const MAX_KEPT_DEPTH = 3;

const NO_NAMES: ReadonlySet<string> = new Set();

/** Many routes share a parameter, and so its place. */
const placesOfOne = new WeakMap<Node, Place>();

/** Every subschema that may describe one place in a query or a form, whichever branches the value takes. */
export class Place {
  readonly nodes: readonly Node[];
  /** The kinds of value that any of them asks for. */
  readonly kinds: number;
  readonly style: Node['style'];
  readonly isInt64: boolean;
  /** The fields that any of them lists. */
  readonly names: ReadonlySet<string>;
  private readonly hasPatterns: boolean;
  readonly tupleLength: number;
  private fields?: Map<string, Place>;
  private otherFields?: Place;
  private readonly items: Place[] = [];

  constructor(
    start: readonly Node[],
    private readonly depth = 0,
  ) {
    const nodes = (this.nodes = reach(start, branchesOf));
    this.kinds = unite(nodes.map(kindsAskedBy));
    this.style = nodes.find((node) => node.style)?.style;
    this.isInt64 = nodes.some((node) => node.rules.format === 'int64');
    const names = nodes.flatMap(namesIn);
    this.names = names.length > 0 ? new Set(names) : NO_NAMES;
    this.hasPatterns = nodes.some((node) => node.patternProperties);
    this.tupleLength = Math.max(0, ...nodes.map((node) => node.prefixItems?.length ?? 0));
  }

  field(name: string): Place {
    const known = this.fields?.get(name);
    if (known) return known;
    const isOther = !this.names.has(name);
    if (isOther && this.otherFields) return this.otherFields;
    const place = this.inner((node) => schemasOfField(node, name), 'unevaluatedProperties');
    if (this.depth >= MAX_KEPT_DEPTH) return place;
    if (!isOther) (this.fields ??= new Map()).set(name, place);
    else if (!this.hasPatterns) this.otherFields = place;
    return place;
  }

  item(index: number): Place {
    const at = Math.min(index, this.tupleLength);
    return (this.items[at] ??= this.inner((n) => schemasOfItem(n, at), 'unevaluatedItems'));
  }

  private inner(
    find: (node: Node) => Node[],
    otherwise: 'unevaluatedItems' | 'unevaluatedProperties',
  ): Place {
    const found = this.nodes.flatMap(find);
    const start = found.length > 0 ? found : this.nodes.flatMap((node) => node[otherwise] ?? []);
    if (start.length !== 1) return new Place(start, this.depth + 1);
    if (!placesOfOne.has(start[0])) placesOfOne.set(start[0], new Place(start));
    return placesOfOne.get(start[0]) as Place;
  }
}

/** With no `type`, a subschema's keywords still show what it is about. */
export function kindsAskedBy(node: Node): number {
  const declared = declaredKinds(node);
  if (declared !== 0) return declared;
  const isNumeric = [...BOUNDS, 'multipleOf'].some((rule) => rule in node.rules);
  return (
    (isNumeric ? KIND.number : 0) |
    ((node.items ?? node.prefixItems) ? KIND.array : 0) |
    (node.properties ? KIND.object : 0)
  );
}
