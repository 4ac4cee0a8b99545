import { INSTANT_FORMS, parseInstant } from '../counters/instant';
import { buildRefusal } from '../http/build-refusal';
import { blankInput, Bucket } from '../http/charging/bucket';
import { BucketSelector, type ChargeSettings } from '../http/charging/bucket-selector';
import { Charge } from '../http/charging/charge';
import type { GateLimit } from '../http/charging/compile-limit';
import { namesWithCost, trueCostsOf, type TrueCosts } from '../http/charging/cost';
import type { GateConfig } from '../http/charging/gate-config';
import { callerOf } from '../http/charging/keys';
import { reportRefusal, reportOutcomes } from '../http/charging/report';
import { findState } from '../http/state';
import { usageOfResults, type Usage } from '../limiter/usage';
import type { GateRequest } from '../support/callback';
import { codedError } from '../support/errors';
import { assertOption, checkFields, isRecord } from '../support/options';
import type { Caller, ChargeOptions, DirectCharge, UsageOptions } from './gate';

// The calls that work on a gate's counters directly, with no response to answer.

export async function chargeCaller(
  config: GateConfig,
  defaults: ChargeSettings,
  caller: Caller,
  options: ChargeOptions = {},
): Promise<DirectCharge> {
  checkFields(options, ['bucket', 'cost'], "gate.charge's options");
  const { bucket = defaults.bucket, cost = defaults.cost } = options;
  const selector = new BucketSelector(config, { bucket, cost }, 'gate.charge(): ');
  const req = asRequest(caller);
  const charge = openCharge(config, req, (await selector.select(req, undefined)) as Bucket);
  await charge.make();
  reportOutcomes(charge);
  const made = {
    ok: true as const,
    get usage() {
      return usageOfResults(charge.results);
    },
    refund: async () => charge.refund(),
    release: async () => charge.release(),
    async settle(costs: TrueCosts) {
      await charge.settle(trueCostsOf(costs, namesWithCost(config.limits)));
      return made.usage;
    },
  };
  if (charge.isAdmitted) return made;
  const refusal = await buildRefusal(await charge.reason(), req, config.refusalOptions ?? {});
  reportRefusal(config, req, refusal, charge);
  return { ...made, ok: false, refusal };
}

export async function readUsage(
  config: GateConfig,
  caller: Caller,
  options: UsageOptions = {},
): Promise<Usage> {
  checkFields(options, ['at'], "gate.usage's options");
  const atMs = parseInstant(options.at);
  assertOption(atMs !== undefined || options.at === undefined, 'at', INSTANT_FORMS, options.at);
  const bucket = new Bucket('', [...config.limits.values()], config.addresses);
  const charge = openCharge(config, asRequest(caller), bucket);
  const errors: (Error & { code?: string })[] = [];
  await charge.read((error) => errors.push(error), atMs);
  // A caller may lack one limit's key. Any other failure would make the answer misleading.
  const unexpected = errors.find(({ code = '' }) => !/^QUOTAGATE_NO_(KEY|ADDRESS)$/.test(code));
  if (unexpected || charge.decision === undefined) throw unexpected ?? errors[0];
  if (charge.decision.isKnown) return usageOfResults(charge.results);
  throw codedError('QUOTAGATE_STORE_DOWN', 'the store is down, so usage is unknown');
}

export async function resetCounter(
  config: GateConfig,
  limit: GateLimit,
  given: unknown,
): Promise<void> {
  if (isRecord(given)) {
    const bucket = new Bucket('', [limit], config.addresses);
    return config.limiter.reset(await bucket.resolve(asRequest(given)));
  }
  const { options, anonymousSeries } = limit;
  const hasOwnTime = options.anchor !== undefined || typeof options.timeZone === 'function';
  const caller = hasOwnTime ? undefined : callerOf(given);
  const expected = hasOwnTime ? 'an object that gives its zone or anchor' : 'a string or a number';
  assertOption(caller !== undefined, 'the key to reset', expected, given);
  const address = config.addresses.normalize(caller);
  const key = (config.addresses.areKeyedBy(options.key) && address) || caller;
  const input = blankInput(limit, 0);
  const inputs = [{ ...input, key, shard: options.shardBy ? null : undefined }];
  if (anonymousSeries && address) {
    inputs.push({ ...input, series: anonymousSeries, key: address, shard: undefined });
  }
  return config.limiter.reset(inputs);
}

function openCharge(config: GateConfig, req: GateRequest, bucket: Bucket): Charge {
  return new Charge(config, req, bucket, findState(req)?.planRankIn(config.limiter));
}

function asRequest(caller: Caller): GateRequest {
  assertOption(isRecord(caller), 'the caller', 'a request, or an object with its fields', caller);
  return caller as GateRequest;
}
