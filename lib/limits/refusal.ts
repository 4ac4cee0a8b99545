import type { Bill, Denial } from './bill';
import type { Plans } from './plans';
import { rfc3339 } from './usage';

/** Why a request was turned away. Less `status`, this is the JSON body of the answer. */
export interface Refusal {
  status: number;
  /** A stable code, such as `rate_limited`. */
  error: string;
  message: string;
  request_id: string;
  retry_after_sec?: number;
  plan?: string;
  limit?: number;
  used?: number;
  cost?: number;
  reset?: string;
  upgrade_hint?: string;
  details?: RefusalDetails;
}

export interface RefusalDetails {
  max_bytes?: number;
  max_kb?: number;
  retry_after_sec?: number;
  in?: 'body' | 'query' | 'params';
  /** The path to the value, such as `items.2.title`. Empty for the whole. */
  field?: string;
  rule?: string;
  limit?: number | string;
}

/** A refusal before it is put in the caller's language and given a request id. */
export interface Grounds extends Omit<Refusal, 'request_id'> {
  /** The value of `Retry-After`, if it is to be sent. */
  retryAfterSec?: number;
}

/** Text, or a function of the caller's plan that may give none. */
export type UpgradeHint<Plan extends string = string> =
  string | { hint(plan: Plan): string | undefined }['hint'];

export function rateLimited(waitSec: number, error = 'rate_limited'): Grounds {
  const message = `Too many requests. Try again in ${seconds(waitSec)}.`;
  return { status: 429, error, message, retry_after_sec: waitSec, retryAfterSec: waitSec };
}

export function locked(waitSec: number, error: string): Grounds {
  const message = `Too many failed attempts. Try again in ${seconds(waitSec)}.`;
  return { status: 429, error, message, details: { retry_after_sec: waitSec } };
}

export function unavailable(waitSec: number): Grounds {
  const message = 'Usage cannot be checked right now. Try again shortly.';
  return { status: 503, error: 'limiter_unavailable', message, retryAfterSec: waitSec };
}

/** Whether the refusal tells the caller about their plan. */
export function mentionsPlan(denial: Denial): boolean {
  return (
    denial.reason === 'too-costly' || (denial.reason === 'exhausted' && denial.line.rule.isQuota)
  );
}

export function groundsOf(denial: Denial, plan?: string, upgrade_hint?: string): Grounds {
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
