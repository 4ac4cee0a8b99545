import { isSkipped, parseMaxWait } from '../charging/bucket-selector';
import { releaseWhenOver } from '../http/follow-response';
import { stateOf, type GateState } from '../http/state';
import { chargeRequest, passOrRefuse, waitOptionsOf } from '../stages/meter';
import { after, whenDone, type MaybePromise } from '../support/async';
import { codedError, show } from '../support/errors';
import { valueFor, type Middleware } from '../support/middleware';
import type { CheckedSettings } from './route-settings';

/** Rejects the settings of a `gate.route()` that can no longer take effect. */
export function checkInTime({ cap, skip, bucket, maxWait }: CheckedSettings): Middleware {
  return (req, res, next) => {
    const gate = stateOf(req, res).running as GateState;
    const check = (): MaybePromise<void> => {
      if (cap && cap.maxBytes > gate.capBytes) tooLate('a larger cap');
      const charged = gate.charge?.bucket.name;
      if (charged === undefined) return;
      const waitedMs = gate.charge?.bucket.maxWaitMs;
      if (maxWait !== undefined && parseMaxWait(maxWait, 'maxWait') !== waitedMs) {
        tooLate('maxWait');
      }
      return after(isSkipped(skip, req, res), (skips) => {
        if (skips) tooLate('skip');
        return after(valueFor(bucket ?? charged, req), (name) => {
          if (name !== charged) tooLate(`bucket ${show(name)}`);
        });
      });
    };
    whenDone(check, () => next(), next);
  };
}

/** Gives a request the amounts of a `gate.route()`, or counts one that it does not let be skipped. */
export function chargeAgain({ cost, reserve, skip }: CheckedSettings): Middleware {
  return (req, res, next) => {
    const state = stateOf(req, res);
    const gate = state.running as GateState;
    const { charge, selector } = gate;
    if (gate.isSkipped && skip === false) return chargeRequest(req, res, next, state);
    if ((cost ?? reserve) === undefined || !charge || !selector || charge.isRefunded) return next();
    const { hasLeases } = charge;
    const change = (): MaybePromise<void> => {
      const bucket = selector.named(charge.bucket.name);
      return charge.change(bucket, res.headersSent ? undefined : waitOptionsOf(state, bucket));
    };
    const proceed = (): void => {
      if (charge.hasLeases && !hasLeases) releaseWhenOver(res, charge);
      passOrRefuse(state, charge, next);
    };
    whenDone(change, proceed, next);
  };
}

function tooLate(setting: string): never {
  const problem = `${setting} comes too late, because the gate has already dealt with this request`;
  const fix = "move the setting to the gate's routes option";
  throw codedError('QUOTAGATE_TOO_LATE', `${problem}; ${fix}`);
}
