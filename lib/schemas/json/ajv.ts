import { formatLimitDefinition } from 'ajv-formats/dist/limit';
import { _, Ajv2020, type CodeKeywordDefinition, type ErrorObject } from 'ajv/dist/2020';
import type { Problem } from '../schema';
import type { FormatTable } from './formats';
import { quickenLengthKeywords } from './length-keywords';
import type { Test } from './node';
import { compilePattern } from './patterns';
import { splitPointer } from './pointer';

/** A schema with no references. `testFirst` and `testLast` hold lists of `Test`s to call. */
export type AjvSchema = boolean | Record<string, unknown>;

export const UNKNOWN_FIELD = 'is not a known field';

/** Each table's ajv, without and with the check for own properties. */
const instances = new WeakMap<FormatTable, Ajv2020[]>();

/** @param ownProperties Only a name such as `toString` needs it, and it halves ajv's speed. */
export function compileWithAjv(
  schema: AjvSchema,
  formats: FormatTable,
  ownProperties: boolean,
): Test {
  const pair = instances.get(formats) ?? [];
  instances.set(formats, pair);
  const ajv = (pair[Number(ownProperties)] ??= createAjv(formats, ownProperties));
  const validate = ajv.compile(schema);
  // Only `contains` and `propertyNames` give several errors, and their own comes last.
  return (value) => (validate(value) ? undefined : problemOf(validate.errors?.at(-1)));
}

function createAjv(formats: FormatTable, ownProperties: boolean): Ajv2020 {
  const ajv = new Ajv2020({
    ownProperties,
    formats: Object.fromEntries(formats),
    // The reader has checked the schema.
    meta: false,
    validateSchema: false,
    strict: false,
    strictNumbers: true,
    logger: false,
    addUsedSchema: false,
    code: {
      optimize: false,
      regExp: Object.assign((source: string) => compilePattern(source), { code: 'compilePattern' }),
    },
  });
  // No schema that ajv is given needs these, and they slow every function that it writes.
  Object.assign(ajv.opts, { unevaluated: false, dynamicRef: false });
  quickenLengthKeywords(ajv);
  return ajv
    .addKeyword(formatLimitDefinition)
    .addKeyword(callingKeyword('testFirst', false))
    .addKeyword(callingKeyword('testLast', true));
}

function callingKeyword(keyword: string, post: boolean): CodeKeywordDefinition {
  return {
    keyword,
    post,
    error: { message: '', params: ({ params }) => _`{problem: ${params.problem}}` },
    code(context) {
      const { gen, data } = context;
      const calls = (context.schema as Test[])
        .map((test) => _`${gen.scopeValue('keyword', { ref: test })}(${data})`)
        .reduce((earlier, call) => _`${earlier} || ${call}`);
      const problem = gen.const('problem', calls);
      context.setParams({ problem });
      context.fail(_`${problem} !== undefined`);
    },
  };
}

function problemOf(error: ErrorObject | undefined): Problem {
  const { instancePath, keyword: rule, params, message = 'is invalid' } = error as ErrorObject;
  const path = instancePath === '' ? [] : splitPointer(instancePath);
  const inner: Problem | undefined = params.problem;
  if (inner) return path.length === 0 ? inner : within(path, inner);
  const missing: string | undefined = params.missingProperty;
  if (missing !== undefined) return { path: [...path, missing], rule, message: 'is required' };
  const unknown: string | undefined = params.additionalProperty;
  if (unknown !== undefined) return { path: [...path, unknown], rule, message: UNKNOWN_FIELD };
  return { path, rule, limit: params.limit, message };
}

/** A problem with the value at `outer`, as a problem with the whole. */
export function within(outer: Problem['path'], { path, rule, limit, message }: Problem): Problem {
  return { path: [...outer, ...path], rule, limit, message };
}
