import type { IncomingMessage, ServerResponse } from 'node:http';
import { asError, isThenable, type MaybePromise } from './async';
import type { Callback, GateRequest, GateResponse } from './callback';
import { warnOfCallback } from './errors';

export type Next = (error?: unknown) => void;

/** Middleware for Express 4, Express 5 and Connect. */
export type Middleware = (req: IncomingMessage, res: ServerResponse, next: Next) => void;

/** Any middleware of the app's, typed for Express or for Node. It may be async. */
export type Stage = { run(req: GateRequest, res: GateResponse, next: Next): unknown }['run'];

/** What Express, Connect and their parsers may have put on a request. */
export interface FrameworkRequest extends IncomingMessage {
  app?: { settings?: Record<string, unknown> };
  id?: unknown;
  ip?: string;
  originalUrl?: string;
  params?: object;
  query?: object;
  body?: unknown;
  rawBody?: Buffer;
}

/** The request as callbacks are told it is. */
export function forCallback(req: IncomingMessage): GateRequest {
  return req as GateRequest;
}

/** The value of a setting that may be a function of the request. */
export function valueFor<T extends string | boolean | undefined>(
  setting: T | Callback<T>,
  req: IncomingMessage,
): MaybePromise<T> {
  return typeof setting === 'function' ? setting(forCallback(req)) : setting;
}

/** One middleware that runs `stages` in order. Those that are missing are left out. */
export function chain(...given: readonly (Middleware | false | undefined)[]): Middleware {
  const stages = given.filter((stage) => typeof stage === 'function');
  return function runStages(req, res, done) {
    let index = 0;
    const next: Next = (error) => {
      if (error || index >= stages.length) {
        index = Infinity;
        return done(error);
      }
      try {
        stages[index++](req, res, next);
      } catch (thrown) {
        if (index === Infinity) throw thrown; // It came from whatever follows the chain.
        next(asError(thrown));
      }
    };
    next();
  };
}

/** Runs code that may call `next`, throw or reject. Only the first of those reaches `next`. */
export function callOnce(run: (next: Next) => unknown, next: Next): void {
  let isDone = false;
  const done: Next = (error) => {
    if (isDone) return;
    isDone = true;
    next(error);
  };
  try {
    const result = run(done);
    if (!isThenable(result)) return;
    Promise.resolve(result).catch((thrown) =>
      isDone ? warnOfCallback(callOnce, 'a stage', asError(thrown)) : done(asError(thrown)),
    );
  } catch (thrown) {
    if (isDone) throw thrown;
    done(asError(thrown));
  }
}

/** `next('route')` and `next('router')` are not errors: Express goes on to other handlers. */
export function isJump(error: unknown): error is 'route' | 'router' {
  return error === 'route' || error === 'router';
}
