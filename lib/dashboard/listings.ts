import { rfc3339 } from '../counters/instant';
import { windowStart } from '../counters/period';
import type { Gate } from '../gate/gate';
import type { ListOptions, UsageRow } from '../operator/listing';
import type { NamedLimit } from './limits';

export const MAX_ROWS = 100;
const MAX_LISTINGS = 200;
/** A listing is reused for this long, or for ten times as long as it took if that is longer. */
const FRESH_MS = 10_000;

export const UNKNOWN = 'Unknown while the store is down.';

export const INCLUDED =
  'What is included comes from the store, and can differ from the limit in force. A key’s page has that.';

export const isStoreDown = (error: unknown): boolean =>
  (error as { code?: string } | undefined)?.code === 'QUOTAGATE_STORE_DOWN';

/** The message of an error of the gate's that a page explains. Throws any other error again. */
export function problemOf(error: unknown): string {
  const { code, message } = error as Error & { code?: string };
  if (!/^QUOTAGATE_(NOT_KEPT|BAD_OPTION|TOO_MANY_OVERRIDES|COUNTER_REJECTED)$/.test(code ?? '')) {
    throw error;
  }
  return message.replace(/^quotagate: (.)/, (_, first: string) => first.toUpperCase());
}

/** The gate, as one request finds it. */
export interface GateAccess {
  readonly gate: Gate;
  /** The gate's time. */
  readonly nowMs: number;
  /** The store has failed during this request, so the page shows no usage. */
  readonly isDown: boolean;
}

export interface Filter extends Pick<ListOptions, 'key' | 'prefix' | 'at'> {
  /** Lists the periods that ended in the UTC month that starts at this moment. */
  readonly monthMs?: number;
  /** Lists the keys that look like this text. */
  readonly like?: string;
}

export function listOptionsOf({ key, prefix, at, monthMs }: Filter, nowMs: number): ListOptions {
  if (monthMs === undefined) return { key, prefix, at };
  const endMs = Math.min(windowStart('month', monthMs, 1), nowMs);
  return { prefix, endedAfter: rfc3339(monthMs), endedBy: new Date(endMs).toISOString() };
}

export interface Listing {
  /** At most `MAX_ROWS`: a key's newest, or else the largest. */
  readonly rows: readonly UsageRow[];
  /** Of a month: over all of its rows. */
  readonly totals: { periods: number; used: number; overage: number };
  /** Why it could not be read. */
  readonly problem?: string;
  readonly readAtMs: number;
}

interface Cached {
  readonly limit: string;
  readonly listing: Promise<Listing>;
  expiresMs: number;
}

/** Shares the results of `gate.list` between page loads, since each may scan the whole store. */
export class Listings {
  private readonly cache = new Map<string, Cached>();

  constructor(gate: Gate) {
    gate.on('storeUp', () => this.cache.clear());
  }

  /** It rejects if the store fails, and a failure is never reused. */
  async get(
    source: GateAccess,
    limit: NamedLimit,
    filter: Filter,
    isFresh = false,
  ): Promise<Listing> {
    if (source.isDown) return { ...emptyListing(source), problem: UNKNOWN };
    const id = JSON.stringify([limit.name, filter]);
    const startMs = Date.now();
    const known = this.cache.get(id);
    if (known && !isFresh && startMs < known.expiresMs) return known.listing;

    const cached = { limit: limit.name, listing: read(source, limit, filter), expiresMs: Infinity };
    this.cache.delete(id);
    this.cache.set(id, cached);
    const [oldest] = this.cache.keys();
    if (this.cache.size > MAX_LISTINGS) this.cache.delete(oldest);
    cached.listing.then(
      () => (cached.expiresMs = Date.now() + Math.max(FRESH_MS, 10 * (Date.now() - startMs))),
      () => (cached.expiresMs = 0),
    );
    return cached.listing;
  }

  /** After a change to a limit's counters or overrides. */
  forget(limit: string): void {
    for (const [id, cached] of this.cache) if (cached.limit === limit) this.cache.delete(id);
  }
}

function emptyListing({ nowMs }: GateAccess): Listing {
  return { rows: [], totals: { periods: 0, used: 0, overage: 0 }, readAtMs: nowMs };
}

async function read(source: GateAccess, { target }: NamedLimit, filter: Filter): Promise<Listing> {
  const { key, monthMs, like } = filter;
  const listing = emptyListing(source);
  const { totals } = listing;
  const top = (key ?? monthMs ?? like) === undefined ? MAX_ROWS : undefined;
  const options = { ...listOptionsOf(filter, source.nowMs), top };
  let rows: UsageRow[] = [];
  const trim = (): UsageRow[] =>
    (key ? rows : rows.sort((a, b) => b.used - a.used)).slice(0, MAX_ROWS);
  try {
    for await (const row of source.gate.list(target, options)) {
      if (like !== undefined && !looksLike(row.key, like)) continue;
      totals.periods++;
      totals.used += row.used;
      totals.overage += row.overage ?? 0;
      if (rows.push(row) === 10 * MAX_ROWS) rows = trim();
    }
    return { ...listing, rows: trim() };
  } catch (error) {
    return { ...emptyListing(source), problem: problemOf(error) };
  }
}

/** In any case, the key holds the text, or the text is the key with a few more characters. */
export function looksLike(key: string | null, text: string): boolean {
  if (key === null) return false;
  const [found, wanted] = [key.toLowerCase(), text.toLowerCase()];
  return found.includes(wanted) || (wanted.length < found.length + 3 && wanted.includes(found));
}
