import type { BucketSelector } from '../charging/bucket-selector';
import type { GateConfig } from '../charging/gate-config';
import { after, asError } from '../support/async';
import { codedError } from '../support/errors';
import type { Middleware, Next } from '../support/middleware';
import { writeHeaders } from './headers';
import { makeFree } from './refuse';
import { stateOf, type GateState, type RequestState } from './state';

/** Middleware that is also handed the request's state. */
export type GateStage = (...args: [...Parameters<Middleware>, state: RequestState]) => void;

/**
 * Runs stages on behalf of one gate, so that `refuse` and the charge know which gate they belong
 * to. A whole gate then writes the usage headers.
 *
 * @param again The stages for a request that has already passed the gate under other route
 * settings.
 */
export function runGate(
  config: GateConfig,
  selector: BucketSelector,
  first: GateStage,
  again?: GateStage,
): Middleware {
  return function quotagate(req, res, next) {
    const state = stateOf(req, res);
    const gate = state.gateFor(config);
    if (state.running === gate) return next(insideItself());
    const { hasPassed } = gate;
    const stages = hasPassed ? gate.selector !== selector && again : first;
    if (!stages) return next();
    const outer = state.running;
    state.running = gate;
    gate.selector = selector;
    stages(
      req,
      res,
      (hasPassed ? leaveAgain : leave).bind(undefined, state, gate, outer, next),
      state,
    );
  };
}

/** A request that fails its second pass has not passed the gate after all. */
function leaveAgain(
  state: RequestState,
  gate: GateState,
  outer: GateState | undefined,
  next: Next,
  error?: unknown,
): void {
  if (!error) return leave(state, gate, outer, next, error);
  void after(makeFree(state), () => {
    writeHeaders(state);
    leave(state, gate, outer, next, error);
  });
}

function leave(
  state: RequestState,
  gate: GateState,
  outer: GateState | undefined,
  next: Next,
  error?: unknown,
): void {
  try {
    if (!error && gate.config.kind === 'gate') writeHeaders(state);
  } catch (thrown) {
    error = asError(thrown);
  }
  const { jump } = gate;
  state.running = outer;
  gate.jump = undefined;
  if (error || !state.isAborted) next(error ?? jump);
}

function insideItself(): Error {
  const problem = 'a gate cannot be one of its own stages, where it would charge twice';
  return codedError('QUOTAGATE_BAD_ORDER', `${problem}; put gate.route() after it`);
}
