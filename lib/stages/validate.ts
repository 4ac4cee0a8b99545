import { BODY_FIELDS, bodyContextOf, type BodyOptions } from '../http/body/body-options';
import type { Formats, Schemas } from '../schemas/schema';
import { checkFormats, checkSchemas } from '../schemas/schema-settings';
import { chain, type Middleware } from '../support/middleware';
import { checkFields, hasEntries } from '../support/options';
import { validationStage } from './validation';

/** The options of `validate` that a gate also takes, and hands on. */
export interface SchemaOptions extends Pick<BodyOptions, 'bodyTimeoutMs'> {
  /** More formats for JSON Schemas, by name: a RegExp, a function, or `true` for no check. */
  formats?: Formats;
}
export const SCHEMA_OPTION_FIELDS = ['bodyTimeoutMs', 'formats'] as const;

export type ValidateOptions = BodyOptions & SchemaOptions;
const VALIDATE_FIELDS = [...BODY_FIELDS, 'formats'];

/**
 * Answers 422 unless the request's parts fit their schemas. A body is read up to the `maxBody` of an
 * earlier stage, or 100 KB.
 */
export function validate(schemas: Schemas, options: ValidateOptions = {}): Middleware {
  checkFields(options, VALIDATE_FIELDS, "validate's options");
  checkFormats(options.formats);
  checkSchemas(schemas, 'schema');
  const context = bodyContextOf(options);
  if (!hasEntries(schemas)) return chain();
  return validationStage(schemas, options.formats, context);
}
