import { after, type MaybePromise } from '../../support/async';
import type { Callback, GateRequest } from '../../support/callback';
import { codedError, show, showAll } from '../../support/errors';
import { assertOption, checkChoice } from '../../support/options';
import { valueFor } from '../middleware';
import { Bucket } from './bucket';
import { checkCost, type Cost } from './cost';
import type { GateConfig } from './gate-config';

/** A bucket's name, or a function of the request that gives one. */
export type BucketChoice<Name extends string = string> = Name | Callback<Name>;

export interface ChargeSettings<LimitName extends string = string, Name extends string = string> {
  /** The bucket to charge, unless `selectBucket` came before. Default: the only one. */
  bucket?: BucketChoice<Name>;
  /** What a request costs: for every limit, or by limit name with the rest at 1. Default: 1. */
  cost?: Cost<LimitName>;
  /** Do not count the request. Size and schema checks still apply. Default: false. */
  skip?: boolean | Callback<boolean>;
}

export const CHARGE_FIELDS = ['bucket', 'cost', 'skip'] as const;

/** Says which bucket a request is charged to, and at what cost, under one route's settings. */
export class BucketSelector {
  private readonly buckets = new Map<string | undefined, Bucket>();
  private readonly choice: BucketChoice | undefined;
  private readonly skip: ChargeSettings['skip'];

  /** @param prefix Says in errors where the settings stand. */
  constructor(config: GateConfig, { bucket, cost, skip }: ChargeSettings, prefix = '') {
    const names = [...config.buckets.keys()];
    if (bucket !== undefined && typeof bucket !== 'function') {
      checkChoice(bucket, names, `${prefix}bucket`);
    }
    if (cost !== undefined) checkCost(cost, [...config.limits.keys()], `${prefix}cost`);
    const isSkip = ['undefined', 'boolean', 'function'].includes(typeof skip);
    assertOption(isSkip, `${prefix}skip`, 'true, false or a function', skip);
    for (const [name, limits] of config.buckets) {
      this.buckets.set(name, new Bucket(name, limits, config.addresses, cost));
    }
    this.choice = bucket ?? (names.length === 1 ? names[0] : undefined);
    this.skip = skip;
  }

  /** Nothing, if the request is skipped. `selected` is what `selectBucket` chose. */
  select(req: GateRequest, selected: string | undefined): MaybePromise<Bucket | undefined> {
    const { skip } = this;
    const choice = selected ?? this.choice;
    if (!skip && typeof choice !== 'function') return this.named(choice);
    return after(valueFor(skip, req), (isSkipped) =>
      isSkipped ? undefined : after(valueFor(choice, req), (name) => this.named(name)),
    );
  }

  named(name: string | undefined): Bucket {
    const bucket = this.buckets.get(name);
    if (bucket) return bucket;
    const problem =
      name === undefined ? 'no bucket was selected' : `there is no bucket ${show(name)}`;
    const known = showAll(this.buckets.keys() as Iterable<string>);
    throw codedError('QUOTAGATE_UNKNOWN_BUCKET', `${problem}; the buckets are ${known}`);
  }
}
