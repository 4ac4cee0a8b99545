import type { RefusalReason } from '../support/refusal';
import type { Bill, Denial } from './bill';
import type { Plans } from './plans';
import { rfc3339 } from './usage';

/** Text, or a function of the caller's plan that may give none. */
export type UpgradeHint<Plan extends string = string> =
  string | { hint(plan: Plan): string | undefined }['hint'];

export function rateLimited(waitSec: number, error = 'rate_limited'): RefusalReason {
  const message = `Too many requests. Try again in ${seconds(waitSec)}.`;
  return { status: 429, error, message, retry_after_sec: waitSec, retryAfterSec: waitSec };
}

export function locked(waitSec: number, error: string): RefusalReason {
  const message = `Too many failed attempts. Try again in ${seconds(waitSec)}.`;
  return { status: 429, error, message, details: { retry_after_sec: waitSec } };
}

export function unavailable(waitSec: number): RefusalReason {
  const message = 'Usage cannot be checked right now. Try again shortly.';
  return { status: 503, error: 'limiter_unavailable', message, retryAfterSec: waitSec };
}

/** Whether the refusal tells the caller about their plan. */
export function mentionsPlan(denial: Denial): boolean {
  return (
    denial.reason === 'too-costly' || (denial.reason === 'exhausted' && denial.line.rule.isQuota)
  );
}

export function groundsOf(denial: Denial, plan?: string, upgrade_hint?: string): RefusalReason {
  if (denial.reason === 'unavailable') return unavailable(denial.waitSec);
  const { rule, capacity: limit, used, cost, resetMs } = denial.line;
  if (denial.reason === 'too-costly') {
    const message = `This request costs ${cost}, which is more than the whole limit of ${limit}.`;
    return { status: 403, error: 'cost_exceeds_limit', message, plan, limit, cost, upgrade_hint };
  }
  const grounds = rateLimited(denial.waitSec, rule.code);
  if (!rule.isQuota) return grounds;
  const reset = rfc3339(resetMs);
  const message = `This request exceeds the quota: ${used} of ${limit} used. It resets at ${reset}.`;
  return { ...grounds, message, plan, limit, used, reset, upgrade_hint };
}

export function planOf(bill: Bill, plans: Plans | undefined): string | undefined {
  return bill.planRank === undefined ? undefined : plans?.names[bill.planRank];
}

export function hintFor(
  plan: string | undefined,
  plans: Plans | undefined,
  hint: UpgradeHint | undefined,
): string | undefined {
  if (typeof hint === 'function') return plan === undefined ? undefined : hint(plan);
  if (plans === undefined) return hint;
  if (plan === undefined || plan === plans.names.at(-1)) return undefined;
  return hint ?? 'Upgrade your plan for a higher limit.';
}

function seconds(count: number): string {
  return count === 1 ? '1 second' : `${count} seconds`;
}
