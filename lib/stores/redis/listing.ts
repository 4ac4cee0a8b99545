import { isPlainKey, parseCounterId } from '../../counters/counter';
import { decodePeriod, PERIOD_SUFFIX, withoutPeriodSuffix } from '../../counters/period-record';
import type { ListedCounter, ListQuery } from '../store';
import { isElsewhere } from './errors';
import type { Layout } from './layout';
import { textsOf } from './script';
import { serverInfo } from './server-info';
import { ALL_TAGS, slotOf } from './tags';

const TAGS_PER_PAGE = 128;
const KEYS_PER_SCAN = 1000;

/**
 * SCAN repeats keys when the server's hash table shrinks: those in the one bucket where the cursor
 * stands, which it gave just before. So it is enough to remember the latest keys.
 */
const REMEMBERED_KEYS = 50_000;

const SLOTS_ID = /^(?:[^:]*:){4}concurrent:/;

const LIST_AGAIN = 'Redis restarted, failed over or moved keys during the listing; list again';

/** Keys that one MGET can read. Their names begin with the client's own prefix. */
interface Group {
  readonly tag: number;
  /** Where the counter's id begins in each name. */
  readonly idAt: number;
  readonly names: string[];
}

export async function* list(layout: Layout, query: ListQuery): AsyncIterable<ListedCounter[]> {
  if (query.prefixes.length === 0) return;
  const servers = yield* identifyServers(layout);
  const given = new RecentKeys();
  for (const slot of oneSlotOfEachPrimary(layout)) {
    for await (const names of scan(layout, slot, patternOf(layout, query))) {
      const pages = groupByTag(layout, query, names).map((group) =>
        readCounters(layout, slot, group, query.least, given),
      );
      yield (await Promise.all(pages)).flat();
    }
  }
  // A cursor means nothing to another server, and keys that move may be missed or given twice.
  if ((yield* identifyServers(layout)) !== servers) throw new Error(LIST_AGAIN);
}

/** Names the process that holds each tag. Asking also brings a client's map of the slots up to date. */
async function* identifyServers({ connection, prefixOf }: Layout): AsyncGenerator<never[], string> {
  const tags = connection.client.isCluster ? ALL_TAGS : [0];
  const ask = (tag: number): Promise<string> =>
    serverInfo(connection, `${prefixOf(tag)}v1:info`, 'server', 'run_id');
  const ids: string[] = [];
  for (let first = 0; first < tags.length; first += TAGS_PER_PAGE) {
    ids.push(...(await Promise.all(tags.slice(first, first + TAGS_PER_PAGE).map(ask))));
    yield [];
  }
  return ids.join();
}

function oneSlotOfEachPrimary({ connection, prefixOf }: Layout): Iterable<number> {
  const { client, keyPrefix } = connection;
  if (!client.isCluster) return [0];
  const slots = ALL_TAGS.map((tag) => slotOf(keyPrefix + prefixOf(tag)));
  return new Map(slots.map((slot) => [client.primaryOf(slot), slot])).values();
}

/** A glob that matches all of the query's keys, and perhaps others. Clients add no prefix to a glob. */
function patternOf({ connection, prefix, isTagged }: Layout, { prefixes, key }: ListQuery): string {
  const escape = (text: string): string => text.replace(/[\\*?[\]]/g, '\\$&');
  let common = prefixes[0];
  while (!prefixes.every((it) => it.startsWith(common))) common = common.slice(0, -1);
  const start = `${escape(connection.keyPrefix + prefix)}${isTagged ? '{*}' : ''}${escape(common)}*`;
  return key === undefined ? start : `${start}${isPlainKey(key) ? key : '~'}*`;
}

/** Asks for each page while the one before is being read. */
async function* scan(
  { connection }: Layout,
  slot: number,
  pattern: string,
): AsyncIterable<string[]> {
  const ask = (cursor: string): Promise<unknown> => {
    const reply = connection.client
      .scan(slot, cursor, pattern, KEYS_PER_SCAN)
      .catch((error: unknown) => Promise.reject(connection.explain(error)));
    reply.catch(() => {}); // The reader may stop before this page.
    return reply;
  };
  for (let next: Promise<unknown> | undefined = ask('0'); next;) {
    const [cursor, names] = (await next) as [unknown, unknown];
    next = String(cursor) === '0' ? undefined : ask(String(cursor));
    yield textsOf(names);
  }
}

/** Keeps the names that match the query. */
function groupByTag(layout: Layout, { prefixes, least }: ListQuery, names: string[]): Group[] {
  const { isTagged, prefix, connection } = layout;
  const tagAt = connection.keyPrefix.length + prefix.length;
  const groups = new Map<number, Group>();
  for (const name of names) {
    const idAt = isTagged ? name.indexOf('}', tagAt) + 1 : tagAt;
    if (!prefixes.some((it) => name.startsWith(it, idAt))) continue;
    if (least > 0 && name.endsWith(PERIOD_SUFFIX)) continue;
    const tag = isTagged ? Number(name.slice(tagAt + 1, idAt - 1)) : 0;
    if (!groups.get(tag)?.names.push(name)) groups.set(tag, { tag, idAt, names: [name] });
  }
  return [...groups.values()];
}

/** A record's key stands for its counter if that is gone. A text that is no number counts as 0. */
async function readCounters(
  layout: Layout,
  slot: number,
  { tag, idAt, names: found }: Group,
  least: number,
  given: RecentKeys,
): Promise<ListedCounter[]> {
  const names = least > 0 ? found : found.map(withoutPeriodSuffix);
  const texts = await read(layout, slot, names);
  const wanted: { name: string; count: number }[] = [];
  names.forEach((name, i) => {
    const count = Number(texts[i]) || 0;
    if (count < least) return;
    const isStored = texts[i] !== null;
    // MGET cannot see a sorted set, so a set of slots is listed because SCAN found it.
    const isListed = name === found[i] ? isStored || SLOTS_ID.test(name.slice(idAt)) : !isStored;
    if (isListed && given.add(name)) wanted.push({ name, count });
  });
  const recordNames = wanted.map(({ name }) => name + PERIOD_SUFFIX);
  const records = await read(layout, slot, recordNames);
  return wanted.map(({ name, count }, i) => ({
    ...parseCounterId(name.slice(idAt)),
    count,
    period: records[i] === null ? undefined : decodePeriod(String(records[i])),
    partition: layout.isTagged ? tag : undefined,
  }));
}

/** Each key's text, or `null`. A script that left out small counts would cost the server more. */
async function read({ connection }: Layout, slot: number, names: string[]): Promise<unknown[]> {
  if (names.length === 0) return [];
  const { client } = connection;
  try {
    return (await client.mget(slot, names)) as unknown[];
  } catch (cause) {
    throw client.isCluster && isElsewhere(cause)
      ? new Error(LIST_AGAIN, { cause })
      : connection.explain(cause);
  }
}

/** Remembers between one and two times `REMEMBERED_KEYS`. */
class RecentKeys {
  private newer = new Set<string>();
  private older = new Set<string>();

  /** False if the key is known. */
  add(key: string): boolean {
    if (this.newer.has(key) || this.older.has(key)) return false;
    if (this.newer.size === REMEMBERED_KEYS) [this.older, this.newer] = [this.newer, new Set()];
    this.newer.add(key);
    return true;
  }
}
