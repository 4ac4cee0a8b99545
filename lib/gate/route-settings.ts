import { CHARGE_FIELDS, type ChargeSettings } from '../charging/bucket-selector';
import { parseCap, SCHEMA_CAP, type Cap, type CapOptions } from '../http/body/cap';
import { PARTS, type Schemas } from '../schemas/schema';
import {
  checkSchemas,
  readsBody,
  SCHEMA_FIELDS,
  takesUnreadBody,
} from '../schemas/schema-settings';
import { optionError } from '../support/errors';
import type { Middleware, Stage } from '../support/middleware';
import { assertOption } from '../support/options';

/** Given at a gate's top level as defaults, in `routes`, or to `gate.route()`. */
export interface RouteSettings<LimitName extends string = string, Bucket extends string = string>
  extends CapOptions, ChargeSettings<LimitName, Bucket> {
  /** What the body, the query, the headers and the path's values must look like. */
  schema?: Schemas;
  /** Middleware to run after the schema and before the charge: the gate's, then the route's. */
  stages?: readonly Stage[];
}

export const ROUTE_FIELDS = [...CHARGE_FIELDS, 'maxBody', 'maxUpload', 'schema', 'stages'] as const;

export interface CheckedSettings extends Omit<RouteSettings, keyof CapOptions | 'stages'> {
  readonly cap: Cap | undefined;
  /** Excludes the gate's default stages. */
  readonly stages: readonly Middleware[];
}

/** @param prefix Says in errors where the settings stand. */
export function checkSettings(settings: RouteSettings, prefix: string): CheckedSettings {
  const { bucket, cost, reserve, maxWait, schema, skip, stages = [] } = settings;
  if (schema !== undefined) checkSchemas(schema, `${prefix}schema`);
  const isStage = (stage: unknown): boolean => typeof stage === 'function' && stage.length < 4;
  const areStages = Array.isArray(stages) && stages.every(isStage);
  assertOption(areStages, `${prefix}stages`, 'a list of (req, res, next) middleware', stages);
  const cap = parseCap(settings, prefix);
  if (schema?.body !== undefined && !allowsBody(cap, schema)) {
    throw optionError(`${prefix}a body schema needs a size in maxBody, not 'empty' or maxUpload`);
  }
  return { bucket, cost, reserve, maxWait, schema, skip, cap, stages: stages as Middleware[] };
}

/** Merges a route's settings over the defaults. A default that conflicts with them is dropped. */
export function inherit(own: CheckedSettings, defaults: CheckedSettings): CheckedSettings {
  const fields = SCHEMA_FIELDS.map((name) => [name, own.schema?.[name] ?? defaults.schema?.[name]]);
  let schema: Schemas = Object.fromEntries(fields);
  if (!allowsBody(own.cap, schema)) schema = { ...schema, body: undefined };
  // A default `otherTypes` adds to the bodies that a route checks. It does not ask for a body.
  const asksForBody = own.schema?.otherTypes || (readsBody(schema) && allowsBody(own.cap, schema));
  if (!asksForBody) schema = { ...schema, otherTypes: undefined };
  return {
    bucket: own.bucket ?? defaults.bucket,
    cost: own.cost ?? defaults.cost,
    reserve: own.reserve ?? defaults.reserve,
    maxWait: own.maxWait ?? defaults.maxWait,
    skip: own.skip ?? defaults.skip,
    stages: own.stages,
    cap: own.cap ?? capFor(schema, defaults.cap),
    schema:
      schema.otherTypes || PARTS.some((part) => schema[part] !== undefined) ? schema : undefined,
  };
}

/** A route's own settings, with the defaults for how its own schemas are read. */
export function ownChecks(own: CheckedSettings, defaults: CheckedSettings): CheckedSettings {
  if (own.schema === undefined) return own;
  const { allErrors, optionalBody, unknownFields, otherTypes } =
    inherit(own, defaults).schema ?? {};
  const hasBody = (own.schema.body ?? own.schema.otherTypes) !== undefined;
  const inherited = hasBody && { optionalBody, unknownFields, otherTypes };
  return { ...own, schema: { ...own.schema, allErrors, ...inherited } };
}

/** Bodies that are not read keep the default cap, or none. Those that are read have their own 100 KB. */
function capFor(schema: Schemas, cap: Cap | undefined): Cap | undefined {
  if (takesUnreadBody(schema)) return cap?.kind === 'empty' ? SCHEMA_CAP : cap;
  return !readsBody(schema) || cap?.kind === 'body' ? cap : SCHEMA_CAP;
}

/** Whether a body schema can stand beside a cap. */
function allowsBody(cap: Cap | undefined, schema: Schemas): boolean {
  return cap?.kind === 'upload' ? takesUnreadBody(schema) : cap?.kind !== 'empty';
}
