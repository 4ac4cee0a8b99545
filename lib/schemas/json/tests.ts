import type { UnionCheck } from './discriminator';
import type { Condition, Node, Test, Union } from './node';
import type { Shapes } from './shapes';

/** The tests of a document's nodes, which those of other nodes call. */
export interface Tests {
  readonly shapes: Shapes;
  readonly takesBigInts: boolean;
  testOf(node: Node): Test;
  union(union: Union): UnionCheck;
  conditionTest(condition: Condition): Test;
}
