// `gate.adjust`: corrects one period's usage.
import type { StoreAccess } from '../access/store-access';
import type { GateLimit } from '../charging/compile-limit';
import type { GateConfig } from '../charging/gate-config';
import { callerOf } from '../charging/keys';
import type { Counter, PeriodRecord } from '../counters/counter';
import { grantPrefix } from '../counters/grant';
import { rfc3339, type Instant } from '../counters/instant';
import { notKept } from '../limiter/history';
import type { LimitInput } from '../limiter/limit';
import { resets } from '../limiter/usage';
import { faultOf, overflowRejection } from '../stores/rejection';
import { optionError, show } from '../support/errors';
import { assertOption, checkFields, isRecord, isWhole } from '../support/options';
import { asRequest, checkNote, inputsOf, instantOf } from './arguments';
import { checkOnce, isDone, markersOf, runOnce } from './once';
import type { ResetOptions } from './reset';
import { useRevision } from './revision';
import { ask, write } from './store-calls';
import {
  allPrefixes,
  findPeriods,
  needsSearch,
  prefixesAt,
  unreadOf,
  type Found,
} from './stored-counters';
import { capAt, fixedAmount, rowOf, type UsageRow } from './usage-row';

type Bounds = Pick<UsageRow, 'start' | 'reset'>;

export interface AdjustOptions extends ResetOptions {
  /** A moment in the period to adjust, or the period's row from `gate.list`. Default: now. */
  at?: Instant | Bounds;
  /** From `gate.revision`. Of the calls that pass the same one, all but the first reject. */
  revision?: number;
  /** The id of the grant to adjust. A limit with `grants` needs it. */
  grant?: string | number;
}

export interface AdjustedRow extends UsageRow {
  /** An earlier call had the same `once`, so this one changed nothing. */
  repeated?: true;
}

export async function adjust(
  config: GateConfig,
  limit: GateLimit,
  { given, amount }: { given: unknown; amount: number },
  options: AdjustOptions = {},
): Promise<AdjustedRow> {
  const { store, events } = config;
  await store.clockSync;
  const atMs = checkAdjustment(limit, amount, options, store.now());
  const input = await inputOf(config, limit, given, options.grant);
  const { key } = input;
  const bounds = resets(limit) ? boundsIn(options) : undefined;
  const mayBeEarlier =
    (amount <= 0 || bounds !== undefined) && resets(limit) && options.at !== undefined;
  const found = await findPeriod(store, limit, input, atMs, mayBeEarlier, bounds);
  const beside = (found ?? unreadOf(input, atMs)).counter;
  const markers = markersOf(store, options.once, ['adjust', limit.storedAs, key], beside);
  if (found === undefined) {
    // The first call may have emptied the period, which is then no longer stored.
    if (await isDone(store, markers)) return { key, used: 0, repeated: true };
    if (bounds) throw optionError(`limit ${show(limit.name)} has no such period for ${show(key)}`);
    throw needsCaller(limit, `has no usage of ${show(key)} at that time, so its period`);
  }
  const isCurrent = store.now() < found.endMs;
  if (store.now() >= found.endMs + limit.keepMs) throw notKept(atMs, limit);
  await config.overrides?.apply(isCurrent ? [input] : []);
  const { start, reset, grant } = rowOf(found, config, limit);
  const event = { limit: limit.name, key, note: options.note, start, reset, grant };
  const report = (change: number): unknown =>
    change !== 0 && events.emit('adjusted', { ...event, amount: change });

  let isRepeat = await isDone(store, markers);
  if (!isRepeat && found.grant && found.used === 0) await checkGrant(limit, given, found.grant);
  if (!isRepeat && amount !== 0 && options.revision !== undefined) {
    await useRevision(store, limit, key, options.revision, options.once);
  }
  if (!isRepeat && amount > 0) {
    const period = recordFor(config, limit, found, amount, isRecord(given) ? input : undefined);
    const most = store.store.maxCount ?? Number.MAX_SAFE_INTEGER;
    const counters: Counter[] = [{ ...found.counter, cost: amount, limit: most, period }];
    if (markers) counters.push(markers.started);
    const charge = async (): Promise<boolean> =>
      (await store.store.charge(counters, store.now())).charged;
    isRepeat = !(await write(store, charge, (charged) => (charged && report(amount), charged)));
    if (isRepeat && !(await isDone(store, markers))) {
      throw faultOf(overflowRejection(found.counter, most));
    }
  } else if (!isRepeat && amount < 0) {
    isRepeat = !(await runOnce(store, markers, async (unfinished) => {
      const cost = Math.min(-amount, (await readBack(store, found)).used);
      const refund = (): unknown =>
        store.store.refund([{ ...found.counter, cost }, ...unfinished], store.now());
      await write(store, refund, () => report(-cost));
    }));
  }
  const row = rowOf(await readBack(store, found), config, limit);
  return isRepeat ? { ...row, repeated: true } : row;
}

