import { assertStoreSupports } from '../access/assert-supports';
import type { StoreAccess } from '../access/store-access';
import { WHEN_STORE_FAILS } from '../access/store-options';
import type { Addresses } from '../addresses/client-address';
import type { OutagePolicy } from '../counters/counter';
import { DAY_MS, type Period } from '../counters/period';
import type { Limit, LimitInput } from '../limiter/limit';
import { MemoryStore } from '../stores/memory';
import { optionError, show } from '../support/errors';
import {
  assertOption,
  checkCallbacks,
  checkChoice,
  checkFields,
  checkName,
  isRecord,
  isWhole,
} from '../support/options';
import { withImplied } from './implied-options';
import { LIMIT_FIELDS, type Amount, type LimitOptions } from './limit-options';
import { compileWindows, type LimitWindows } from './limit-windows';
import type { Plans } from './plans';

/** What a limit needs to know of its gate. */
export interface LimitContext {
  readonly plans: Plans | undefined;
  readonly store: StoreAccess;
  readonly addresses: Addresses;
}

/** A limit whose options have been checked. */
export interface GateLimit extends Limit, LimitWindows {
  readonly options: LimitOptions;
  readonly needsPlan: boolean;
  /** By the plan's rank. An amount that a function gives is filled in for each request. */
  readonly amountsByPlan: readonly Pick<LimitInput, 'max' | 'burst' | 'overage'>[];
}

/** It becomes part of a header's name. */
const UNIT = /^[a-z][a-z\d-]{0,31}$/i;

export function isAmount(value: unknown): value is number {
  return isWhole(value) || value === Infinity;
}

export function compileLimit(name: string, given: LimitOptions, gate: LimitContext): GateLimit {
  checkName(name, "a limit's name");
  const where = `limit ${show(name)}`;
  checkFields(given, [...LIMIT_FIELDS, 'whenStoreFails'], where);
  const options = withImplied(given, where);
  const { concurrent, burst, overage, key, shardBy, anonymous, code, unit } = options;
  const { shadow = false, spillTo, refundWhen, thresholds = [80, 100], whenStoreFails } = options;
  const max = concurrent ?? options.limit;
  checkAmount(max, `${where}: ${concurrent === undefined ? 'limit' : 'concurrent'}`, gate.plans);
  if (overage !== undefined) checkAmount(overage, `${where}: overage`, gate.plans);
  const { storedAs = name } = options;
  checkName(storedAs, `${where}: storedAs`);
  const apart = options.grants ? ['grants'] : options.once ? ['once'] : [];
  const windows = compileWindows([gate.store.gateName, storedAs, ...apart], options, where);
  const { series } = windows;
  const kind = options.once ? 'once' : windows.kind;
  if (options.grants) gate.store.assertHas('inspect', `${where}: grants`);
  checkCallbacks({ key, shardBy, refundWhen }, `${where}: `);
  if (whenStoreFails !== undefined) {
    checkChoice(whenStoreFails, WHEN_STORE_FAILS, `${where}: whenStoreFails`);
  }
  const arePercents =
    Array.isArray(thresholds) && thresholds.every((it) => Number.isFinite(it) && it > 0);
  assertOption(
    arePercents,
    `${where}: thresholds`,
    'a list of percentages, such as [50, 90]',
    thresholds,
  );
  assertOption(typeof shadow === 'boolean', `${where}: shadow`, 'true or false', shadow);
  if (code !== undefined) checkName(code, `${where}: code`);
  if (anonymous !== undefined) checkChoice(anonymous, ['address'], `${where}: anonymous`);
  if (burst !== undefined) {
    checkAmount(burst, `${where}: burst`, gate.plans);
    checkChoice(series.algorithm, ['token-bucket'], `${where} has a burst, so its algorithm`);
  }
  const isUnit = unit === undefined || (typeof unit === 'string' && UNIT.test(unit));
  assertOption(isUnit, `${where}: unit`, 'a word of up to 32 letters, digits and hyphens', unit);

  const amountsByPlan = (gate.plans?.names ?? ['']).map((plan) => ({
    max: amountFor(max, plan) ?? 0,
    burst: amountFor(burst, plan),
    overage: amountFor(overage, plan),
  }));
  const { store } = gate.store;
  const { maxCount = Infinity } = store;
  assertStoreSupports(store, series, where);
  for (const amount of amountsByPlan) {
    const most = amount.max + (isWhole(amount.overage) ? amount.overage : 0);
    const fits = most <= maxCount || most === Infinity;
    assertOption(fits, where, `at most ${maxCount}, which is all that this store can count`, most);
  }
  if (series.algorithm !== 'calendar') gate.store.followStoreClock();
  const isQuota = kind === 'quota' || kind === 'lifetime';
  const isBilled = kind === 'lifetime' || (options.keep ?? overage) !== undefined;
  if (isBilled && gate.store.isDefaultStore) {
    const problem = `${where} is billed, so its counts must outlive the process`;
    const fix =
      "set store, such as sqliteStore('usage.db') from 'quotagate/sqlite', or memoryStore() in a test";
    throw optionError(`${problem}; ${fix}`);
  }
  const limit: GateLimit = {
    ...windows,
    name,
    storedAs,
    kind,
    options: given,
    isShadow: shadow,
    unit: unit?.toLowerCase(),
    needsPlan: [max, burst, overage].some(isRecord),
    amountsByPlan,
    code: code ?? defaultCode(kind, series.period),
    spillTo,
    records: recordsOf(
      options,
      isBilled,
      isQuota,
      series.algorithm === 'calendar' && !!store.inspect,
    ),
    hashesUnusualKeys: isBilled || !(store instanceof MemoryStore),
    outage: { limit: name, policy: policyOf(options, gate), isQuota, isBilled },
    thresholds: [...new Set(thresholds)].sort((a, b) => a - b),
    showsReserved: false,
  };
  if (concurrent !== undefined) return limit;
  if (options.lease !== undefined) allowReserving(limit, gate);
  // Another process may reserve room on such a limit, although this one never does.
  else if (store.inspect && (isBilled || unit !== undefined)) countHolds(limit);
  return limit;
}

