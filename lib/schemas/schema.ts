import type { StandardSchemaV1 } from '@standard-schema/spec';
import type { MaybePromise } from '../support/async';

/** JSON Schema, draft-07 or 2020-12; or a Standard Schema, such as zod's or valibot's. */
export type Schema = StandardSchemaV1 | object | boolean;

export const PARTS = ['params', 'query', 'headers', 'body'] as const;
export type RequestPart = (typeof PARTS)[number];
/** What a value was sent as: a part of the request, where `body` is JSON; or a URL-encoded form. */
export type Source = RequestPart | 'form';

/** What each part of a request must look like. */
export interface Schemas {
  /** The path's values. */
  readonly params?: Schema;
  readonly query?: Schema;
  /** Like `query`, by lower-case name. */
  readonly headers?: Schema;
  /** A JSON body. */
  readonly body?: Schema;
  /** The body may be absent. Default: false. */
  readonly optionalBody?: boolean;
  /** What becomes of a body's fields that its JSON Schema does not name. Default: `'refuse'`. */
  readonly unknownFields?: 'refuse' | 'allow';
  /**
   * Media types that `body` is not for, such as `'multipart/form-data'` or `'image/*'`. A JSON type
   * has a schema of its own, and `'application/x-www-form-urlencoded'` may have one. Any other has
   * `true`, and such a body is only measured; or `false`, and it gets 415.
   */
  readonly otherTypes?: Readonly<Record<string, Schema>>;
  /** A 422 also lists up to 20 problems in `details.errors`. Default: false. */
  readonly allErrors?: boolean;
}

/** Formats of strings, by name: a pattern, a test, or `true` for no check. */
export type Formats = Readonly<Record<string, RegExp | ((text: string) => boolean) | true>>;

export interface CheckOptions extends Pick<Schemas, 'unknownFields' | 'allErrors'> {
  readonly formats?: Formats;
}

/** Something that is wrong with a value. */
export interface Problem {
  readonly path: readonly PropertyKey[];
  readonly rule: string;
  readonly limit?: number | string;
  readonly message: string;
}

export const MISSING_BODY: Problem = { path: [], rule: 'required', message: 'is required' };

/** The most that `allErrors` lists. */
export const MAX_PROBLEMS = 20;

/** The first problem, or the value that the handler is to see. */
export interface Checked {
  readonly problem?: Problem;
  /** Under `allErrors`: the first problem, and others. */
  readonly all?: readonly Problem[];
  readonly value?: unknown;
}

/** @param sent The path, query or form as it was sent, with its percent escapes. */
export type Check = (value: unknown, sent?: string | Buffer) => MaybePromise<Checked>;

export function isStandard(schema: Schema): schema is StandardSchemaV1 {
  return Object(schema) === schema && '~standard' in (schema as object) && !isFromZod(schema);
}

/** What `z.toJSONSchema()` gives is a JSON Schema, though it carries zod's own, laxer, check. */
export function isFromZod(schema: Schema): boolean {
  const { '~standard': standard } = Object(schema);
  return standard?.vendor === 'zod' && isPlainObject(schema);
}

/** zod's own schemas are instances of its classes. */
function isPlainObject(value: Schema): boolean {
  return Object.getPrototypeOf(Object.getPrototypeOf(value) ?? {}) === null;
}
