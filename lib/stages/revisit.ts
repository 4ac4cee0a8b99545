import { writeHeaders } from '../http/headers';
import { forCallback, valueFor, type Middleware, type Next } from '../http/middleware';
import type { Refuser } from '../http/refuse';
import { stateOf, type Checkpoint, type RequestState, type Visit } from '../http/state';
import { refundAndReport } from '../http/usage';
import type { Bill } from '../limits/bill';
import type { Cost } from '../limits/cost';
import { after, attempt, type MaybePromise } from '../support/async';
import { codedError, show } from '../support/errors';
import type { Cap } from './cap';
import { refuseDenied } from './denied';
import type { CountingTerms } from './make-free';
import type { Tariffs } from './tariffs';

interface LateTerms extends CountingTerms {
  readonly cap: Cap | undefined;
  readonly cost?: Cost;
}

/**
 * The stages for settings that a request meets after its gate has dealt with it: `checkInTime`
 * rejects those that can no longer take effect, and `recount` applies a cost.
 */
export function revisitStages(
  terms: LateTerms,
  checkpoint: Checkpoint,
  tariffs: Tariffs,
  refuser: Refuser,
  count: Middleware,
): { checkInTime: Middleware; recount: Middleware } {
  const { meter } = checkpoint;

  /** A request that fails here has not passed the gate, so it is not charged. */
  const stage =
    (work: (state: RequestState, visit: Visit, next: Next) => unknown): Middleware =>
    (req, res, next) => {
      const state = stateOf(req, res);
      attempt(
        () => work(state, state.visitTo(checkpoint), next),
        (error) => void after(refundAndReport(state, meter), () => next(error)),
      );
    };

  /** The old charge goes back whole before the new one is made, which holds across windows too. */
  function recharge(state: RequestState, visit: Visit, earlier: Bill): MaybePromise<Bill> {
    const req = forCallback(state.req);
    return after(tariffs(earlier.bucket).reprice(earlier, req), (bill) => {
      if (bill.lines.every((line, i) => line.price === earlier.lines[i].price)) return earlier;
      return after(meter.refund(earlier), () =>
        after(meter.charge(bill, req), () => (visit.bill = bill)),
      );
    });
  }

  return {
    checkInTime: stage((state, visit, next) =>
      after(checkTerms(terms, state, visit), () => next()),
    ),
    recount: stage((state, visit, next) => {
      const { bill: earlier } = visit;
      if (visit.isSkipped && terms.skip === false) {
        visit.isSkipped = false;
        return count(state.req, state.res, next);
      }
      if (terms.cost === undefined || !earlier?.receipt || earlier.isRefunded) return next();
      return after(recharge(state, visit, earlier), (bill) => {
        if (bill.denial) return refuseDenied(bill, meter, refuser, state, next);
        writeHeaders(state);
        next();
      });
    }),
  };
}

function checkTerms(terms: LateTerms, { req }: RequestState, visit: Visit): MaybePromise<void> {
  if (terms.cap && terms.cap.maxBytes > visit.capBytes) tooLate('a larger cap');
  visit.capBytes = terms.cap?.maxBytes ?? visit.capBytes;
  const { bill } = visit;
  if (bill === undefined) return;
  return after(valueFor(terms.skip ?? false, req), (isSkipped) => {
    if (isSkipped) tooLate('skip');
    return after(valueFor(terms.bucket ?? bill.bucket, req), (bucket) => {
      if (bucket !== bill.bucket) tooLate(`bucket ${show(bucket)}`);
    });
  });
}

function tooLate(setting: string): never {
  const problem = `${setting} comes too late, because the gate has already dealt with this request`;
  throw codedError(
    'QUOTAGATE_TOO_LATE',
    `${problem}; move the setting to the gate's routes option`,
  );
}
