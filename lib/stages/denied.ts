import { forCallback, type Next } from '../http/middleware';
import type { Refuser } from '../http/refuse';
import type { RequestState } from '../http/state';
import type { Bill, Denial } from '../limits/bill';
import type { Meter } from '../limits/meter';
import { askAll, planQuestion } from '../limits/questions';
import { groundsOf, hintFor, mentionsPlan, planOf } from '../limits/limit-refusal';
import { after, attempt } from '../support/async';
import { warnOfCallback } from '../support/errors';

/** Refuses a request whose bill was denied, naming its plan where the refusal has one. */
export function refuseDenied(
  bill: Bill,
  { plans, upgradeHint }: Meter,
  refuser: Refuser,
  { req, res }: RequestState,
  next: Next,
): void {
  const denial = bill.denial as Denial;
  const refuse = (plan?: string, hint?: string): void =>
    refuser.refuse(groundsOf(denial, plan, hint), req, res, next);
  if (!mentionsPlan(denial)) return refuse();
  attempt(
    () =>
      after(plans && askAll([planQuestion(plans)], forCallback(req), bill), () => {
        const plan = planOf(bill, plans);
        refuse(plan, hintFor(plan, plans, upgradeHint));
      }),
    (error) => {
      // A ceiling may stand before the authentication that `plan` needs. It still refuses.
      warnOfCallback(plans ?? refuser, 'plan or upgradeHint', error);
      refuse(planOf(bill, plans));
    },
  );
}
