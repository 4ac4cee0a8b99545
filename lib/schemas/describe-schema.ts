import type { StandardJSONSchemaV1 } from '@standard-schema/spec';
import { isRecord } from '../support/options';
import { isStandard, PARTS, type RequestPart, type Schema, type Schemas } from './schema';
import { takenTypes } from './schema-settings';

/** Schemas that share objects, or hold themselves, have no bound of their own as JSON. */
const MAX_VALUES = 20_000;
const TOO_LARGE = { $comment: 'This schema is too large to show.' };

/**
 * JSON Schemas. A Standard Schema that cannot give one appears as `{ vendor }`. One from an OpenAPI
 * document comes without its definitions: each `$ref` points into that document.
 */
export type SchemaDescription = { [Name in RequestPart]?: unknown } & {
  optionalBody?: boolean;
  unknownFields?: 'refuse' | 'allow';
  /** The media types that are taken besides `body`'s. */
  otherTypes?: string[];
};

export function describeSchemas(schemas: Schemas): SchemaDescription {
  const { optionalBody, unknownFields, otherTypes } = schemas;
  return {
    ...Object.fromEntries(PARTS.map((part) => [part, describeSchema(schemas[part])])),
    ...((schemas.body ?? otherTypes) !== undefined && { optionalBody, unknownFields }),
    otherTypes: otherTypes && takenTypes(otherTypes),
  };
}

function describeSchema(schema: Schema | undefined): unknown {
  if (schema === undefined) return undefined;
  if (!isStandard(schema)) {
    const isFromDocument = isRecord(schema) && 'x-openapi' in schema;
    const shown = isFromDocument ? { ...schema, components: undefined, paths: undefined } : schema;
    return isSmall(shown) ? shown : TOO_LARGE;
  }
  const standard = schema['~standard'] as Partial<StandardJSONSchemaV1.Props>;
  try {
    return standard.jsonSchema?.input({ target: 'draft-2020-12' }) ?? { vendor: standard.vendor };
  } catch {
    return { vendor: standard.vendor }; // It holds something that JSON Schema cannot say.
  }
}

function isSmall(schema: unknown): boolean {
  const values = [schema];
  for (const value of values) {
    if (typeof value !== 'object' || value === null) continue;
    for (const inner of Object.values(value)) values.push(inner);
    if (values.length > MAX_VALUES) return false;
  }
  return true;
}
