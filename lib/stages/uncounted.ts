import type { IncomingMessage, ServerResponse } from 'node:http';
import { beforeAnswer } from '../http/before-answer';
import { refundAndReport } from '../http/request-usage';
import { stateOf } from '../http/state';
import { after, type MaybePromise } from '../support/async';
import type { GateRequest, GateResponse } from '../support/callback';
import { callOnce, isJump, type Middleware, type Next } from '../support/middleware';
import { assertOption } from '../support/options';

/**
 * Runs `middleware`, and hands the request's charge back if it answers or passes an error. For
 * authentication and scope checks that come after the gate.
 */
export function uncounted<
  Req extends IncomingMessage = GateRequest,
  Res extends ServerResponse = GateResponse,
>(middleware: (req: Req, res: Res, next: Next) => unknown): Middleware {
  assertOption(
    typeof middleware === 'function',
    "uncounted's argument",
    'a middleware',
    middleware,
  );
  return function uncounted(req, res, next) {
    const state = stateOf(req, res);
    let hasPassed = false;
    const handBack = (): MaybePromise<unknown> => (hasPassed ? undefined : refundAndReport(state));
    const done: Next = (error) => {
      if (!error || isJump(error)) hasPassed = true;
      void after(handBack(), () => next(error));
    };
    beforeAnswer(res, handBack);
    callOnce((once) => middleware(req as Req, res as Res, once), done);
  };
}
