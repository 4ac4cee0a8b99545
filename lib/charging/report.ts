import type { Chain } from '../limiter/chain';
import { deniedResult } from '../limiter/decision';
import type { LimitResult } from '../limiter/limit';
import type { GateRequest } from '../support/callback';
import { show, warn } from '../support/errors';
import type { Refusal } from '../support/refusal';
import type { Charge } from './charge';
import { hasCost } from './cost';
import type { Outcome } from './events';
import type { GateConfig } from './gate-config';
import { limitEvent } from './report-change';

export function reportRefusal(
  { events }: GateConfig,
  req: GateRequest,
  refusal: Refusal,
  charge: Charge | undefined,
): void {
  if (events.listeners.refused.length === 0) return;
  const result = charge?.decision && deniedResult(charge.decision);
  const cause = charge && result && limitEvent(charge, result);
  events.emit('refused', { req, refusal, bucket: charge?.bucket.name, ...cause });
}

/**
 * Emits `decided` for each limit. If the request was refused, only for the limit that refused it.
 */
export function reportOutcomes(charge: Charge): void {
  const { config, req, bucket, decision } = charge;
  if (config.events.listeners.decided.length === 0 || charge.isReported) return;
  charge.isReported = true;
  for (const chain of decision?.chains ?? []) {
    for (const result of chain.resultsByLimit) {
      const outcome = outcomeOf(charge, chain, result);
      if (outcome === undefined) continue;
      const { input } = result;
      const { name: limit } = input.limit;
      const cost = hasCost(input.limit) ? result.cost : 0;
      config.events.emit('decided', {
        req,
        bucket: bucket.name,
        limit,
        key: input.key,
        outcome,
        cost,
      });
    }
  }
}

const warnedGates = new WeakSet<object>();

/** A success that reserved room and settled nothing is billed nothing, which is seldom meant. */
export function warnIfUnsettled(charge: Charge): void {
  const { bucket, config, decision, hasSettledHold, isRefunded, waived } = charge;
  const reserving = decision?.results.find(({ input }) => hasCost(input.limit) && input.reserve > 0)
    ?.input.limit;
  if (!reserving || hasSettledHold || isRefunded || waived || warnedGates.has(config)) return;
  warnedGates.add(config);
  const problem = `a request to bucket ${show(bucket.name)} reserved room on ${show(reserving.name)}`;
  warn('QUOTAGATE_NOT_SETTLED', `${problem}, and succeeded with no call to settle, so it was free`);
}

function outcomeOf(
  { decision, isAdmitted, isRefunded, waived }: Charge,
  { isUncounted }: Chain,
  { input, isKnown, wouldRefuse }: LimitResult,
): Outcome | undefined {
  const denial = isAdmitted ? undefined : decision?.denial;
  if (denial?.reason === 'unavailable') return 'unavailable';
  if (denial) return denial.limit === input.limit ? 'refused' : undefined;
  const { policy, isBilled } = input.limit.outage;
  if (isUncounted || (!isKnown && policy === 'allow' && !isBilled)) return 'uncounted';
  if (wouldRefuse) return 'shadow_refused';
  return isRefunded || waived?.includes(input.limit) ? 'refunded' : 'admitted';
}
