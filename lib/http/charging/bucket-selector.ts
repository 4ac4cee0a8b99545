import { after, type MaybePromise } from '../../support/async';
import type { Callback, GateRequest } from '../../support/callback';
import { codedError, show, showAll } from '../../support/errors';
import { assertOption, chosenFrom } from '../../support/options';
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
  private readonly made = new Map<string | undefined, Bucket>();

  /** @param prefix Says in errors where the settings stand. */
  constructor(
    private readonly config: GateConfig,
    private readonly settings: ChargeSettings,
    prefix = '',
  ) {
    const { bucket, cost, skip } = settings;
    if (bucket !== undefined && typeof bucket !== 'function') {
      chosenFrom(config.buckets, bucket, `${prefix}bucket`);
    }
    if (cost !== undefined) checkCost(cost, config.limits, `${prefix}cost`);
    const isSkip = ['undefined', 'boolean', 'function'].includes(typeof skip);
    assertOption(isSkip, `${prefix}skip`, 'true, false or a function', skip);
  }

  /** Nothing, if the request is skipped. `selected` is what `selectBucket` chose. */
  select(req: GateRequest, selected: string | undefined): MaybePromise<Bucket | undefined> {
    const { skip, bucket } = this.settings;
    const choice = selected ?? bucket ?? this.config.onlyBucket;
    if (!skip && typeof choice !== 'function') return this.named(choice);
    return after(valueFor(skip, req), (isSkipped) =>
      isSkipped ? undefined : after(valueFor(choice, req), (name) => this.named(name)),
    );
  }

  named(name: string | undefined): Bucket {
    return this.made.get(name) ?? this.make(name);
  }

  private make(name: string | undefined): Bucket {
    const { buckets, addresses } = this.config;
    const limits = buckets.get(name as string);
    if (name === undefined || limits === undefined) {
      const problem =
        name === undefined ? 'no bucket was selected' : `there is no bucket ${show(name)}`;
      throw codedError(
        'QUOTAGATE_UNKNOWN_BUCKET',
        `${problem}; the buckets are ${showAll(buckets.keys())}`,
      );
    }
    const bucket = new Bucket(name, limits, addresses, this.settings.cost);
    this.made.set(name, bucket);
    return bucket;
  }
}
