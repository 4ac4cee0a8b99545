import type { Problem } from '../schema';
import { isNested, KIND, kindOf, possibleKinds } from './kinds';
import { membersOf, requiredBy, valuesOf, type Node, type Test, type Union } from './node';
import { ownField } from './pointer';
import { NOT_IN_ENUM } from './value-tests';
import { remembering, spend } from './work';

/** Among more options than this, an object is first matched by the fields that each requires. */
const FEW = 4;
const OPTIONS_PER_STEP = 16;

interface Option {
  readonly node: Node;
  readonly test: Test;
  readonly required: readonly string[];
}

/** The options that can fit one kind of value. */
interface Candidates {
  readonly all: readonly Option[];
  /** The field whose value tells objects' options apart, such as `type`. */
  readonly tag?: string;
  /** The options for each value of the tag, or of a scalar itself. */
  readonly byValue: ReadonlyMap<unknown, readonly Option[]>;
  /** The options for any other value. */
  readonly others: readonly Option[];
}

/** `anyOf` or `oneOf`. It tries only the options that a value's kind and tag leave possible. */
export class UnionTest {
  private readonly byKind: Candidates[] = [];

  constructor(
    private readonly union: Union,
    private readonly testOf: (node: Node) => Test,
  ) {}

  readonly test: Test = remembering((value) => {
    const { keyword } = this.union;
    const options = this.optionsFor(value);
    let matches = 0;
    let best: Problem | undefined;
    for (const { test } of options) {
      const problem = test(value);
      if (problem === undefined) {
        if (keyword === 'anyOf') return undefined;
        if (++matches > 1) return this.mismatch();
      } else if (best === undefined || weightOf(problem) > weightOf(best)) {
        best = problem;
      }
    }
    if (matches === 1) return undefined;
    if (best) return options.length === 1 || best.path.length > 0 ? best : this.mismatch();
    const { tag } = this.byKind[kindOf(value)];
    return tag === undefined
      ? this.mismatch()
      : { path: [tag], rule: 'enum', message: NOT_IN_ENUM };
  });

  /** The options that fit a value which has passed `test`. */
  branchesTaken(value: unknown): Node[] {
    const options = this.optionsFor(value);
    if (options.length === 1) return [options[0].node];
    return options.filter(({ test }) => test(value) === undefined).map(({ node }) => node);
  }

  private optionsFor(value: unknown): readonly Option[] {
    const kind = kindOf(value);
    const { all, tag, byValue, others } = (this.byKind[kind] ??= this.candidatesOf(kind));
    if (all.length === 1 && tag === undefined) return all;
    const key = tag === undefined ? value : ownField(value, tag);
    const options = key === undefined ? all : (byValue.get(key) ?? others);
    return kind === KIND.object && options.length > FEW
      ? withRequired(options, value as object)
      : options;
  }

  private candidatesOf(kind: number): Candidates {
    const all = this.union.options
      .filter((node) => possibleKinds(node) & kind)
      .map((node) => ({
        node,
        test: this.testOf(node),
        required: membersOf(node).flatMap(requiredBy),
      }));
    const tags = all.map(({ node }) => (kind === KIND.object ? tagsOf(node) : undefined));
    const tag = all.length > 1 ? bestTag(tags) : undefined;
    const byValue = new Map<unknown, Option[]>();
    const others: Option[] = [];
    all.forEach((option, index) => {
      const values = tag === undefined ? fixedValues(option.node) : tags[index]?.get(tag);
      if (values === undefined) {
        for (const options of [others, ...byValue.values()]) options.push(option);
      }
      for (const value of new Set(values)) {
        byValue.set(value, [...(byValue.get(value) ?? others), option]);
      }
    });
    return { all, tag, byValue, others };
  }

  private mismatch(): Problem {
    const { keyword } = this.union;
    const count = keyword === 'anyOf' ? 'a' : 'exactly one';
    return { path: [], rule: keyword, message: `must match ${count} schema in ${keyword}` };
  }
}

/** The options whose required fields are there. If there is none, the first will say what is not. */
function withRequired(options: readonly Option[], value: object): readonly Option[] {
  spend(Math.floor(options.length / OPTIONS_PER_STEP));
  const has = (name: string): boolean => Object.hasOwn(value, name);
  const left = options.filter(({ required }) => required.every(has));
  return left.length > 0 ? left : [options[0]];
}

/** The deepest problem says the most. A failed `const` shows that its option was not meant. */
function weightOf({ path, rule }: Problem): number {
  return path.length - (rule === 'const' ? 0.5 : 0);
}

/** The scalars that a node is limited to, if it is. */
function fixedValues(node: Node): readonly unknown[] | undefined {
  return membersOf(node)
    .map(valuesOf)
    .filter((values) => values !== undefined && !values.some(isNested))
    .sort((a = [], b = []) => a.length - b.length)[0];
}

/** The fields that a node limits to some scalars. */
function tagsOf(node: Node): Map<string, readonly unknown[]> {
  const tags = new Map<string, readonly unknown[]>();
  for (const { properties } of membersOf(node)) {
    for (const [name, field] of properties ?? []) {
      const values = fixedValues(field);
      if (values && values.length < (tags.get(name)?.length ?? Infinity)) tags.set(name, values);
    }
  }
  return tags;
}

/** The field that most options limit, each to the fewest values. */
function bestTag(options: readonly (ReturnType<typeof tagsOf> | undefined)[]): string | undefined {
  const scores = new Map<string, number>();
  const seen = new Set<string>();
  for (const tags of options) {
    for (const [name, values] of tags ?? []) {
      const key = JSON.stringify([name, values]);
      if (!seen.has(key)) scores.set(name, (scores.get(name) ?? 0) + 1 + 1 / (1 + values.length));
      seen.add(key);
    }
  }
  return [...scores].sort((a, b) => b[1] - a[1])[0]?.[0];
}