/** Gives the moment whose period is meant. */
function checkAdjustment(
  limit: GateLimit,
  amount: number,
  options: AdjustOptions,
  nowMs: number,
): number {
  checkFields(options, ['at', 'grant', 'note', 'once', 'revision'], "gate.adjust's options");
  const where = `limit ${show(limit.name)}`;
  if (limit.series.algorithm !== 'calendar') {
    throw optionError(`${where} keeps no count for a period, so it has none to adjust`);
  }
  assertOption(Number.isSafeInteger(amount), 'the amount', 'a whole number', amount);
  const { grant, revision = 0 } = options;
  assertOption(isWhole(revision, 0), 'revision', 'a number from gate.revision', revision);
  const isGrant = limit.options.grants
    ? grant === '' || callerOf(grant) !== undefined
    : grant === undefined;
  const expected = limit.options.grants ? "a grant's id" : `left out, since ${where} has no grants`;
  assertOption(isGrant, 'grant', expected, grant);
  checkNote(options.note);
  checkOnce(options.once);
  const atMs = instantOf(isRow(options.at) ? options.at.start : options.at, 'at') ?? nowMs;
  assertOption(atMs <= nowMs, 'at', 'now or in the past', options.at);
  return resets(limit) ? atMs : nowMs;
}

/** Nothing if `at` is a moment, or a row that has no bounds. */
function boundsIn({ at }: AdjustOptions): Bounds | undefined {
  return isRow(at) && at.start !== undefined ? at : undefined;
}

function isRow(at: AdjustOptions['at']): at is Bounds {
  return isRecord(at) && ('start' in at || 'used' in at);
}

async function inputOf(
  config: GateConfig,
  limit: GateLimit,
  given: unknown,
  grant: AdjustOptions['grant'],
): Promise<LimitInput> {
  const { plans } = config;
  const plan = isRecord(given) && limit.needsPlan ? await plans?.ask(asRequest(given)) : undefined;
  const input = (await inputsOf(config, limit, given, plans?.rankOf(plan))).at(-1) as LimitInput;
  if (grant === undefined) return input;
  const max = input.grants?.find(({ id }) => id === `${grant}`)?.amount ?? 0;
  return { ...input, keyPrefix: grantPrefix(`${grant}`), max };
}

/** Only a caller can tell a mistyped id from that of a grant which has not been used. */
async function checkGrant({ options }: GateLimit, given: unknown, id: string): Promise<void> {
  const grants = isRecord(given) ? await options.grants?.(asRequest(given)) : undefined;
  const isKnown = grants?.some((it) => callerOf(it.id) === id) ?? true;
  assertOption(isKnown, 'grant', "the id of one of the caller's grants", id);
}

/** @param mayBeEarlier If the period is empty, one that was stored under earlier settings is meant. */
async function findPeriod(
  store: StoreAccess,
  limit: GateLimit,
  input: LimitInput,
  atMs: number,
  mayBeEarlier: boolean,
  bounds: Bounds | undefined,
): Promise<Found | undefined> {
  const { key, series } = input;
  const unread = unreadOf(input, atMs);
  const isMeant = ({ series, grant, startMs, endMs }: Found): boolean =>
    series.algorithm === 'calendar' &&
    grant === unread.grant &&
    (!bounds || (bounds.start === rfc3339(startMs) && bounds.reset === rfc3339(endMs)));
  const own = (await needsSearch(store, limit, input)) ? [] : [await readBack(store, unread)];
  const known = own.find(isMeant);
  if (known && (known.used > 0 || !mayBeEarlier || !store.store.list)) return known;
  const prefixes = resets(limit) ? allPrefixes(series) : prefixesAt(series, atMs);
  return (await findPeriods(store, limit, { key, prefixes }, atMs)).find(isMeant) ?? known;
}

async function readBack(access: StoreAccess, found: Found): Promise<Found> {
  const { store, now } = access;
  const counters = [
    store.inspect ? { ...found.counter, period: found.counter.window } : found.counter,
  ];
  const { used, periods } = await ask(
    access,
    async () => store.inspect?.(counters, now()) ?? { used: await store.read(counters, now()) },
  );
  const { limit: included, startMs = found.startMs, endMs = found.endMs } = periods?.[0] ?? {};
  return { ...found, used: used[0] as number, included, startMs, endMs };
}

/**
 * Added usage is overage if it is past the limit: in a current period the one in force, and otherwise
 * the one that the record shows. It is never guessed, since it goes on a bill.
 */
function recordFor(
  config: GateConfig,
  limit: GateLimit,
  found: Found,
  amount: number,
  caller: LimitInput | undefined,
): PeriodRecord | undefined {
  const { counter, used, included, startMs, endMs } = found;
  if (!limit.outage.isBilled) return counter.period;
  const record = { startMs, endMs, key: counter.period?.key };
  const isCurrent = config.store.now() < endMs;
  // An expired grant's amount is only in its record.
  if (found.grant) return { ...record, limit: caller?.max || (included ?? 0) };
  if (caller && isCurrent) return { ...record, limit: caller.max, cap: caller.overage };
  const fixed = fixedAmount(config, limit, found.key, isCurrent);
  const max = isCurrent ? fixed : (included ?? caller?.max ?? fixed);
  const cap = capAt(limit, max) ?? caller?.overage;
  const isKnown = cap === 0 || (max !== undefined && (cap !== undefined || used + amount <= max));
  if (!isKnown) throw needsCaller(limit, 'depends on the request, so how much would be overage');
  return { ...record, limit: max ?? included ?? 0, cap };
}

function needsCaller({ name }: GateLimit, what: string): Error {
  return optionError(`limit ${show(name)} ${what} is unknown; pass the caller in place of the key`);
}
