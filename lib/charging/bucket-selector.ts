import type { IncomingMessage, ServerResponse } from 'node:http';
import { DAY_MS, parseAnyDuration, type Duration } from '../counters/period';
import { after, type MaybePromise } from '../support/async';
import type { Callback, GateRequest, GateResponse } from '../support/callback';
import { codedError, show, showAll } from '../support/errors';
import { forCallback, valueFor } from '../support/middleware';
import { assertOption, chosenFrom, isRecord } from '../support/options';
import type { Bucket, Terms } from './bucket';
import { checkCost, type AmountsByLimit, type Cost } from './cost';
import { checkFixedAmounts } from './fixed-amounts';
import type { GateConfig } from './gate-config';

/** A bucket's name, or a function of the request that gives one. */
export type BucketChoice<Name extends string = string> = Name | Callback<Name>;

export interface ChargeSettings<LimitName extends string = string, Name extends string = string> {
  /** The bucket to charge, unless `selectBucket` came before. Default: the only one. */
  bucket?: BucketChoice<Name>;
  /** What a request costs: for every limit, or by limit name with the rest at 1. Default: 1. */
  cost?: Cost<LimitName>;
  /** Room to hold until the response ends, by limit name. Only what is then settled is usage. */
  reserve?: AmountsByLimit<LimitName>;
  /** How long a request may wait for a rate, a slot or others' holds. Default: 0, not at all. */
  maxWait?: Duration;
  /** Do not count the request. Size and schema checks still apply. Default: false. */
  skip?: boolean | { skip(req: GateRequest, res: GateResponse): MaybePromise<boolean> }['skip'];
}

export const CHARGE_FIELDS = ['bucket', 'cost', 'reserve', 'maxWait', 'skip'] as const;

export function isSkipped(
  skip: ChargeSettings['skip'],
  req: IncomingMessage,
  res: ServerResponse | undefined,
): MaybePromise<boolean | undefined> {
  return typeof skip === 'function' ? skip(forCallback(req), res as GateResponse) : skip;
}

/** Says which bucket a request is charged to, and at what cost, under one route's settings. */
export class BucketSelector {
  private readonly made = new Map<string | undefined, Bucket>();
  /** The bucket of every request, if the settings leave no choice. */
  private fixed: Bucket | undefined = undefined;

  readonly terms: Terms;

  /** For settings that are fixed at set-up, where an amount that can never fit is a mistake. */
  static forRoute(config: GateConfig, settings: ChargeSettings, prefix = ''): BucketSelector {
    const selector = new BucketSelector(config, settings, prefix);
    checkFixedAmounts(config, settings, prefix);
    return selector;
  }

  /** @param prefix Says in errors where the settings stand. */
  constructor(
    private readonly config: GateConfig,
    private readonly settings: ChargeSettings,
    prefix = '',
  ) {
    const { bucket, cost, reserve, maxWait, skip } = settings;
    if (bucket !== undefined && typeof bucket !== 'function') {
      chosenFrom(config.buckets, bucket, `${prefix}bucket`);
    }
    if (cost !== undefined) checkCost(cost, config.costNames, `${prefix}cost`);
    const isSkip = ['undefined', 'boolean', 'function'].includes(typeof skip);
    assertOption(isSkip, `${prefix}skip`, 'true, false or a function', skip);
    this.terms = { cost, reserve, maxWaitMs: parseMaxWait(maxWait, `${prefix}maxWait`) };
    if (reserve === undefined) return;
    assertOption(isRecord(reserve), `${prefix}reserve`, 'amounts by limit name', reserve);
    checkCost(reserve, config.costNames, `${prefix}reserve`);
    // Every other route must count the holds too, from its first request.
    for (const name of typeof bucket === 'string' ? [bucket] : config.buckets.keys()) {
      this.named(name);
    }
  }

  /** Nothing, if the request is skipped. `selected` is what `selectBucket` chose. */
  select(
    req: GateRequest,
    res: ServerResponse | undefined,
    selected: string | undefined,
  ): MaybePromise<Bucket | undefined> {
    return (selected === undefined && this.fixed) || this.choose(req, res, selected);
  }

  named(name: string | undefined): Bucket {
    return this.made.get(name) ?? this.make(name);
  }

  private choose(
    req: GateRequest,
    res: ServerResponse | undefined,
    selected: string | undefined,
  ): MaybePromise<Bucket | undefined> {
    const { skip, bucket } = this.settings;
    const choice = selected ?? bucket ?? this.config.onlyBucket;
    if (!skip && selected === undefined && typeof choice !== 'function') {
      return (this.fixed = this.named(choice));
    }
    return after(isSkipped(skip, req, res), (skips) =>
      skips ? undefined : after(valueFor(choice, req), (name) => this.named(name)),
    );
  }

  private make(name: string | undefined): Bucket {
    const { buckets } = this.config;
    const found = buckets.get(name as string);
    if (name === undefined || found === undefined) {
      const problem =
        name === undefined ? 'no bucket was selected' : `there is no bucket ${show(name)}`;
      throw codedError(
        'QUOTAGATE_UNKNOWN_BUCKET',
        `${problem}; the buckets are ${showAll(buckets.keys())}`,
      );
    }
    const bucket = found.on(this.terms, this.config);
    this.made.set(name, bucket);
    return bucket;
  }
}

export function parseMaxWait(maxWait: unknown, option: string): number | undefined {
  if (maxWait === undefined || maxWait === 0) return undefined;
  const maxWaitMs = parseAnyDuration(maxWait, option);
  assertOption(maxWaitMs <= DAY_MS, option, 'at most a day', maxWait);
  return maxWaitMs;
}
