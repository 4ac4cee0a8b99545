import { forCallback, valueFor } from '../http/middleware';
import type { Checkpoint, RequestState } from '../http/state';
import { after, attempt, type MaybePromise } from '../support/async';
import type { Callback } from '../support/callback';
import type { BucketChoice } from './select-bucket';
import type { Tariffs } from './tariffs';

export interface CountingTerms {
  readonly bucket?: BucketChoice;
  readonly skip?: boolean | Callback<boolean>;
}

/**
 * Readies a gate's refusal. A request that was charged gets the charge back. For one that was not,
 * the usage is read for the headers, as far as callbacks can make sense of a bad request.
 */
export function makeFree(
  state: RequestState,
  checkpoint: Checkpoint,
  { bucket, skip }: CountingTerms,
  tariffs: Tariffs,
): MaybePromise<unknown> {
  const { meter } = checkpoint;
  const visit = state.visitTo(checkpoint);
  if (visit.bill || visit.isSkipped) return state.refund(meter);

  const read = (name: string | undefined): MaybePromise<void> => {
    const tariff = tariffs(name);
    const bill = (visit.bill = tariff.blank(state.planRankFor(meter)));
    return after(tariff.survey(bill, forCallback(state.req)), () =>
      bill.lines.length > 0 ? meter.read(bill) : undefined,
    );
  };
  const readUnlessSkipped = (isSkipped: boolean): MaybePromise<void> =>
    isSkipped ? undefined : after(valueFor(bucket, state.req), read);
  return attempt(
    () => after(valueFor(skip ?? false, state.req), readUnlessSkipped),
    () => {},
  );
}
