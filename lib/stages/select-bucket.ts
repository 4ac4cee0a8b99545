import { valueFor, type Middleware } from '../http/middleware';
import { stateOf } from '../http/state';
import { after, attempt } from '../support/async';
import type { Callback } from '../support/callback';
import { assertOption } from '../support/options';

/** A bucket's name, or a function of the request that gives one. */
export type BucketChoice<Bucket extends string = string> = Bucket | Callback<Bucket>;

/** Says which bucket the next `meter` is to charge. */
export function selectBucket(bucket: BucketChoice): Middleware {
  const isChoice = typeof bucket === 'string' || typeof bucket === 'function';
  assertOption(isChoice, 'bucket', 'a name or a function', bucket);
  return function selectBucket(req, res, next) {
    const chosen = (name: string): void => {
      // A function that gives nothing must not leave the choice to a default.
      stateOf(req, res).bucket = typeof name === 'string' ? name : `(${typeof name})`;
      next();
    };
    attempt(() => after(valueFor(bucket, req), chosen), next);
  };
}
