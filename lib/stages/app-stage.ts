import { beforeAnswer } from '../http/before-answer';
import { writeHeaders } from '../http/headers';
import { makeFree } from '../http/refuse';
import { stateOf, type GateState } from '../http/state';
import type { MaybePromise } from '../support/async';
import { callOnce, isJump, type Middleware } from '../support/middleware';

/** Runs one of the app's `stages` inside a gate. Whatever it turns away is free. */
export function appStage(stage: Middleware): Middleware {
  return (req, res, next) => {
    const state = stateOf(req, res);
    const gate = state.running as GateState;
    const handBack = (): MaybePromise<unknown> => {
      if (state.running !== gate) return;
      const refunding = makeFree(state);
      writeHeaders(state);
      return refunding;
    };
    if (gate.charge) beforeAnswer(res, handBack);
    callOnce(
      (done) => stage(req, res, done),
      (error) => {
        if (!isJump(error)) return next(error);
        gate.jump = error; // The request goes on to some handler, so it must not miss the charge.
        next();
      },
    );
  };
}
