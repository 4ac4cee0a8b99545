import type { GateLimit } from '../charging/compile-limit';
import type { GateConfig } from '../charging/gate-config';
import { rfc3339 } from '../counters/instant';
import { isWindowless } from '../counters/series';
import { overridden } from '../limiter/stored-override';
import { isAnonymous, type Found } from './stored-counters';

/** One caller's usage of one limit in one period. */
export interface UsageRow {
  /** `null` if the store has only a hash of it. */
  key: string | null;
  hash?: string;
  /** The caller had no key, and `key` is its address. */
  anonymous?: true;
  /** Of a limit with `grants`. It is missing for what was settled when the caller had none. */
  grant?: string;
  used: number;
  /** The usage that is included. Missing if it is not known. */
  limit?: number;
  /** How much of `used` is past `limit`. */
  overage?: number;
  /** The period's bounds, in RFC 3339. */
  start?: string;
  reset?: string;
}

export function rowOf(found: Found, config: GateConfig, limit: GateLimit): UsageRow {
  const { key, used, startMs, endMs, series } = found;
  const row: UsageRow = key === null ? { key, hash: found.hash, used } : { key, used };
  if (isAnonymous(series)) row.anonymous = true;
  if (found.grant) row.grant = found.grant;
  const amount = found.included ?? fixedAmount(config, limit, key, config.store.now() < endMs);
  if (amount !== undefined) {
    // A limit that is not billed has no overage, however far a settle has taken it.
    row.limit = limit.outage.isBilled ? amount : Math.max(amount, used);
    row.overage = Math.max(0, used - row.limit);
  }
  if (series.period !== 'lifetime' && series.algorithm === 'calendar' && found.hasExactBounds) {
    Object.assign(row, { start: rfc3339(startMs), reset: rfc3339(endMs) });
  }
  return row;
}

/** A limit's amount, unless that depends on the request. */
export function fixedAmount(
  { overrides }: GateConfig,
  { storedAs, options, series }: GateLimit,
  key: string | null,
  isCurrent: boolean,
): number | undefined {
  const { burst, concurrent, limit = concurrent } = options;
  if (burst !== undefined) return typeof burst === 'number' ? burst : undefined;
  if (typeof limit !== 'number') return undefined;
  const applies = key !== null && (isCurrent || isWindowless(series.algorithm));
  return applies && overrides ? overrides.find(storedAs, key).reduce(overridden, limit) : limit;
}

/** The most overage for a caller whose limit is `max`, if the options tell. No plan is stored. */
export function capAt({ amountsByPlan, options }: GateLimit, max?: number): number | undefined {
  const plans = amountsByPlan.filter((plan) => plan.max === max);
  const caps = new Set((plans[0] ? plans : amountsByPlan).map(({ overage = 0 }) => overage));
  return caps.size === 1 && typeof options.overage !== 'function' ? [...caps][0] : undefined;
}
