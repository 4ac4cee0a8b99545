import { isRecord } from '../../support/options';
import { within, type AjvSchema } from './ajv';
import {
  ANYTHING,
  childrenOf,
  namesIn,
  withoutWrapper,
  NOTHING,
  type Node,
  type Test,
} from './node';
import type { Tests } from './tests';
import { unevaluatedTests } from './unevaluated';
import { splitRules } from './value-tests';
import { spendOnReading } from './work';

type Keywords = Record<string, unknown>;

/** ajv's code looks for each field in turn. Past this many, it is quicker to look up those sent. */
const MAX_FIELDS = 64;
/** Subschemas that lie deeper are called, so that few are compiled before a value needs them. */
const MAX_LEVELS = 4;

const READS_WHOLE_VALUE = /^(pattern|format|uniqueItems|(min|max)(Properties|Length))$/;

/**
 * Writes what ajv is to compile for one node. Unions, and subschemas that several places lead to,
 * become calls: each is then compiled once, if a value ever reaches it, and its results are kept.
 */
export class Translation {
  /** Whether a field has a name that every object inherits, such as `toString`. */
  namesInherited = false;

  /** @param callsFields Whether each field is a call too, which leaves ajv little to compile. */
  constructor(
    private readonly validators: Tests,
    private readonly callsFields: boolean,
  ) {}

  of(node: Node, level = 0): AjvSchema {
    if (node === ANYTHING || node === NOTHING) return node === ANYTHING;
    const schema = this.rulesOf(node);
    const { validators } = this;
    const inner = (child: Node): AjvSchema => this.inner(child, level + 1);
    for (const keyword of ['not', 'additionalProperties', 'propertyNames', 'items'] as const) {
      if (node[keyword]) schema[keyword] = inner(node[keyword]);
    }
    if (node.prefixItems?.length) schema.prefixItems = node.prefixItems.map(inner);
    if (node.patternProperties) {
      const patterns = node.patternProperties.map(([{ source }, child], index) => [
        `${'(?:)'.repeat(index)}${source}`, // Two patterns may have been respelled alike.
        inner(child),
      ]);
      schema.patternProperties = Object.fromEntries(patterns);
    }
    if (node.all.length > 0) schema.allOf = node.all.map(inner);
    const { properties } = node;
    const isWide = properties !== undefined && !suitAjv([...properties.keys()]);
    // ajv checks these two after the fields that it holds, and before the fields that are calls.
    const hasLateRule = node.patternProperties !== undefined || 'dependentRequired' in node.rules;
    const callsFields = isWide || hasLateRule || this.callsFields;
    if (properties && (!callsFields || node.additionalProperties)) {
      const fields = [...properties].map(([name, child]) => [name, callsFields || inner(child)]);
      schema.properties = Object.fromEntries(fields);
    }
    if (properties?.has('__proto__')) {
      schema.patternProperties = { '^__proto__$': true, ...(schema.patternProperties as Keywords) };
    }
    if (isWide || readsWholeValue(node)) schema.testFirst = [spendOnReading];
    const tests = [
      ...(properties && callsFields ? [fieldsTest(properties, isWide, validators)] : []),
      ...node.unions.map((union) => validators.union(union).test),
      ...node.conditions.map((condition) => validators.conditionTest(condition)),
      ...(node.contains ? [containsTest(node, validators.testOf(node.contains))] : []),
      ...unevaluatedTests(node, validators),
      ...((schema.testLast as Test[] | undefined) ?? []),
    ];
    if (tests.length > 0) schema.testLast = tests;
    return schema;
  }

  /** What a node says without its subschemas. */
  rulesOf(node: Node): Keywords {
    const { keywords, tests } = splitRules(node, this.validators.takesBigInts);
    const dependents = [keywords.dependentRequired, keywords.dependencies].flatMap((lists) =>
      lists ? Object.entries(lists).flat(2) : [],
    );
    this.namesInherited ||= [...namesIn(node), ...dependents].some((name) => name in {});
    delete keywords.minContains;
    delete keywords.maxContains;
    if (tests.length > 0) keywords.testLast = tests;
    return keywords;
  }

  inner(wrapped: Node, level = 0): AjvSchema {
    const node = withoutWrapper(wrapped);
    const isInline = node === wrapped && !node.isShared && level < MAX_LEVELS;
    if (isInline || childrenOf(node).length === 0) return this.of(node, level);
    return { testLast: [this.validators.testOf(node)] };
  }
}

/** Whether ajv is to check fields of these names. It skips one named `__proto__`. */
export function suitAjv(names: readonly string[]): boolean {
  return names.length <= MAX_FIELDS && !names.includes('__proto__');
}

/** Goes through fields in the schema's order, as ajv does, or in a wide schema through those sent. */
function fieldsTest(
  properties: ReadonlyMap<string, Node>,
  isWide: boolean,
  validators: Tests,
): Test {
  return (value) => {
    if (!isRecord(value)) return undefined;
    for (const name of isWide ? Object.keys(value) : properties.keys()) {
      const field = Object.hasOwn(value, name) && value[name] !== undefined && properties.get(name);
      const problem = field && validators.testOf(field)(value[name]);
      if (problem) return within([name], problem);
    }
    return undefined;
  };
}

function readsWholeValue(node: Node): boolean {
  const loop = node.items ?? node.additionalProperties ?? node.patternProperties;
  if (loop ?? node.propertyNames) return true;
  return Object.keys(node.rules).some((keyword) => READS_WHOLE_VALUE.test(keyword));
}

/** ajv would keep an error for each item that does not match. */
function containsTest({ rules }: Node, test: Test): Test {
  const { minContains: min = 1, maxContains: max = Infinity } = rules as Record<string, number>;
  const most = max === Infinity ? '' : ` and no more than ${max}`;
  const message = `must contain at least ${min}${most} valid item(s)`;
  return (value) => {
    if (!Array.isArray(value)) return undefined;
    let count = 0;
    for (const item of value) {
      if (test(item) === undefined && ++count >= min && max === Infinity) break;
    }
    return count >= min && count <= max ? undefined : { path: [], rule: 'contains', message };
  };
}
