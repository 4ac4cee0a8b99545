import { isRecord } from '../../support/options';
import { KIND } from './kinds';

/** What a keyword's value must be, in words and as a test. */
type Form = readonly [expected: string, fits: (value: unknown) => boolean];

const isText = (value: unknown): boolean => typeof value === 'string';
const isNames = (value: unknown): boolean => Array.isArray(value) && value.every(isText);
const isType = (value: unknown): boolean => isText(value) && Object.hasOwn(KIND, value as string);
const isList = (value: unknown): value is unknown[] => Array.isArray(value) && value.length > 0;

const TEXT: Form = ['a string', isText];
const FLAG: Form = ['true or false', (value) => typeof value === 'boolean'];
const NUMBER: Form = ['a number', (value) => typeof value === 'number' && !Number.isNaN(value)];
const BOUND: Form = ['a number', (value) => NUMBER[1](value) || FLAG[1](value)];
const COUNT: Form = ['a whole number', (value) => Number.isInteger(value) && Number(value) >= 0];
const SCHEMA: Form = ['a schema', (value) => isRecord(value) || typeof value === 'boolean'];
/** ajv nests the code for each of these in that of the one before, until its stack ends. */
const MAX_IN_A_ROW = 500;
const isRow = (value: unknown): boolean => Array.isArray(value) && value.length <= MAX_IN_A_ROW;
const ROW: Form = [`a list of up to ${MAX_IN_A_ROW} schemas`, isRow];
const SCHEMAS: Form = ['a list of one or more schemas', isList];
const SCHEMA_MAP: Form = ['an object of schemas', isRecord];

/** The keywords that hold no subschema. */
export const RULES = new Map<string, Form>(
  Object.entries({
    type: [
      `one or more of ${Object.keys(KIND).join(', ')}`,
      (value) => (isList(value) ? value.every(isType) : isType(value)),
    ],
    const: ['a value', () => true],
    enum: ['a list', Array.isArray],
    minimum: NUMBER,
    maximum: NUMBER,
    exclusiveMinimum: BOUND,
    exclusiveMaximum: BOUND,
    multipleOf: ['a number above 0', (value) => Number.isFinite(value) && Number(value) > 0],
    minLength: COUNT,
    maxLength: COUNT,
    pattern: TEXT,
    format: TEXT,
    formatMinimum: TEXT,
    formatMaximum: TEXT,
    formatExclusiveMinimum: TEXT,
    formatExclusiveMaximum: TEXT,
    minItems: COUNT,
    maxItems: COUNT,
    minContains: COUNT,
    maxContains: COUNT,
    uniqueItems: FLAG,
    minProperties: COUNT,
    maxProperties: COUNT,
    required: ['a list of names', isNames],
    dependentRequired: [
      'an object of lists of names',
      (value) => isRecord(value) && Object.values(value).every(isNames),
    ],
  } satisfies Record<string, Form>),
);

/** The other keywords that bear on what is valid. */
export const STRUCTURE = new Map<string, Form>(
  Object.entries({
    $ref: TEXT,
    $dynamicRef: TEXT,
    $recursiveRef: TEXT,
    nullable: FLAG,
    allOf: ROW,
    anyOf: SCHEMAS,
    oneOf: SCHEMAS,
    not: SCHEMA,
    if: SCHEMA,
    then: SCHEMA,
    else: SCHEMA,
    dependentSchemas: SCHEMA_MAP,
    dependencies: [
      'an object of schemas or of lists of names',
      (value) => isRecord(value) && Object.values(value).filter(Array.isArray).every(isNames),
    ],
    properties: SCHEMA_MAP,
    patternProperties: [
      `an object of up to ${MAX_IN_A_ROW} schemas`,
      (value) => isRecord(value) && isRow(Object.keys(value)),
    ],
    additionalProperties: SCHEMA,
    unevaluatedProperties: SCHEMA,
    propertyNames: SCHEMA,
    prefixItems: ROW,
    items: ['a schema', (value) => isRow(value) || SCHEMA[1](value)],
    additionalItems: SCHEMA,
    unevaluatedItems: SCHEMA,
    contains: SCHEMA,
  } satisfies Record<string, Form>),
);

/** Keywords that are meant to check nothing: JSON Schema's, OpenAPI's, and TypeBox's `~` names. */
export const ANNOTATION =
  /^(\$(id|schema|anchor|dynamicAnchor|recursiveAnchor|defs|comment|vocabulary)|definitions|title|description|default|deprecated|examples?|(read|write)Only|content(Encoding|MediaType|Schema)|components|discriminator|externalDocs|xml|x-.*|~.*)$/;
