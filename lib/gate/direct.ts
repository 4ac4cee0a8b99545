import { buildRefusal } from '../http/build-refusal';
import { blankInput, Bucket } from '../http/charging/bucket';
import { BucketSelector, type ChargeSettings } from '../http/charging/bucket-selector';
import { Charge } from '../http/charging/charge';
import type { GateLimit } from '../http/charging/compile-limit';
import type { GateConfig } from '../http/charging/gate-config';
import { callerOf } from '../http/charging/keys';
import { reportRefusal, reportOutcomes } from '../http/charging/report';
import { findState } from '../http/state';
import { usageOfResults, type Usage } from '../limiter/usage';
import type { GateRequest } from '../support/callback';
import { codedError } from '../support/errors';
import { assertOption, checkFields, isRecord } from '../support/options';
import type { Caller, ChargeOptions, DirectCharge } from './gate';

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
  const made = { usage: usageOfResults(charge.results), refund: async () => charge.refund() };
  if (charge.isAdmitted) return { ok: true, ...made };
  const refusal = await buildRefusal(await charge.reason(), req, config.refusalOptions ?? {});
  reportRefusal(config, req, refusal, charge);
  return { ok: false, refusal, ...made };
}

export async function readUsage(config: GateConfig, caller: Caller): Promise<Usage> {
  const bucket = new Bucket('', [...config.limits.values()], config.addresses);
  const charge = openCharge(config, asRequest(caller), bucket);
  const errors: (Error & { code?: string })[] = [];
  await charge.read((error) => errors.push(error));
  // A caller may lack one limit's key. Any other failure would make the answer misleading.
  const unexpected = errors.find(({ code = '' }) => !/^QUOTAGATE_NO_(KEY|ADDRESS)$/.test(code));
  if (unexpected || charge.decision === undefined) throw unexpected ?? errors[0];
  if (charge.decision.isKnown) return usageOfResults(charge.results);
  throw codedError('QUOTAGATE_STORE_DOWN', 'the store is down, so usage is unknown');
}

export function resetCounter(config: GateConfig, limit: GateLimit, given: unknown): Promise<void> {
  const { options, anonymousSeries } = limit;
  const caller = callerOf(given);
  assertOption(caller !== undefined, 'the key to reset', 'a string or a number', given);
  const address = config.addresses.normalize(caller);
  const key = (config.addresses.areKeyedBy(options.key) && address) || caller;
  const inputs = [{ ...blankInput(limit, 0), key, shard: options.shardBy ? undefined : key }];
  if (anonymousSeries && address) {
    inputs.push({ ...inputs[0], series: anonymousSeries, key: address, shard: address });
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
