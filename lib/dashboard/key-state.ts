// Reads how one key stands with each limit, for its page and for the check before a change.
import { isIP } from 'node:net';
import type { Override, OverrideEvent } from '../charging/events';
import type { Caller } from '../gate/gate';
import type { LimitUsage } from '../limiter/usage';
import type { UsageRow } from '../operator/listing';
import type { NamedLimit } from './limits';
import { isStoreDown, type Listing } from './listings';
import { chosenLimit, type View } from './view';

/** One count that the store holds: of a period, a grant or a lifetime. */
export type Count = Omit<UsageRow, 'key'> & Pick<LimitUsage, 'reserved'> & { expires?: string };

export interface LimitState {
  readonly limit: NamedLimit;
  /** As this limit counts it: an address's subnet, or the caller's key for this limit. */
  readonly key: string;
  /** Why this limit cannot count the key at all. */
  readonly mismatch?: string;
  readonly isAddress?: boolean;
  /** The app's caller, and the usage that its own headers show. */
  readonly caller?: Caller;
  readonly usage?: LimitUsage;
  /** What the store lists for the key. With a caller, it is scanned only when that is asked for. */
  readonly listing?: Listing;
  /** Missing if not known. Several for grants, or if the key's anchor has moved. */
  readonly current?: readonly Count[];
  /** One for each part. */
  readonly overrides: readonly Override[];
  /** Only where a form that changes the usage is open. */
  readonly revision?: number;
}

export interface KeyState {
  readonly caller: Caller | undefined;
  readonly limits: readonly LimitState[];
}

/** The query's `of` is a key as the chosen limit counts it. A row's link and a form both name one. */
export async function readKey(view: View, text: string, limits = view.limits): Promise<KeyState> {
  const { gate, query } = view;
  const caller = await findCaller(view, text);
  const callerKeys = await Promise.all(limits.map((it) => caller && gate.keyOf(it.target, caller)));
  // `gate.usage` has no ceilings, and rejects for a caller who lacks every limit's key.
  const hasUsage = limits.map(({ target, name }, i) => !!callerKeys[i] && target === name);
  // This comes first, since it also brings the overrides that `gate.usage` obeys up to date.
  const allOverrides = (await readOverrides(view)) ?? [];
  const usages = caller && !view.isDown && hasUsage.includes(true) ? await gate.usage(caller) : {};

  async function readLimit(limit: NamedLimit, i: number): Promise<LimitState> {
    const { name, target, keep, by } = limit;
    const isChosen = query.get('limit') === name;
    const given = callerKeys[i] ?? ((isChosen && query.get('of')) || text);
    const key = callerKeys[i] ?? (await gate.keyOf(target, given));
    if (key === undefined) {
      const mismatch = 'counts by address, and this is not one address';
      return { limit, key: text, mismatch, overrides: [] };
    }
    const usage = hasUsage[i] ? usages[name] : undefined;
    const isScanned = usage
      ? keep && (query.has('past') || (isChosen && query.has('start')))
      : !caller || view.isDown || isChosen || query.has('past');
    const listing = isScanned
      ? await view.listings.get(view, limit, { key: given }, isChosen)
      : undefined;
    const current = usage ? countsOf(usage) : listing && (await running(view, limit, key, listing));
    const overrides = overridesOf(allOverrides, name, key);
    const isCorrecting = isChosen && !view.isDown && /^(adjust|reset)$/.test(query.get('do') ?? '');
    const revision = isCorrecting ? await gate.revision(target, key) : undefined;

    const [host] = given.split(/[/\s-]/);
    const isAddress = by !== 'key' && isIP(host) > 0 && key === (await gate.keyOf(target, host));
    const state = { limit, key, isAddress, usage, listing, current, overrides, revision };
    return callerKeys[i] ? { ...state, caller } : { ...state, mismatch: mismatchOf(host, state) };
  }
  return { caller, limits: await Promise.all(limits.map(readLimit)) };
}

