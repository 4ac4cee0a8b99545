import type { StandardSchemaV1 } from '@standard-schema/spec';
import type { MaybePromise } from '../support/async';

/** JSON Schema, draft-07 or 2020-12; or a Standard Schema, such as zod's or valibot's. */
export type Schema = StandardSchemaV1 | object | boolean;

export const PARTS = ['params', 'query', 'body'] as const;
export type Part = (typeof PARTS)[number];

/** What each part of a request must look like. */
export type Schemas = { readonly [Name in Part]?: Schema };

/** The first thing found wrong with a value. */
export interface Problem {
  readonly path: readonly PropertyKey[];
  readonly rule: string;
  readonly limit?: number | string;
  readonly message: string;
}

/** A problem, or the value that the handler is to see. */
export type Checked = { readonly problem?: Problem; readonly value?: unknown };

export type Check = (value: unknown) => MaybePromise<Checked>;

export function isStandard(schema: Schema): schema is StandardSchemaV1 {
  return Object(schema) === schema && '~standard' in (schema as object);
}
