import type { IncomingMessage } from 'node:http';
import { forCallback, type Middleware } from '../http/middleware';
import { stateOf, type Checkpoint } from '../http/state';
import { after, attempt, type MaybePromise } from '../support/async';
import type { Callback } from '../support/callback';

/** The value of a setting that may be a function of the request. */
export function valueFor<T extends string | boolean | undefined>(
  setting: T | Callback<T>,
  req: IncomingMessage,
): MaybePromise<T> {
  return typeof setting === 'function' ? setting(forCallback(req)) : setting;
}

/** Runs `count` unless the request is to be skipped. */
export function skipStage(
  skip: true | Callback<boolean>,
  checkpoint: Checkpoint,
  count: Middleware,
): Middleware {
  return function skipOrCount(req, res, next) {
    const decide = (isSkipped: boolean): void => {
      if (!isSkipped) return count(req, res, next);
      stateOf(req, res).visitTo(checkpoint).isSkipped = true;
      next();
    };
    attempt(() => after(valueFor(skip, req), decide), next);
  };
}
