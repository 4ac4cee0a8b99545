import type { BucketChoice } from '../charging/bucket-selector';
import { stateOf } from '../http/state';
import { whenDone } from '../support/async';
import { valueFor, type Middleware } from '../support/middleware';
import { assertOption } from '../support/options';

/** Says which bucket the next gate or `meter` is to charge. */
export function selectBucket(bucket: BucketChoice): Middleware {
  const isChoice = typeof bucket === 'string' || typeof bucket === 'function';
  assertOption(isChoice, 'bucket', 'a name or a function', bucket);
  return function selectBucket(req, res, next) {
    const chosen = (name: string): void => {
      // If the function gives no name, this causes an error later instead of using the default
      // bucket.
      stateOf(req, res).bucket = typeof name === 'string' ? name : `(${typeof name})`;
      next();
    };
    whenDone(() => valueFor(bucket, req), chosen, next);
  };
}
