import type { RefusalReason } from '../support/refusal';
import { asError } from '../support/async';
import { optionError } from '../support/errors';
import { assertOption, isRecord } from '../support/options';
import { withinDepth } from './depth';
import { isStandard, type Check, type Part, type Problem, type Schema } from './schema';
import { compileStandard } from './standard';

/** A default schema serves every route, and a route's own serves both its ways. */
const compiled = new WeakMap<object, { [Name in Part]?: Check }>();

export function compileSchema(schema: Schema, part: Part, where: string): Check {
  const key: object = Object(schema);
  const checks = compiled.get(key) ?? {};
  compiled.set(key, checks);
  return (checks[part] ??= compileAfresh(schema, part, where));
}

function compileAfresh(schema: Schema, part: Part, where: string): Check {
  if (isStandard(schema)) return withinDepth(compileStandard(schema));
  const isJson = isRecord(schema) || typeof schema === 'boolean';
  assertOption(isJson, where, 'a JSON Schema or a Standard Schema', schema);
  // ajv is slow to load, so only an app with a JSON Schema waits for it.
  // eslint-disable-next-line @typescript-eslint/no-require-imports
  const { compileJsonSchema } = require('./json-schema') as typeof import('./json-schema');
  try {
    return compileJsonSchema(schema, part);
  } catch (error) {
    throw optionError(`${where} cannot be used: ${asError(error).message}`);
  }
}

export function validationFailed(
  part: Part,
  { path, rule, limit, message }: Problem,
): RefusalReason {
  const field = path.map(String).join('.');
  return {
    status: 422,
    error: 'validation_failed',
    message: `${field === '' ? part : `${part}.${field}`}: ${message}`,
    details: { in: part, field, rule, ...(limit !== undefined && { limit }) },
  };
}
