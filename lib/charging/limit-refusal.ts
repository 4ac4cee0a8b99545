import { rfc3339 } from '../counters/instant';
import { secondsUntil } from '../counters/period';
import type { Shortage } from '../limiter/decision';
import type { LimitResult } from '../limiter/limit';
import { capOf } from '../limiter/usage';
import type { GateRequest } from '../support/callback';
import type { RefusalReason } from '../support/refusal';
import { MAX_ID_LENGTH } from './lookups';
import type { Plans } from './plans';

/** Text, or a function of the caller's plan and the request that may give none. */
export type UpgradeHint<Plan extends string = string> =
  string | { hint(plan: Plan, req: GateRequest): string | undefined }['hint'];

export function rateLimited(waitSec: number, error = 'rate_limited'): RefusalReason {
  const message = `Too many requests. Try again in ${seconds(waitSec)}.`;
  return { status: 429, error, message, retry_after_sec: waitSec };
}

export function locked(waitSec: number, error: string): RefusalReason {
  const message = `Too many failed attempts. Try again in ${seconds(waitSec)}.`;
  return { status: 429, error, message, details: { retry_after_sec: waitSec } };
}

export function unavailable(waitSec: number): RefusalReason {
  const message = 'Usage cannot be checked right now. Try again shortly.';
  return { status: 503, error: 'limiter_unavailable', message, retry_after_sec: waitSec };
}

/** What a refusal by a quota, or of a cost, says about upgrading. */
export type PlanFields = Pick<RefusalReason, 'plan' | 'upgrade_hint'>;

export function blocked({ input }: LimitResult): RefusalReason {
  const { limit, blockedUntilMs = Infinity } = input;
  const reason = { status: 403, error: 'blocked', limit_name: limit.name };
  if (blockedUntilMs === Infinity) return { ...reason, message: 'This caller is blocked.' };
  const until = rfc3339(blockedUntilMs);
  return { ...reason, message: `This caller is blocked until ${until}.`, until };
}

export function duplicate({ input: { limit } }: LimitResult): RefusalReason {
  const message =
    'A request with this id has been accepted already. This one was not run or charged.';
  return { status: 409, error: limit.code, message, limit_name: limit.name };
}

export function badId({ input: { limit } }: LimitResult): RefusalReason {
  const message = `The request's id must be text of up to ${MAX_ID_LENGTH} characters, or a number.`;
  return { status: 400, error: 'invalid_idempotency_key', message, limit_name: limit.name };
}

/**
 * A figure that is unknown, because the store is down, is left out.
 *
 * @param remaining What the limit's chain has left, if it has one.
 */
export function limitReason(
  denial: Shortage,
  result: LimitResult,
  { plan, upgrade_hint }: PlanFields,
  remaining: number | undefined,
): RefusalReason {
  const { input, capacity: limit, resetMs } = result;
  const { name: limit_name, code: error, kind, unit } = input.limit;
  const { cost } = denial;
  const waitSec = secondsUntil(denial.waitMs, 0);
  const used = result.isKnown ? result.used : undefined;
  // Usage from before a downgrade is no overage, so there it is the quota that has been passed.
  const isOverage = result.used <= limit || (result.included ?? limit) < result.used;
  const cap = isOverage ? capOf(result) : undefined;
  const inUnits = (amount: number): string => `${amount}${unit ? ` ${unit}` : ''}`;
  const whole = inUnits(cap ?? limit);
  const inAll = remaining === undefined ? '' : `, and ${inUnits(remaining)} left in all`;
  const spent = used === undefined ? `the limit is ${whole}` : `${used} of ${whole} used${inAll}`;
  const figures = { limit_name, plan, limit, cap, remaining };
  if (denial.reason === 'reserved') {
    const message =
      'Other requests have reserved the room that is left. Try again when one has ended.';
    return { ...rateLimited(1, 'quota_reserved'), message, limit_name, limit, used, cost };
  }
  if (kind === 'lifetime') {
    const message = `This request costs ${cost}, which is more than is left: ${spent}.`;
    return { status: 402, error, message, ...figures, used, cost, upgrade_hint };
  }
  if (denial.waitMs === Infinity) {
    const message = `This request costs ${cost}, which is more than the whole limit of ${cap ?? limit}.`;
    return { status: 403, error: 'cost_exceeds_limit', message, ...figures, cost, upgrade_hint };
  }
  const reason = rateLimited(waitSec, error);
  reason.limit_name = limit_name;
  if (kind === 'rate') return reason;
  if (kind === 'concurrent') {
    const message = `Too many requests at once: the limit is ${limit}. Try again when one has ended.`;
    return { ...reason, message, limit };
  }
  const reset = rfc3339(resetMs);
  const exceeds = cost > 1 ? `costs ${cost}, which exceeds` : 'exceeds';
  const what = cap === undefined ? 'the quota' : 'the cap on overage';
  const message = `This request ${exceeds} ${what}: ${spent}. It resets at ${reset}.`;
  return { ...reason, message, ...figures, used, reset, upgrade_hint };
}

export function hintFor(
  { plans, upgradeHint: hint }: { plans: Plans | undefined; upgradeHint: UpgradeHint | undefined },
  plan: string | undefined,
  req: GateRequest,
  result: LimitResult,
): string | undefined {
  if (typeof hint === 'function') return plan === undefined ? undefined : hint(plan, req);
  if (plans === undefined) return hint;
  if (plan === undefined || plan === plans.names.at(-1)) return undefined;
  // A better plan brings no credits, and does not lift a cap on spending.
  const isPlanBound = result.input.limit.kind !== 'lifetime' && capOf(result) === undefined;
  return hint ?? (isPlanBound ? 'Upgrade your plan for a higher limit.' : undefined);
}

function seconds(count: number): string {
  return count === 1 ? '1 second' : `${count} seconds`;
}
