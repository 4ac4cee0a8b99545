import { DAY_MS, parsePeriod, type Period } from '../../counters/period';
import { Series } from '../../counters/series';
import { checkStoreHolds } from '../../stores/check-holds';
import { optionError, show } from '../../support/errors';
import {
  checkCallbacks,
  checkChoice,
  checkFields,
  checkName,
  assertOption,
  isRecord,
  isWhole,
} from '../../support/options';
import type { Limit, LimitInput } from '../../limiter/decision';
import type { StoreAccess } from '../../stores/store-access';
import type { Addresses } from '../address';
import { LIMIT_FIELDS, type Amount, type LimitOptions } from './limit-options';
import type { Plans } from './plans';

/** What a limit needs to know of its gate. */
export interface LimitContext {
  readonly plans: Plans | undefined;
  readonly store: StoreAccess;
  readonly addresses: Addresses;
}

/** A limit whose options have been checked. */
export interface GateLimit extends Limit {
  readonly options: LimitOptions;
  readonly series: Series;
  /** Where callers without a key are counted, if they may be. */
  readonly anonymousSeries: Series | undefined;
  readonly needsPlan: boolean;
  /** By the plan's rank. An amount that a function gives is filled in for each request. */
  readonly amountsByPlan: readonly Pick<LimitInput, 'max' | 'burst'>[];
}

export function isAmount(value: unknown): value is number {
  return isWhole(value) || value === Infinity;
}

export function compileLimit(name: string, options: LimitOptions, gate: LimitContext): GateLimit {
  checkName(name, "a limit's name");
  const where = `limit ${show(name)}`;
  checkFields(options, LIMIT_FIELDS, where);
  const { limit, burst, key, shardBy, anonymous, code, shadow = false } = options;
  const { algorithm = 'calendar' } = options;
  checkAmount(limit, `${where}: limit`, gate.plans);
  const period = parsePeriod(options.per, `${where}: per`);
  checkCallbacks({ key, shardBy }, `${where}: `);
  checkChoice(algorithm, ['calendar', 'sliding', 'token-bucket'], `${where}: algorithm`);
  assertOption(typeof shadow === 'boolean', `${where}: shadow`, 'true or false', shadow);
  if (code !== undefined) checkName(code, `${where}: code`);
  if (anonymous !== undefined) checkChoice(anonymous, ['address'], `${where}: anonymous`);
  if (burst !== undefined) {
    checkAmount(burst, `${where}: burst`, gate.plans);
    checkChoice(algorithm, ['token-bucket'], `${where} has a burst, so its algorithm`);
  }
  if (algorithm === 'token-bucket' && period === 'month') {
    throw optionError(`${where}: a token bucket needs a fixed length; use per: '30d'`);
  }

  const seriesOf = (...more: string[]): Series =>
    new Series([gate.store.gateName, name, ...more], period, algorithm);
  const series = seriesOf();
  checkStoreHolds(gate.store.store, series, where);
  if (algorithm !== 'calendar') gate.store.followStoreClock();
  return {
    name,
    options,
    series,
    anonymousSeries: anonymous && seriesOf('address'),
    kind: isQuota(period) ? 'quota' : 'rate',
    isShadow: shadow,
    needsPlan: isRecord(limit) || isRecord(burst),
    amountsByPlan: (gate.plans?.names ?? ['']).map((plan) => ({
      max: amountFor(limit, plan) ?? 0,
      burst: amountFor(burst, plan),
    })),
    code: code ?? defaultCode(period),
  };
}

function checkAmount(amount: Amount, option: string, plans: Plans | undefined): void {
  if (typeof amount === 'function') return;
  const expected = 'a whole number from 0, or Infinity';
  if (!isRecord(amount)) return assertOption(isAmount(amount), option, expected, amount);
  if (plans === undefined) throw optionError(`${option} is a map by plan; add plans and plan`);
  checkFields(amount, plans.names, option);
  for (const plan of plans.names) {
    assertOption(
      isAmount(amount[plan]),
      `${option} for plan ${show(plan)}`,
      expected,
      amount[plan],
    );
  }
}

function amountFor(amount: Amount | undefined, plan: string): number | undefined {
  if (typeof amount === 'object') return amount[plan];
  return typeof amount === 'number' ? amount : undefined;
}

function isQuota(period: Period): boolean {
  return period === 'month' || period >= DAY_MS;
}

function defaultCode(period: Period): string {
  if (period === 'month') return 'monthly_quota_exceeded';
  if (period === DAY_MS) return 'daily_quota_exceeded';
  return isQuota(period) ? 'quota_exceeded' : 'rate_limited';
}
