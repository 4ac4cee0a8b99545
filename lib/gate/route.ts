import { chain, type Middleware } from '../http/middleware';
import { Refuser } from '../http/refuse';
import { stateOf, type Checkpoint } from '../http/state';
import type { BodyContext } from '../stages/body-options';
import { sizeStage } from '../stages/limit-body';
import { urlStage } from '../stages/limit-url';
import { meterStage } from '../stages/meter';
import { quotaHeaders } from '../stages/quota-headers';
import { revisitStages } from '../stages/revisit';
import { selectBucket } from '../stages/select-bucket';
import { makeFree } from '../stages/make-free';
import { skipStage } from '../stages/skip';
import { streamUploadStage } from '../stages/stream-upload';
import { compileTariffs } from '../stages/tariffs';
import { schemaStage } from '../stages/validate';
import { inherit, type Terms } from './route-settings';

/** What all of a gate's routes share. */
export interface GateContext {
  readonly checkpoint: Checkpoint;
  readonly defaults: Terms;
  readonly maxUrlBytes: number;
  readonly bodyTimeoutMs: number;
}

/** The way of a request under one set of route settings. */
export function compileRoute(own: Terms, gate: GateContext, prefix: string): Middleware {
  const { checkpoint } = gate;
  const terms = inherit(own, gate.defaults);
  const { bucket, cap, schema, skip } = terms;
  const tariffs = compileTariffs(checkpoint.meter, terms.cost, prefix);
  const refuser = new Refuser(checkpoint, (state) => makeFree(state, checkpoint, terms, tariffs));
  const body: BodyContext = { refuser, timeoutMs: gate.bodyTimeoutMs };
  const fixed = typeof bucket === 'string' ? tariffs(bucket) : undefined;

  const count = [
    typeof bucket === 'function' && selectBucket(bucket),
    meterStage(checkpoint, (state) => fixed ?? tariffs(state.takeBucket()), refuser),
    quotaHeaders(),
  ];
  const counting = chain(...count);
  const first = chain(
    urlStage(gate.maxUrlBytes, refuser),
    cap && sizeStage(cap, body),
    schema && schemaStage(schema, body, `${prefix}schema`),
    ...(skip ? [skipStage(skip, checkpoint, counting)] : count),
    streamUploadStage(cap, body),
  );

  // A request that has met the gate already meets only what these settings themselves add.
  const { checkInTime, recount } = revisitStages(own, checkpoint, tariffs, refuser, counting);
  const again = chain(
    checkInTime,
    own.cap && sizeStage(own.cap, body),
    own.schema && schemaStage(own.schema, body, `${prefix}schema`),
    recount,
    streamUploadStage(own.cap, body),
  );

  return function route(req, res, next) {
    const visit = stateOf(req, res).visitTo(checkpoint);
    if (visit.route === route) return next();
    const isFirst = visit.route === undefined;
    visit.route = route;
    if (isFirst && cap) visit.capBytes = cap.maxBytes;
    (isFirst ? first : again)(req, res, next);
  };
}
