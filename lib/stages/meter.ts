import { forCallback, type Middleware, type Next } from '../http/middleware';
import { Refuser } from '../http/refuse';
import { stateOf, type Checkpoint, type RequestState } from '../http/state';
import type { Cost } from '../limits/cost';
import { reportDecisions } from '../limits/reports';
import { asError, isThenable, type MaybePromise } from '../support/async';
import { checkFields } from '../support/options';
import { CHECKPOINT_FIELDS, compileCheckpoint, type CheckpointOptions } from './checkpoint';
import { refuseDenied } from './denied';
import { checkBucket, compileTariffs, onlyBucket } from './tariffs';
import type { Tariff } from '../limits/tariff';

export type MeterOptions<
  LimitName extends string = string,
  Bucket extends string = string,
  Plan extends string = string,
  Given extends string = string,
> = CheckpointOptions<LimitName, Bucket, Plan, Given> & {
  /** The bucket to charge when no `selectBucket` came before. */
  bucket?: NoInfer<Bucket>;
  /** What a request costs. Default: 1. */
  cost?: Cost<NoInfer<LimitName>>;
};

/** Charges a request to its bucket, or refuses it. `quotaHeaders` reports an admitted one's usage. */
export function meter<
  LimitName extends string = 'default',
  Bucket extends string = 'default',
  Plan extends string = never,
  Given extends string = never,
>(options: MeterOptions<LimitName, Bucket, Plan, Given>): Middleware;
export function meter(options: MeterOptions): Middleware {
  checkFields(options, [...CHECKPOINT_FIELDS, 'bucket', 'cost'], "meter's options");
  const checkpoint = compileCheckpoint(options);
  checkBucket(options.bucket, checkpoint.meter);
  const tariffs = compileTariffs(checkpoint.meter, options.cost);
  const fallback = options.bucket ?? onlyBucket(checkpoint.meter);
  const tariffFor = (state: RequestState): Tariff => {
    const visit = state.visitTo(checkpoint);
    visit.format = state.format ?? visit.format;
    return tariffs(state.takeBucket() ?? fallback);
  };
  return meterStage(checkpoint, tariffFor, Refuser.alone({}, checkpoint));
}

export function meterStage(
  checkpoint: Checkpoint,
  tariffFor: (state: RequestState) => Tariff,
  refuser: Refuser,
): Middleware {
  const { meter } = checkpoint;

  function charge(state: RequestState): MaybePromise<void> {
    const req = forCallback(state.req);
    const tariff = tariffFor(state);
    const bill = (state.visitTo(checkpoint).bill = tariff.blank(state.planRankFor(meter)));
    const filling = tariff.fill(bill, req);
    return isThenable(filling)
      ? filling.then(() => meter.charge(bill, req))
      : meter.charge(bill, req);
  }

  function proceed(state: RequestState, next: Next): void {
    const visit = state.visitTo(checkpoint);
    if (meter.events.listeners.decided.length > 0) {
      // Only the end of the response shows whether the charge was kept.
      const report = (): void =>
        visit.bill && reportDecisions(meter, visit.bill, forCallback(state.req));
      if (state.res.closed) report();
      else state.res.once('close', report);
    }
    if (visit.bill?.denial) refuseDenied(visit.bill, meter, refuser, state, next);
    else next();
  }

  return function meter(req, res, next) {
    const state = stateOf(req, res);
    if (state.visitTo(checkpoint).bill?.receipt) return next();
    let charging: MaybePromise<void>;
    try {
      charging = charge(state);
    } catch (error) {
      return next(asError(error));
    }
    if (!isThenable(charging)) return proceed(state, next);
    charging.then(
      () => proceed(state, next),
      (error) => next(asError(error)),
    );
  };
}
