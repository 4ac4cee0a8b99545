import { setMaxListeners } from 'node:events';
import { Bucket } from '../charging/bucket';
import { BucketSelector, type ChargeSettings } from '../charging/bucket-selector';
import { buildRefusal } from '../charging/build-refusal';
import { Charge } from '../charging/charge';
import { trueCostsOf, type TrueCosts } from '../charging/cost';
import type { GateConfig } from '../charging/gate-config';
import { reportRefusal, reportOutcomes } from '../charging/report';
import { findState } from '../http/state';
import { hasHistory, notKept, readPast } from '../limiter/history';
import type { LimitResult } from '../limiter/limit';
import { usageOfResults } from '../limiter/usage';
import type { WaitOptions } from '../limiter/waiting';
import { asRequest, instantOf } from '../operator/arguments';
import { isThenable, type MaybePromise } from '../support/async';
import type { GateRequest } from '../support/callback';
import { codedError } from '../support/errors';
import { assertOption, checkFields } from '../support/options';
import type { Refusal } from '../support/refusal';
import type { ChargeOptions, DirectCharge, Gate } from './gate';
import { UsageNesting } from './usage-nesting';

/** The calls that work on a gate's counters directly, with no response to answer. */
export function directCalls(
  config: GateConfig,
  defaults: ChargeSettings,
): Pick<Gate, 'charge' | 'usage'> {
  const selectorFor = (options: ChargeOptions): BucketSelector => {
    checkFields(
      options,
      ['bucket', 'cost', 'reserve', 'maxWait', 'signal'],
      "gate.charge's options",
    );
    const { bucket = defaults.bucket, cost = defaults.cost, signal } = options;
    const { reserve = defaults.reserve, maxWait = defaults.maxWait } = options;
    assertOption(
      !signal || typeof signal.throwIfAborted === 'function',
      'signal',
      'an AbortSignal',
      signal,
    );
    return new BucketSelector(config, { bucket, cost, reserve, maxWait }, 'gate.charge(): ');
  };
  const nesting = new UsageNesting();
  const usual = selectorFor({});
  const limits = [...config.limits.values()].filter(({ kind }) => kind !== 'once');
  const present = new Bucket('', limits, config);
  const past = new Bucket(
    '',
    limits.filter((it) => hasHistory(it, it.series)),
    config,
  );

  return {
    async charge(caller, options) {
      const req = asRequest(caller);
      const selecting = (options === undefined ? usual : selectorFor(options)).select(
        req,
        undefined,
        undefined,
      );
      const charge = openCharge(
        config,
        req,
        (isThenable(selecting) ? await selecting : selecting) as Bucket,
      );
      const { maxWaitMs, reserving } = charge.bucket;
      const signal = options?.signal;
      signal?.throwIfAborted();
      await charge.make(maxWaitMs ? waitOptionsOf(maxWaitMs, signal) : undefined);
      // The store may have been asked already when the signal came.
      if (signal?.aborted && charge.isAdmitted) {
        await charge.refund();
        reportOutcomes(charge);
        signal.throwIfAborted();
      }
      // The cost of a charge that reserves is known only when it is released.
      if (reserving.length === 0 || !charge.isAdmitted) reportOutcomes(charge);
      if (charge.isAdmitted) return handleOf(charge, undefined);
      signal?.throwIfAborted();
      const refusal = await buildRefusal(await charge.reason(), req, config.refusalOptions ?? {});
      reportRefusal(config, req, refusal, charge);
      return handleOf(charge, refusal);
    },

    async usage(caller, options = {}) {
      checkFields(options, ['at'], "gate.usage's options");
      const atMs = instantOf(options.at, 'at');
      if (atMs !== undefined && past.limits.length === 0) throw notKept(atMs);
      const charge = openCharge(config, asRequest(caller), atMs === undefined ? present : past);
      const errors: (Error & { code?: string })[] = [];
      const inputs = await nesting.run(() =>
        charge.resolveEach((error) => errors.push(error), atMs === undefined),
      );
      const found = inputs.filter((input) => input !== undefined);
      // A caller may lack one limit's key. Any other failure would make the answer misleading.
      const unexpected = errors.find(({ code = '' }) => !/^QUOTAGATE_NO_(KEY|ADDRESS)$/.test(code));
      if (unexpected || (found.length === 0 && errors.length > 0)) throw unexpected ?? errors[0];
      if (found.length === 0) return {};
      const results: readonly LimitResult[] =
        atMs === undefined
          ? (await config.limiter.read(present.chainsOf(inputs))).results
          : await readPast(config.store, found, atMs);
      if (results.every(({ isKnown }) => isKnown)) return usageOfResults(results);
      throw codedError('QUOTAGATE_STORE_DOWN', 'the store is down, so usage is unknown');
    },
  };
}

function waitOptionsOf(maxWaitMs: number, signal: AbortSignal | undefined): WaitOptions {
  return {
    maxWaitMs,
    maxInLine: Infinity,
    onCancel(cancel) {
      if (signal === undefined) return undefined;
      // Many charges may share one signal.
      setMaxListeners(0, signal);
      if (signal.aborted) cancel();
      signal.addEventListener('abort', cancel);
      return () => signal.removeEventListener('abort', cancel);
    },
  };
}

/** Plain data and functions that need no `this`, so that it can be spread or taken apart. */
function handleOf(charge: Charge, refusal: Refusal | undefined): DirectCharge {
  const update = async (step: MaybePromise<void>): Promise<void> => {
    await step;
    handle.usage = usageOfResults(charge.results);
  };
  const report = (): void => reportOutcomes(charge);
  const handle = {
    ok: refusal === undefined,
    refusal,
    usage: usageOfResults(charge.results),
    refund: () => update(charge.refund()).then(report),
    release: () => update(charge.release()).then(report),
    async settle(costs: TrueCosts) {
      await update(charge.settle(trueCostsOf(costs, charge.config.costNames)));
      return handle.usage;
    },
  };
  return handle as DirectCharge;
}

function openCharge(config: GateConfig, req: GateRequest, bucket: Bucket): Charge {
  // A copy of a request may be for another account, with another plan.
  const state = findState(req);
  const planRank = state?.req === req ? state.planRankIn(config.limiter) : undefined;
  return new Charge(config, req, bucket, planRank);
}
