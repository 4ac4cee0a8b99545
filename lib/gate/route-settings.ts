import { parseCap, SCHEMA_CAP, type Cap, type CapOptions } from '../http/body/cap';
import { CHARGE_FIELDS, type ChargeSettings } from '../http/charging/bucket-selector';
import type { Middleware, Stage } from '../http/middleware';
import { PARTS, type Schemas } from '../schemas/schema';
import { optionError } from '../support/errors';
import { assertOption, checkFields } from '../support/options';

/** Given at a gate's top level as defaults, in `routes`, or to `gate.route()`. */
export interface RouteSettings<LimitName extends string = string, Bucket extends string = string>
  extends CapOptions, ChargeSettings<LimitName, Bucket> {
  /** What the body, the query and the path's values must look like. */
  schema?: Schemas;
  /** Middleware to run after the schema and before the charge: the gate's, then the route's. */
  stages?: readonly Stage[];
}

export const ROUTE_FIELDS = [...CHARGE_FIELDS, 'maxBody', 'maxUpload', 'schema', 'stages'] as const;

export interface CheckedSettings extends Omit<RouteSettings, keyof CapOptions | 'stages'> {
  readonly cap: Cap | undefined;
  /** Its own alone, also after `inherit`. */
  readonly stages: readonly Middleware[];
}

/** @param prefix Says in errors where the settings stand. */
export function checkSettings(settings: RouteSettings, prefix: string): CheckedSettings {
  const { bucket, cost, schema, skip, stages = [] } = settings;
  if (schema !== undefined) checkFields(schema, PARTS, `${prefix}schema`);
  const isStage = (stage: unknown): boolean => typeof stage === 'function' && stage.length < 4;
  const areStages = Array.isArray(stages) && stages.every(isStage);
  assertOption(areStages, `${prefix}stages`, 'a list of (req, res, next) middleware', stages);
  const cap = parseCap(settings, prefix);
  if (schema?.body !== undefined && !allowsSchema(cap)) {
    throw optionError(`${prefix}a body schema needs a size in maxBody, not 'empty' or maxUpload`);
  }
  return { bucket, cost, schema, skip, cap, stages: stages as Middleware[] };
}

/** A route's own settings over the defaults. A default that clashes with them gives way. */
export function inherit(own: CheckedSettings, defaults: CheckedSettings): CheckedSettings {
  const schema = {
    params: own.schema?.params ?? defaults.schema?.params,
    query: own.schema?.query ?? defaults.schema?.query,
    body: own.schema?.body ?? (allowsSchema(own.cap) ? defaults.schema?.body : undefined),
  };
  const bodyCap = defaults.cap?.kind === 'body' ? defaults.cap : SCHEMA_CAP;
  return {
    bucket: own.bucket ?? defaults.bucket,
    cost: own.cost ?? defaults.cost,
    skip: own.skip ?? defaults.skip,
    stages: own.stages,
    cap: own.cap ?? (schema.body === undefined ? defaults.cap : bodyCap),
    schema: PARTS.some((part) => schema[part] !== undefined) ? schema : undefined,
  };
}

function allowsSchema(cap: Cap | undefined): boolean {
  return cap === undefined || cap.kind === 'body';
}
