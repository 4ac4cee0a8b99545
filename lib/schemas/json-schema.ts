import addFormats from 'ajv-formats';
import { Ajv2020, type ErrorObject, type ValidateFunction } from 'ajv/dist/2020';
import { withinDepth } from './depth';
import { flatten, splitPointer, type FlatSchema, type Node } from './flatten';
import { quickenLengthKeywords } from './length-keywords';
import type { Check, Checked, Part, Problem } from './schema';
import { seal } from './seal';
import { Shapes } from './shapes';
import { findUnknownField, isNested } from './unknown-fields';

const compilers = new Map<string, Ajv2020>();

function compilerFor(coerces: boolean, ownProperties: boolean): Ajv2020 {
  const kind = `${coerces} ${ownProperties}`;
  const existing = compilers.get(kind);
  if (existing) return existing;
  const ajv = new Ajv2020({
    coerceTypes: coerces && 'array',
    ownProperties,
    addUsedSchema: false,
    allowMatchingProperties: true,
    strictTypes: false,
    strictTuples: false,
    // Of ajv's complaints about legal schemas only one matters: a misspelt keyword checks nothing.
    strictSchema: 'log',
    logger: { log() {}, error() {}, warn: rejectUnknownKeyword },
  });
  quickenLengthKeywords(ajv);
  compilers.set(kind, addFormats(ajv) as Ajv2020);
  return ajv;
}

function rejectUnknownKeyword(message: unknown): void {
  const unknown = /unknown keyword.*/.exec(String(message));
  if (unknown) throw new Error(`${unknown[0]}; correct it, or start its name with "x-"`);
}

export function compileJsonSchema(source: Node, part: Part): Check {
  const schema = flatten(source);
  const ajv = compilerFor(part !== 'body', namesInherited(schema));
  const compile = (node: unknown): ValidateFunction =>
    ajv.compile({ $defs: schema.defs, allOf: [node] });
  const sealed = part === 'body' ? seal(schema.root) : undefined;
  const validate = compile(sealed ?? schema.root);
  const failure = (): Checked => ({ problem: problemOf(validate.errors ?? []) });

  if (sealed) {
    const explain = withinDepth(failure);
    return (value) => (validate(value) ? { value } : explain(value));
  }
  // ajv does not check what it has coerced, which lets 'Infinity' pass for an integer. Hence twice.
  if (part !== 'body') {
    return withinDepth((value) => (validate(value) && validate(value) ? { value } : failure()));
  }
  const { root } = new Shapes(schema, compile);
  return withinDepth((value) => {
    if (!validate(value)) return failure();
    const path = isNested(value) && findUnknownField(value, root);
    if (!path) return { value };
    return { problem: { path, rule: 'additionalProperties', message: 'is not a known field' } };
  });
}

/** Only a name such as `toString` needs ajv's check for own properties, which halves its speed. */
function namesInherited(schema: FlatSchema): boolean {
  const text = JSON.stringify(schema);
  return Object.getOwnPropertyNames(Object.prototype).some((name) => text.includes(`"${name}"`));
}

/** There are several errors only under `anyOf` and the like, where the deepest says the most. */
function problemOf(errors: readonly ErrorObject[]): Problem {
  const problems = errors.map(describe);
  // A failed `const` usually only shows that its branch was not the one meant.
  const weight = ({ path, rule }: Problem): number => path.length - (rule === 'const' ? 0.5 : 0);
  return problems.reduceRight((best, other) => (weight(other) > weight(best) ? other : best));
}

function describe({ instancePath, keyword, params, message }: ErrorObject): Problem {
  const path = splitPointer(instancePath);
  const missing: string | undefined = params.missingProperty;
  if (missing !== undefined) {
    return { path: [...path, missing], rule: keyword, message: 'is required' };
  }
  const unknown: string | undefined = params.additionalProperty ?? params.unevaluatedProperty;
  if (unknown !== undefined) {
    return { path: [...path, unknown], rule: keyword, message: 'is not a known field' };
  }
  return { path, rule: keyword, limit: params.limit, message: message ?? 'is invalid' };
}
