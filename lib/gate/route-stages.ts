import { BucketSelector } from '../charging/bucket-selector';
import type { GateConfig } from '../charging/gate-config';
import type { Cap } from '../http/body/cap';
import { refuse } from '../http/refuse';
import { runGate, type GateStage } from '../http/run-gate';
import { stateOf, type GateState } from '../http/state';
import { appStage } from '../stages/app-stage';
import { limitBody } from '../stages/limit-body';
import { urlCheck } from '../stages/limit-url';
import { chargeRequest } from '../stages/meter';
import { validate, type ValidateOptions } from '../stages/validate';
import { withPlace } from '../support/errors';
import { chain, type Middleware } from '../support/middleware';
import { chargeAgain, checkInTime } from './late-stages';
import { inherit, ownChecks, type CheckedSettings } from './route-settings';

/** What all of a gate's routes share. */
export interface RouteContext {
  readonly config: GateConfig;
  readonly defaults: CheckedSettings;
  readonly maxUrlBytes: number;
  readonly validateOptions: ValidateOptions;
}

/**
 * Builds the middleware for one route's settings.
 *
 * @param prefix Names the route in errors.
 */
export function compileRoute(own: CheckedSettings, gate: RouteContext, prefix: string): Middleware {
  const { config, defaults, validateOptions } = gate;
  const { bodyTimeoutMs } = validateOptions;
  const settings = inherit(own, defaults);

  const checks = ({ cap, schema }: CheckedSettings): (Middleware | undefined)[] => [
    cap && noteCap(cap),
    cap && limitBody({ ...sizeOf(cap), bodyTimeoutMs }),
    schema && withPlace(prefix, () => validate(schema, validateOptions)),
  ];
  const checkUrl = urlCheck(gate.maxUrlBytes);
  const charge = chargeAfter([
    ...checks(settings),
    ...[...defaults.stages, ...own.stages].map(appStage),
  ]);
  const first: GateStage = (req, res, next, state) => {
    const tooLong = checkUrl(req);
    if (tooLong) refuse(req, res, next, tooLong);
    else charge(req, res, next, state);
  };
  // For a request that has already passed the gate, only this route's own settings apply. Few
  // routes ever get such a request, so this chain is built on first use.
  let late: Middleware | undefined;
  const again: Middleware = (req, res, next) =>
    (late ??= chain(
      checkInTime(own),
      ...checks(ownChecks(own, defaults)),
      ...own.stages.map(appStage),
      chargeAgain(own),
    ))(req, res, next);
  return runGate(config, BucketSelector.forRoute(config, settings, prefix), first, again);
}

/** Charges a request once it has passed `stages`. */
function chargeAfter(stages: readonly (Middleware | undefined)[]): GateStage {
  if (!stages.some(Boolean)) return chargeRequest;
  const run = chain(...stages);
  return (req, res, next, state) =>
    run(req, res, (error) => (error ? next(error) : chargeRequest(req, res, next, state)));
}

/** Lets `checkInTime` tell a smaller cap from a larger one. */
function noteCap({ maxBytes }: Cap): Middleware {
  return (req, res, next) => {
    (stateOf(req, res).running as GateState).capBytes = maxBytes;
    next();
  };
}

function sizeOf({ kind, maxBytes }: Cap): { maxBody?: number | 'empty'; maxUpload?: number } {
  return kind === 'upload'
    ? { maxUpload: maxBytes }
    : { maxBody: kind === 'body' ? maxBytes : kind };
}
