import type { IncomingMessage, ServerResponse } from 'node:http';
import { asError, type MaybePromise } from '../support/async';
import type { Callback, GateRequest } from '../support/callback';

export type Next = (error?: unknown) => void;

/** Middleware for Express 4, Express 5 and Connect. */
export type Middleware = (req: IncomingMessage, res: ServerResponse, next: Next) => void;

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
  /** Tells Express 4's parsers that the body has been read. */
  _body?: boolean;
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
  if (stages.length === 1) return stages[0];
  return function runStages(req, res, done) {
    let index = 0;
    const next: Next = (error) => {
      if (error || index === stages.length) return done(error);
      try {
        stages[index++](req, res, next);
      } catch (thrown) {
        done(asError(thrown));
      }
    };
    next();
  };
}
