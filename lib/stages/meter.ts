import type { Bucket } from '../charging/bucket';
import { BucketSelector, CHARGE_FIELDS, type ChargeSettings } from '../charging/bucket-selector';
import type { Charge } from '../charging/charge';
import { compileConfig, CONFIG_FIELDS, type ConfigOptions } from '../charging/gate-config';
import { followResponse } from '../http/follow-response';
import { makeFree, sendRefusal } from '../http/refuse';
import { runGate, type GateStage } from '../http/run-gate';
import type { GateState, RequestState } from '../http/state';
import { whenClosed } from '../http/when-closed';
import type { WaitOptions } from '../limiter/waiting';
import { after, asError, type MaybePromise } from '../support/async';
import { callOnce, type Middleware, type Next } from '../support/middleware';
import { checkFields } from '../support/options';

const MAX_WAITING_FOR_KEY = 100;

export type MeterOptions<
  LimitName extends string = string,
  BucketName extends string = string,
  Plan extends string = string,
  Given extends string = string,
> = ConfigOptions<LimitName, BucketName, Plan, Given> &
  ChargeSettings<NoInfer<LimitName>, NoInfer<BucketName>>;

/** Charges a request to its bucket, or refuses it. `quotaHeaders` reports an admitted one's usage. */
export function meter<
  LimitName extends string = 'default',
  BucketName extends string = 'default',
  Plan extends string = never,
  Given extends string = never,
>(options: MeterOptions<LimitName, BucketName, Plan, Given>): Middleware;
export function meter(options: MeterOptions): Middleware {
  checkFields(options, [...CONFIG_FIELDS, ...CHARGE_FIELDS], "meter's options");
  const config = compileConfig(options, 'meter');
  return runGate(config, BucketSelector.forRoute(config, options), chargeRequest);
}

/** The stage that charges the gate which is running: a `meter`, a ceiling or a whole gate. */
export const chargeRequest: GateStage = (_req, _res, next, state) => {
  const gate = state.running as GateState;
  let charging: MaybePromise<void>;
  try {
    const bucket = state.bucketFor(gate);
    charging =
      bucket && 'then' in bucket
        ? bucket.then(charge.bind(undefined, state, gate))
        : charge(state, gate, bucket);
  } catch (thrown) {
    return next(asError(thrown));
  }
  if (charging) proceedAfter(charging, state, gate, next);
  else proceed(state, gate.charge, next);
};

function proceedAfter(
  charging: PromiseLike<void>,
  state: RequestState,
  gate: GateState,
  next: Next,
): void {
  charging.then(
    () => proceed(state, gate.charge, next),
    (thrown) => next(asError(thrown)),
  );
}

function charge(
  state: RequestState,
  gate: GateState,
  bucket: Bucket | undefined,
): MaybePromise<void> {
  gate.isSkipped = bucket === undefined;
  if (bucket === undefined || state.isAborted) return undefined;
  return state.openCharge(gate, bucket).make(waitOptionsOf(state, bucket));
}

export function waitOptionsOf(
  { res }: RequestState,
  { maxWaitMs }: Bucket,
): WaitOptions | undefined {
  if (!maxWaitMs) return undefined;
  return {
    maxWaitMs,
    maxInLine: MAX_WAITING_FOR_KEY,
    onCancel: whenClosed.bind(undefined, res),
  };
}

function proceed(state: RequestState, charge: Charge | undefined, next: Next): void {
  if (charge === undefined) return next();
  followResponse(state, charge);
  passOrRefuse(state, charge, next);
}

/** Acts on a charge that has just been made or changed. */
export function passOrRefuse(state: RequestState, charge: Charge, next: Next): void {
  if (charge.decision?.denial === undefined || state.isAborted) next();
  else refuseCharge(state, charge, next);
}

/** The reason quotes the usage, so it is worked out after the refund. */
function refuseCharge(state: RequestState, charge: Charge, next: Next): void {
  callOnce((done) => {
    const reason = after(makeFree(state), () => charge.reason());
    return after(reason, (known) => sendRefusal(state, done, known));
  }, next);
}
