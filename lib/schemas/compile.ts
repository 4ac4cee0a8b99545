import type { RefusalReason } from '../support/refusal';
import { asError } from '../support/async';
import { optionError } from '../support/errors';
import { assertOption, isRecord } from '../support/options';
import { withinDepth } from './depth';
import { isStandard } from './schema';
import type { Check, CheckOptions, Part, Problem, Schema } from './schema';
import { compileStandard } from './standard';

interface Compiled extends CheckOptions {
  readonly part: Part;
  readonly check: Check;
}

/** A default schema serves every route, and a route's own serves both its ways. */
const compiled = new WeakMap<object, Compiled[]>();

export function compileSchema(
  schema: Schema,
  part: Part,
  where: string,
  { formats, unknownFields }: CheckOptions = {},
): Check {
  const key: object = Object(schema);
  const known = compiled.get(key) ?? [];
  const same = known.find(
    (old) => old.part === part && old.formats === formats && old.unknownFields === unknownFields,
  );
  if (same) return same.check;
  const check = compileAfresh(schema, part, where, { formats, unknownFields });
  compiled.set(key, [...known, { part, formats, unknownFields, check }]);
  return check;
}

function compileAfresh(schema: Schema, part: Part, where: string, options: CheckOptions): Check {
  if (isStandard(schema)) {
    const check = withinDepth(compileStandard(schema));
    // A parser's object may have no prototype, and the schema may change what it is given.
    return part === 'body' ? check : (value) => check({ ...(value as object) });
  }
  const isJson = isRecord(schema) || typeof schema === 'boolean';
  assertOption(isJson, where, 'a JSON Schema or a Standard Schema', schema);
  // ajv is slow to load, so only an app with a JSON Schema waits for it.
  // eslint-disable-next-line @typescript-eslint/no-require-imports
  const { compileJsonSchema } = require('./json-schema') as typeof import('./json-schema');
  try {
    return compileJsonSchema(schema, part, options);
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
