import { asError } from '../support/async';
import { optionError } from '../support/errors';
import { assertOption, isRecord } from '../support/options';
import type { RefusalDetails, RefusalReason } from '../support/refusal';
import { withinDepth } from './depth';
import { isStandard } from './schema';
import type { Check, CheckOptions, RequestPart, Problem, Schema, Source } from './schema';
import { compileStandard } from './standard';

interface Compiled extends CheckOptions {
  readonly source: Source;
  readonly check: Check;
}

const SETTINGS = ['source', 'formats', 'unknownFields', 'allErrors'] as const;

/** A default schema serves every route, and a route's own serves both its ways. */
const compiled = new WeakMap<object, Compiled[]>();

export function compileSchema(
  schema: Schema,
  source: Source,
  where: string,
  options: CheckOptions,
): Check {
  const key: object = Object(schema);
  const known = compiled.get(key) ?? [];
  const wanted = { ...options, source };
  const same = known.find((old) => SETTINGS.every((name) => old[name] === wanted[name]));
  if (same) return same.check;
  const check = compileAfresh(schema, source, where, options);
  compiled.set(key, [...known, { ...wanted, check }]);
  return check;
}

function compileAfresh(
  schema: Schema,
  source: Source,
  where: string,
  options: CheckOptions,
): Check {
  if (isStandard(schema)) {
    const check = withinDepth(compileStandard(schema, options.allErrors));
    // A parser's object may have no prototype, and the schema may change what it is given.
    return source === 'body' ? check : (value) => check(isRecord(value) ? { ...value } : value);
  }
  const isJson = isRecord(schema) || typeof schema === 'boolean';
  assertOption(isJson, where, 'a JSON Schema or a Standard Schema', schema);
  // ajv is slow to load, so only an app with a JSON Schema waits for it.
  // eslint-disable-next-line @typescript-eslint/no-require-imports
  const { compileJsonSchema } = require('./json-schema') as typeof import('./json-schema');
  try {
    return compileJsonSchema(schema, source, options);
  } catch (error) {
    throw optionError(`${where} cannot be used: ${asError(error).message}`);
  }
}

export function validationFailed(part: RequestPart, problem: Problem): RefusalReason {
  const details = detailsOf(part, problem);
  const message = `${details.field === '' ? part : `${part}.${details.field}`}: ${problem.message}`;
  return { status: 422, error: 'validation_failed', message, details };
}

export function detailsOf(part: RequestPart, { path, rule, limit }: Problem): RefusalDetails {
  const field = path.map(String).join('.');
  return limit === undefined ? { in: part, field, rule } : { in: part, field, rule, limit };
}
