import {
  BucketSelector,
  CHARGE_FIELDS,
  type ChargeSettings,
} from '../http/charging/bucket-selector';
import type { Charge } from '../http/charging/charge';
import { compileConfig, CONFIG_FIELDS, type ConfigOptions } from '../http/charging/gate-config';
import { reportOutcomes } from '../http/charging/report';
import { holdSlots } from '../http/hold-slots';
import { callOnce, type Middleware, type Next } from '../http/middleware';
import { makeFree, sendRefusal } from '../http/refuse';
import { runGate } from '../http/run-gate';
import { stateOf, type GateState, type RequestState } from '../http/state';
import { whenClosed } from '../http/when-closed';
import { after, whenDone } from '../support/async';
import { checkFields } from '../support/options';

export type MeterOptions<
  LimitName extends string = string,
  Bucket extends string = string,
  Plan extends string = string,
  Given extends string = string,
> = ConfigOptions<LimitName, Bucket, Plan, Given> &
  ChargeSettings<NoInfer<LimitName>, NoInfer<Bucket>>;

/** Charges a request to its bucket, or refuses it. `quotaHeaders` reports an admitted one's usage. */
export function meter<
  LimitName extends string = 'default',
  Bucket extends string = 'default',
  Plan extends string = never,
  Given extends string = never,
>(options: MeterOptions<LimitName, Bucket, Plan, Given>): Middleware;
export function meter(options: MeterOptions): Middleware {
  checkFields(options, [...CONFIG_FIELDS, ...CHARGE_FIELDS], "meter's options");
  const config = compileConfig(options, 'meter');
  return runGate(config, new BucketSelector(config, options), chargeRequest);
}

/** The stage that charges the gate which is running: a `meter`, a ceiling or a whole gate. */
export const chargeRequest: Middleware = (req, res, next) => {
  const state = stateOf(req, res);
  const gate = state.running as GateState;
  whenDone(
    () =>
      after(state.bucketFor(gate), (bucket) => {
        gate.isSkipped = bucket === undefined;
        if (bucket === undefined || state.isAborted) return undefined;
        return state.openCharge(gate, bucket).make();
      }),
    () => {
      if (gate.charge) watch(state, gate.charge);
      passOrRefuse(state, gate.charge, next);
    },
    next,
  );
};

/** Only the end of the response frees a slot, and shows whether the charge was kept. */
function watch({ res }: RequestState, charge: Charge): void {
  if (charge.bucket.hasSlots && charge.isAdmitted) holdSlots(res, charge);
  if (charge.config.events.listeners.decided.length === 0) return;
  whenClosed(res, () => reportOutcomes(charge));
}

/** Acts on a charge that has just been made or changed. */
export function passOrRefuse(state: RequestState, charge: Charge | undefined, next: Next): void {
  if (charge?.decision?.denial === undefined || state.isAborted) return next();
  // The reason quotes the usage, so it is worked out after the refund.
  callOnce((done) => {
    const reason = after(makeFree(state), () => charge.reason());
    return after(reason, (known) => sendRefusal(state, done, known));
  }, next);
}
