import { buildRefusal } from '../http/build-refusal';
import { blankInput, Bucket } from '../http/charging/bucket';
import { BucketSelector, type ChargeSettings } from '../http/charging/bucket-selector';
import { Charge } from '../http/charging/charge';
import type { GateLimit } from '../http/charging/compile-limit';
import type { GateConfig } from '../http/charging/gate-config';
import { callerOf } from '../http/charging/keys';
import { reportOutcomes, reportRefusal } from '../http/charging/report';
import { findState } from '../http/state';
import { usageOfResults, type Usage } from '../limiter/usage';
import type { GateRequest } from '../support/callback';
import { codedError } from '../support/errors';
import { assertOption, checkFields, isRecord } from '../support/options';
import type { Caller, ChargeOptions, DirectCharge } from './gate';

/** The calls that work on a gate's counters directly, with no response to answer. */
export class DirectCalls {
  private readonly selector: BucketSelector;
  private readonly allLimits: Bucket;

  constructor(
    private readonly config: GateConfig,
    private readonly defaults: ChargeSettings,
  ) {
    this.selector = this.selectorFor({});
    this.allLimits = new Bucket('', [...config.limits.values()], config.addresses);
  }

  async charge(caller: Caller, options?: ChargeOptions): Promise<DirectCharge> {
    const req = asRequest(caller);
    const selector = options === undefined ? this.selector : this.selectorFor(options);
    const charge = this.open(req, (await selector.select(req, undefined)) as Bucket);
    await charge.make();
    reportOutcomes(charge);
    const { decision } = charge;
    const made = {
      usage: usageOfResults(decision?.isKnown ? decision.results : []),
      refund: async (): Promise<void> => charge.refund(),
    };
    if (charge.isAdmitted) return { ok: true, ...made };
    const refusal = await buildRefusal(
      await charge.reason(),
      req,
      this.config.refusalOptions ?? {},
    );
    reportRefusal(this.config, req, refusal, charge);
    return { ok: false, refusal, ...made };
  }

  async usage(caller: Caller): Promise<Usage> {
    const charge = this.open(asRequest(caller), this.allLimits);
    const errors = await charge.read();
    const { decision } = charge;
    // A caller may lack one limit's key. Any other failure would make the answer misleading.
    const unexpected = errors.find((error) => !isMissingKey(error));
    if (unexpected || decision === undefined) throw unexpected ?? errors[0];
    if (decision.isKnown) return usageOfResults(decision.results);
    throw codedError('QUOTAGATE_STORE_DOWN', 'the store is down, so usage is unknown');
  }

  reset(limit: GateLimit, given: string | number): Promise<void> {
    const { addresses, limiter } = this.config;
    const { options, series, anonymousSeries } = limit;
    const caller = callerOf(given);
    assertOption(caller !== undefined, 'the key to reset', 'a string or a number', given);
    const address = addresses.normalize(caller);
    const key = (addresses.areKeyedBy(options.key) && address) || caller;
    const input = {
      ...blankInput(limit, 0),
      series,
      key,
      shard: options.shardBy ? undefined : key,
    };
    if (!anonymousSeries || !address) return limiter.reset([input]);
    return limiter.reset([
      input,
      { ...input, series: anonymousSeries, key: address, shard: address },
    ]);
  }

  private open(req: GateRequest, bucket: Bucket): Charge {
    return new Charge(this.config, req, bucket, findState(req)?.planRankIn(this.config.limiter));
  }

  private selectorFor(options: ChargeOptions): BucketSelector {
    checkFields(options, ['bucket', 'cost'], "gate.charge's options");
    const { bucket = this.defaults.bucket, cost = this.defaults.cost } = options;
    return new BucketSelector(this.config, { bucket, cost }, 'gate.charge(): ');
  }
}

function asRequest(caller: Caller): GateRequest {
  assertOption(isRecord(caller), 'the caller', 'a request, or an object with its fields', caller);
  return caller as GateRequest;
}

function isMissingKey({ code }: Error & { code?: unknown }): boolean {
  return code === 'QUOTAGATE_NO_KEY' || code === 'QUOTAGATE_NO_ADDRESS';
}