/** Keys of two limits can be alike, and a caller's key can change. Neither makes `of` this caller's. */
async function findCaller(view: View, text: string): Promise<Caller | undefined> {
  const caller = (await view.caller?.(text)) || undefined;
  const [limit, named] = [chosenLimit(view), view.query.get('of')];
  const own = caller && limit && named && (await view.gate.keyOf(limit.target, caller));
  return own && own !== named ? undefined : caller;
}

function mismatchOf(host: string, state: LimitState): string | undefined {
  const { limit, isAddress, listing, overrides } = state;
  const { by } = limit;
  if (isAddress && by === 'key or address' && listing?.rows.some((row) => !row.anonymous)) {
    return 'has a key that looks like an address, and only the app’s caller can tell them apart';
  }
  const isRangeOrAddress = isIP(host) > 0 || /^[\d.]+\.\*/.test(host);
  // An app's own `key` function may give addresses. Then they have usage.
  const isUnseen = !listing?.problem && !listing?.rows.length && overrides.length === 0;
  if (!isRangeOrAddress || isAddress || !isUnseen) return undefined;
  return `counts by ${by}, and ${by === 'key' ? 'no key in use is this address' : 'this is a range'}`;
}

/** In an outage, this process's copy. Nothing if it has none. */
export async function readOverrides(view: View): Promise<OverrideEvent<Override>[] | undefined> {
  if (!view.hasOverrides) return [];
  return view.gate.overrides().catch((error: unknown) => {
    if (view.isDown && isStoreDown(error)) return undefined;
    throw error;
  });
}

export function overridesOf(
  all: readonly OverrideEvent<Override>[],
  limit: string | null,
  key: string | null,
): Override[] {
  return all.filter((it) => it.limit === limit && it.key === key).map((it) => it.override);
}

function countsOf(usage: LimitUsage): Count[] {
  return usage.grants?.map((grant) => ({ ...grant, grant: grant.id })) ?? [usage];
}

export const hasEnded = ({ reset = '' }: Count, nowMs: number): boolean =>
  Date.parse(reset) <= nowMs;

/** The stored counts that have not ended. */
async function running(
  view: View,
  limit: NamedLimit,
  key: string,
  { rows, problem }: Listing,
): Promise<readonly Count[] | undefined> {
  if (problem) return undefined;
  if (limit.keep && rows.some(({ reset }) => reset === undefined)) {
    // The store does not know when this period ends, so the current one is asked for.
    return (await view.listings.get(view, limit, { key, at: view.nowMs }, true)).rows;
  }
  return rows.filter((row) => !hasEnded(row, view.nowMs));
}

/** Two periods can share their start or their end, as after a change of `per`. */
export function chosenPeriod(query: URLSearchParams): Pick<Count, 'start' | 'reset'> | undefined {
  const [start, reset] = [query.get('start'), query.get('reset') ?? undefined];
  return start ? { start, reset } : undefined;
}

/** The count that a form is about: the period or grant that its address names, or the only one. */
export function chosenCount(
  { query }: View,
  { limit, current, listing }: LimitState,
): Count | undefined {
  const period = chosenPeriod(query);
  if (period) {
    return listing?.rows.find((it) => it.start === period.start && it.reset === period.reset);
  }
  if (limit.grants) return current?.find(({ grant }) => grant === query.get('grant'));
  return current && current.length < 2 ? (current[0] ?? { used: 0 }) : undefined;
}

/** The key's limit now. Without a caller, it is known only if it does not depend on the request. */
export function limitInForce({ limit, usage, overrides }: LimitState): number | undefined {
  if (usage) return usage.limit;
  const { limit: replaced, add = 0 } = Object.assign({}, ...overrides) as Override;
  const amount = replaced ?? (limit.limit === 'unlimited' ? Infinity : limit.limit);
  if (typeof amount !== 'number') return undefined;
  if (limit.burst === undefined || amount + add === 0 || amount === Infinity) return amount + add;
  return typeof limit.burst === 'number' ? limit.burst : undefined;
}
