import type { Cost } from '../limits/cost';
import type { Meter } from '../limits/meter';
import { PARTS, type Schemas } from '../schemas/schema';
import { parseCap, SCHEMA_CAP, type Cap, type CapOptions } from '../stages/cap';
import type { BucketChoice } from '../stages/select-bucket';
import { checkBucket } from '../stages/tariffs';
import type { Callback } from '../support/callback';
import { optionError } from '../support/errors';
import { checkFields, assertOption } from '../support/options';

/** Given at a gate's top level as defaults, in `routes`, or to `gate.route()`. */
export interface RouteSettings<
  LimitName extends string = string,
  Bucket extends string = string,
> extends CapOptions {
  /** The bucket to charge. Required at the top level if there are several. */
  bucket?: BucketChoice<Bucket>;
  /** What a request costs: for every limit, or by limit name with the rest at 1. Default: 1. */
  cost?: Cost<LimitName>;
  /** What the body, the query and the path's values must look like. */
  schema?: Schemas;
  /** Do not count the request. Size and schema checks still apply. Default: false. */
  skip?: boolean | Callback<boolean>;
}

export const ROUTE_FIELDS = ['bucket', 'cost', 'maxBody', 'maxUpload', 'schema', 'skip'] as const;

/** Route settings that have been checked. */
export interface Terms extends Omit<RouteSettings, keyof CapOptions> {
  readonly cap: Cap | undefined;
}

/** @param prefix Says in errors where the settings stand. */
export function checkSettings(settings: RouteSettings, meter: Meter, prefix: string): Terms {
  const { bucket, cost, schema, skip } = settings;
  checkBucket(bucket, meter, prefix);
  if (schema !== undefined) checkFields(schema, PARTS, `${prefix}schema`);
  const isSkip = ['undefined', 'boolean', 'function'].includes(typeof skip);
  assertOption(isSkip, `${prefix}skip`, 'true, false or a function', skip);
  const cap = parseCap(settings, prefix);
  if (schema?.body !== undefined && !allowsSchema(cap)) {
    throw optionError(`${prefix}a body schema needs a size in maxBody, not 'empty' or maxUpload`);
  }
  return { bucket, cost, schema, skip, cap };
}

/** A route's own terms over the defaults. A default that clashes with them gives way. */
export function inherit(own: Terms, defaults: Terms): Terms {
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
    cap: own.cap ?? (schema.body === undefined ? defaults.cap : bodyCap),
    schema: PARTS.some((part) => schema[part] !== undefined) ? schema : undefined,
  };
}

function allowsSchema(cap: Cap | undefined): boolean {
  return cap === undefined || cap.kind === 'body';
}
