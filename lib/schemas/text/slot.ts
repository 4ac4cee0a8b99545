import { declaredKinds, KIND, unite } from '../json/kinds';
import { branchesOf, namesIn, reach, schemasOfField, schemasOfItem, type Node } from '../json/node';
import { BOUNDS } from '../json/value-tests';

/** A recursive schema has no end of places, and callers choose which are visited. */
const MAX_KEPT_DEPTH = 3;

const NO_NAMES: ReadonlySet<string> = new Set();

/** Many routes share a parameter, and so its slot. */
const slotsOfOne = new WeakMap<Node, Slot>();

/** Every subschema that may describe one place in a query, whichever branches the value takes. */
export class Slot {
  readonly nodes: readonly Node[];
  /** The kinds of value that any of them asks for. */
  readonly kinds: number;
  readonly style: Node['style'];
  /** The fields that any of them lists. */
  readonly names: ReadonlySet<string>;
  private readonly hasPatterns: boolean;
  private readonly tupleLength: number;
  private fields?: Map<string, Slot>;
  private otherFields?: Slot;
  private readonly items: Slot[] = [];

  constructor(
    start: readonly Node[],
    private readonly depth = 0,
  ) {
    const nodes = (this.nodes = reach(start, branchesOf));
    this.kinds = unite(nodes.map(kindsAskedBy));
    this.style = nodes.find((node) => node.style)?.style;
    const names = nodes.flatMap(namesIn);
    this.names = names.length > 0 ? new Set(names) : NO_NAMES;
    this.hasPatterns = nodes.some((node) => node.patternProperties);
    this.tupleLength = Math.max(0, ...nodes.map((node) => node.prefixItems?.length ?? 0));
  }

  field(name: string): Slot {
    const known = this.fields?.get(name);
    if (known) return known;
    const isOther = !this.names.has(name);
    if (isOther && this.otherFields) return this.otherFields;
    const slot = this.inner((node) => schemasOfField(node, name), 'unevaluatedProperties');
    if (this.depth >= MAX_KEPT_DEPTH) return slot;
    if (!isOther) (this.fields ??= new Map()).set(name, slot);
    else if (!this.hasPatterns) this.otherFields = slot;
    return slot;
  }

  item(index: number): Slot {
    const place = Math.min(index, this.tupleLength);
    return (this.items[place] ??= this.inner((n) => schemasOfItem(n, place), 'unevaluatedItems'));
  }

  private inner(
    find: (node: Node) => Node[],
    otherwise: 'unevaluatedItems' | 'unevaluatedProperties',
  ): Slot {
    const found = this.nodes.flatMap(find);
    const start = found.length > 0 ? found : this.nodes.flatMap((node) => node[otherwise] ?? []);
    if (start.length !== 1) return new Slot(start, this.depth + 1);
    if (!slotsOfOne.has(start[0])) slotsOfOne.set(start[0], new Slot(start));
    return slotsOfOne.get(start[0]) as Slot;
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
