import { valueFor, type Middleware } from '../http/middleware';
import { stateOf, type Checkpoint } from '../http/state';
import { after, attempt } from '../support/async';
import type { Callback } from '../support/callback';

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