/** From now on, room that is reserved counts against the limit. */
export function countHolds({ series, anonymousSeries, leaseMs }: GateLimit): void {
  series.countHolds(leaseMs);
  anonymousSeries?.countHolds(leaseMs);
}

export function allowReserving(limit: GateLimit, { store }: LimitContext): void {
  if (limit.showsReserved) return;
  store.assertHas('inspect', `limit ${show(limit.name)}: reserve`);
  store.followStoreClock();
  countHolds(limit);
  limit.showsReserved = true;
}

/** A record holds what a counter's id cannot: the limit, the caller's own bounds, or an unusual key. */
function recordsOf(
  { timeZone, anchor }: LimitOptions,
  isBilled: boolean,
  isQuota: boolean,
  canRecord: boolean,
): Limit['records'] {
  if (!canRecord) return 'none';
  const hasHiddenBounds = typeof timeZone === 'function' && anchor === undefined;
  return isBilled || hasHiddenBounds ? 'all' : isQuota ? 'hashed' : 'none';
}

/** Credits are money, so by default only the store may decide on them. */
function policyOf(
  { per, shadow, whenStoreFails }: LimitOptions,
  { store }: LimitContext,
): OutagePolicy {
  const isMoney = per === 'lifetime' && !shadow && store.whenStoreFails !== 'allow';
  return whenStoreFails ?? (isMoney ? 'wait' : store.whenStoreFails);
}

function checkAmount(amount: Amount | undefined, option: string, plans: Plans | undefined): void {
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

function defaultCode(kind: Limit['kind'], period: Period): string {
  if (kind === 'rate') return 'rate_limited';
  if (kind === 'concurrent') return 'too_many_concurrent';
  if (kind === 'once') return 'duplicate_request';
  if (kind === 'lifetime') return 'credits_exhausted';
  if (typeof period === 'string') return `${period}ly_quota_exceeded`;
  return period === DAY_MS ? 'daily_quota_exceeded' : 'quota_exceeded';
}
