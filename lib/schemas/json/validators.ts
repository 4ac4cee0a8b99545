import { compileWithAjv, type AjvSchema } from './ajv';
import type { FormatTable } from './formats';
import { withoutWrapper, type Condition, type Node, type Test, type Union } from './node';
import { Shapes, type Choice } from './shapes';
import { Translation } from './translate';
import { UnionTest } from './unions';
import { remembering } from './work';

/** The tests of one reader's nodes. Each is compiled when a value first reaches it. */
export class Validators {
  readonly shapes = new Shapes((node) => this.choicesOf(node));
  private readonly tests = new Map<Node, Test>();
  private readonly unions = new Map<Union, UnionTest>();
  /** Linked models each list the same options, and one test serves them all. */
  private readonly unionsByOptions = new Map<string, UnionTest>();
  private readonly ids = new Map<Node, number>();

  constructor(private readonly formats: FormatTable) {}

  testOf(node: Node): Test {
    let test = this.tests.get(node);
    if (test === undefined) {
      const target = withoutWrapper(node);
      let compiled: Test | undefined;
      const write = (translation: Translation): AjvSchema => translation.of(node);
      test =
        target === node
          ? remembering((value) => (compiled ??= this.compile(write) as Test)(value))
          : this.testOf(target);
      this.tests.set(node, test);
    }
    return test;
  }

  /** Compiles the schema that `write` gives, if it gives one. */
  compile(write: (translation: Translation) => AjvSchema | undefined): Test | undefined {
    const translation = new Translation(this);
    const schema = write(translation);
    if (schema === undefined) return undefined;
    return compileWithAjv(schema, this.formats, translation.namesInherited);
  }

  union(union: Union): UnionTest {
    let test = this.unions.get(union);
    if (test === undefined) {
      const key = `${union.keyword} ${union.options.map((node) => this.idOf(node)).join()}`;
      test = this.unionsByOptions.get(key) ?? new UnionTest(union, (node) => this.testOf(node));
      this.unionsByOptions.set(key, test);
      this.unions.set(union, test);
    }
    return test;
  }

  conditionTest(condition: Condition): Test {
    const [test, then, otherwise] = [condition.if, condition.then, condition.else].map((node) =>
      this.testOf(node),
    );
    return (value) => (test(value) === undefined ? then : otherwise)(value);
  }

  private choicesOf({ unions, conditions }: Node): Choice[] {
    const choiceOf = (condition: Condition): Choice => {
      const test = this.testOf(condition.if);
      const [holds, fails] = [[condition.if, condition.then], [condition.else]];
      return { branchesTaken: (value) => (test(value) === undefined ? holds : fails) };
    };
    return [...unions.map((union) => this.union(union)), ...conditions.map(choiceOf)];
  }

  private idOf(wrapped: Node): number | undefined {
    const node = wrapped.isReadOnly ? wrapped : withoutWrapper(wrapped);
    if (!this.ids.has(node)) this.ids.set(node, this.ids.size);
    return this.ids.get(node);
  }
}
