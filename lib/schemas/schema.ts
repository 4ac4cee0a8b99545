import type { StandardSchemaV1 } from '@standard-schema/spec';
import type { MaybePromise } from '../support/async';

/** JSON Schema, draft-07 or 2020-12; or a Standard Schema, such as zod's or valibot's. */
export type Schema = StandardSchemaV1 | object | boolean;

export const PARTS = ['params', 'query', 'headers', 'body'] as const;
export type Part = (typeof PARTS)[number];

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
   * has a schema of its own. Any other has `true`, and such a body is only measured.
   */
  readonly otherTypes?: Readonly<Record<string, Schema>>;
}

/** Formats of strings, by name: a pattern, a test, or `true` for no check. */
export type Formats = Readonly<Record<string, RegExp | ((text: string) => boolean) | true>>;

export interface CheckOptions extends Pick<Schemas, 'unknownFields'> {
  readonly formats?: Formats;
}

/** The first thing found wrong with a value. */
export interface Problem {
  readonly path: readonly PropertyKey[];
  readonly rule: string;
  readonly limit?: number | string;
  readonly message: string;
}

export const MISSING_BODY: Problem = { path: [], rule: 'required', message: 'is required' };

/** A problem, or the value that the handler is to see. */
export type Checked = { readonly problem?: Problem; readonly value?: unknown };

export type Check = (value: unknown) => MaybePromise<Checked>;

export function isStandard(schema: Schema): schema is StandardSchemaV1 {
  return Object(schema) === schema && '~standard' in (schema as object) && !isFromZod(schema);
}

/** What `z.toJSONSchema()` gives is a JSON Schema, though it carries zod's own, laxer, check. */
export function isFromZod(schema: Schema): boolean {
  const { '~standard': standard, _zod, _def } = Object(schema);
  return standard?.vendor === 'zod' && _zod === undefined && _def === undefined;
}
