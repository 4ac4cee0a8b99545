import { membersOf, nodeWith, requiredBy, type Node } from './node';

export function isReadOnly(node: Node): boolean {
  return membersOf(node).some((member) => member.isReadOnly);
}

/** Stops a node from requiring a read-only field, whichever of its parts says either. */
export function excuseReadOnly(node: Node): void {
  const names = new Set<string>();
  for (const { properties } of membersOf(node)) {
    for (const [name, field] of properties ?? []) if (isReadOnly(field)) names.add(name);
  }
  if (names.size > 0) Object.assign(node, withoutRequired(node, names, new Map()));
}

/** Other schemas may share a part, so a part that changes is copied. */
function withoutRequired(node: Node, names: Set<string>, copies: Map<Node, Node>): Node {
  const known = copies.get(node);
  if (known) return known;
  let hasChanged = requiredBy(node).some((name) => names.has(name));
  const excuse = (part: Node): Node => {
    const copy = withoutRequired(part, names, copies);
    hasChanged ||= copy !== part;
    return copy;
  };
  const copy = nodeWith({
    ...node,
    rules: { ...node.rules, required: requiredBy(node).filter((name) => !names.has(name)) },
    all: node.all.map(excuse),
    unions: node.unions.map((union) => ({ ...union, options: union.options.map(excuse) })),
    conditions: node.conditions.map((condition) => ({
      if: condition.if,
      then: excuse(condition.then),
      else: excuse(condition.else),
    })),
  });
  copies.set(node, hasChanged ? copy : node);
  return hasChanged ? copy : node;
}
