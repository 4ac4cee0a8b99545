import type { IncomingMessage, ServerResponse } from 'node:http';
import { beforeAnswer } from '../http/before-answer';
import type { Middleware, Next } from '../http/middleware';
import { stateOf } from '../http/state';
import { refundAndReport } from '../http/usage';
import { after, attempt, type MaybePromise } from '../support/async';
import type { GateRequest, GateResponse } from '../support/callback';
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
      // 'route' and 'router' send the request on to other handlers, like no error at all.
      if (!error || error === 'route' || error === 'router') hasPassed = true;
      void after(handBack(), () => next(error));
    };
    beforeAnswer(res, handBack);
    attempt(() => middleware(req as Req, res as Res, done), done);
  };
}
