import { STORE_FIELDS, type StoreOptions } from '../access/store-options';
import type { Callback } from '../support/callback';
import { optionError, show } from '../support/errors';
import {
  areNames,
  assertOption,
  checkCallbacks,
  checkName,
  chosenFrom,
  hasEntries,
  isRecord,
} from '../support/options';
import { Bucket } from './bucket';
import { checkChains, withChains } from './chains';
import { compileLimit, type GateLimit, type LimitContext } from './compile-limit';
import { LIMIT_FIELDS, type LimitFields, type LimitOptions } from './limit-options';
import type { UpgradeHint } from './limit-refusal';
import type { PlanAnswer } from './plans';

/** Named limits, or the fields of a single one, which is then named `default`. */
export type LimitsOptions<LimitName extends string, Plan extends string> =
  | ({
      /** The limits, by name. A `key` beside them is the default for each. */
      limits: Record<LimitName, LimitOptions<Plan>>;
      limit?: undefined;
      per?: undefined;
      concurrent?: undefined;
      grants?: undefined;
      once?: undefined;
      // All other fields but `key` are invalid here too, but forbidding them would leave `req`
      // untyped after a spread.
    } & LimitFields<Plan>)
  | (LimitOptions<Plan> & { limits?: undefined });

/** Takes any `string`, which is checked when it is given, but no literal that is not a plan. */
type KnownPlans<Given extends string, Plan extends string> = string extends Given
  ? unknown
  : [Given] extends [Plan]
    ? unknown
    : { 'is not one of the plans': Exclude<Given, Plan> };

export interface CountingOptions<
  LimitName extends string = string,
  BucketName extends string = string,
  Plan extends string = string,
  Given extends string = string,
> extends StoreOptions {
  /** Each bucket's limits. A limit in two buckets is one counter. Default: `default`, with all. */
  buckets?: Record<BucketName, readonly NoInfer<LimitName>[]>;
  /** The plans' names, lowest first. */
  plans?: readonly Plan[];
  /** The caller's plan. Asked once a request, and only where it is needed. */
  plan?: Callback<PlanAnswer<Given>> & NoInfer<KnownPlans<Given, Plan>>;
  /** Sent with a quota's refusal. Default: a general hint, and none on the best plan. */
  upgradeHint?: UpgradeHint<NoInfer<Plan>>;
}

export type AnyCountingOptions = LimitsOptions<string, string> & CountingOptions;

export const COUNTING_FIELDS = [
  'limits',
  ...LIMIT_FIELDS,
  'buckets',
  'plans',
  'plan',
  'upgradeHint',
  ...STORE_FIELDS,
] as const satisfies readonly (keyof AnyCountingOptions)[];

export function compileLimits(
  options: AnyCountingOptions,
  gate: LimitContext,
): Map<string, GateLimit> {
  const given = LIMIT_FIELDS.filter((field) => options[field] !== undefined);
  if (options.limits === undefined && given.length === 0) {
    throw optionError("a limit is required, such as { limit: 100, per: 'minute' }, or limits");
  }
  const misplaced = options.limits !== undefined && given.find((field) => field !== 'key');
  if (misplaced) {
    throw optionError(`${show(misplaced)} cannot stand beside limits; move it into one of them`);
  }
  const { key } = options;
  checkCallbacks({ key });
  const withKey = (limit: LimitOptions): LimitOptions =>
    isRecord(limit) && limit.key === undefined ? { ...limit, key } : limit;
  const fields = [...given, 'whenStoreFails'] as const;
  const single = Object.fromEntries(fields.map((field) => [field, options[field]]));
  const limits = options.limits ?? { default: single as unknown as LimitOptions };
  assertOption(hasEntries(limits), 'limits', 'an object of limits by name', limits);
  const compiled = new Map(
    Object.entries(limits).map(([name, limit]) => [name, compileLimit(name, withKey(limit), gate)]),
  );
  checkChains(compiled, gate);
  return compiled;
}

export function compileBuckets(
  limits: ReadonlyMap<string, GateLimit>,
  gate: LimitContext,
  buckets: CountingOptions['buckets'] = { default: [...limits.keys()] },
): Map<string, Bucket> {
  assertOption(hasEntries(buckets), 'buckets', "an object of lists of limits' names", buckets);
  return new Map(
    Object.entries(buckets).map(([bucket, names]) => {
      checkName(bucket, "a bucket's name");
      const where = `bucket ${show(bucket)}`;
      assertOption(areNames(names), where, "a list of different limits' names", names);
      const members = names.map((name) => chosenFrom(limits, name, `a limit in ${where}`));
      return [bucket, new Bucket(bucket, withChains(members, limits, where), gate)];
    }),
  );
}
