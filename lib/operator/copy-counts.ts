// Copies one limit's counts. Beside each count, the target has markers that hold how much of it came
// from the source: one for included usage, and one for overage. A count and its marker change in one
// atomic step, so a copy can stop anywhere, and the next one moves only the difference.
import type { StoreAccess } from '../access/store-access';
import type { GateLimit } from '../charging/compile-limit';
import { counterId, plainKey, type Counter, type Tally, type Window } from '../counters/counter';
import { boundedKey } from '../counters/key';
import { MemoryStore } from '../stores/memory';
import { optionError } from '../support/errors';
import { ask, withLock, write } from './store-calls';
import { allPrefixes, isKept, pagesOf, readerFor, seriesOf, type Found } from './stored-counters';
import { capAt } from './usage-row';

/** The gate's requests wait behind at most twice this many of the copy's calls. */
const AT_ONCE = 256;
const PARTS = ['included', 'overage'] as const;
/** What a marker's id adds to the limit's name: the source's id, the part, and perhaps a partition. */
const MARKER_PATH = /\/copied\/\d+\/\w+(?:\/(\d+))?(?=:)/;

type Part = (typeof PARTS)[number];
type Usage = Record<Part, number>;

interface Copy {
  readonly source: StoreAccess;
  readonly target: StoreAccess;
  readonly sourceId: string;
  readonly limit: GateLimit;
  /** The target is a cluster and the source is none, so a count's shard must be known. */
  readonly needsShards: boolean;
}

/** Where the markers of the counts under `prefix` begin. */
export const markerPrefix = (prefix: string): string => `${prefix.slice(0, -1)}/copied/`;

/** Gives how many counts each step has changed. */
export async function* copyCounts(copy: Copy): AsyncGenerator<number> {
  const { source, target, limit } = copy;
  const prefixes = seriesOf(limit).flatMap(allPrefixes);
  const read = readerFor(limit);
  // A period that is no longer kept may have expired in the source, which is no fall in usage.
  const isLive = (found: Found): boolean =>
    found.series.algorithm === 'sliding'
      ? target.now() < found.counter.window.expiresMs
      : isKept(found, limit, target.now());

  const readSource = await sourceReader(copy, prefixes);
  for (const part of PARTS) {
    const markers = prefixes.map((prefix) => `${markerPrefix(prefix)}${copy.sourceId}/${part}`);
    for await (const page of inSteps(pagesOf(target, { prefixes: markers, least: 1 }))) {
      const copied = page.map((it) =>
        read({ ...it, windowId: it.windowId.replace(MARKER_PATH, '') }),
      );
      const checks = copied.map(async (found, i) => {
        const partition = MARKER_PATH.exec(page[i].windowId)?.[1];
        const period = { ...found.counter.period, startMs: found.startMs, endMs: found.endMs };
        const to = { ...found.counter, period };
        const from = { ...to, partition: partition === undefined ? undefined : Number(partition) };
        return isLive(found) && (await readSource(from))[part] < found.used ? { from, to } : [];
      });
      const fallen = (await Promise.all(checks)).flat();
      const lowerAll = (): Promise<boolean[]> =>
        Promise.all(fallen.map(async (it) => lower(copy, it, await readSource(it.from))));
      yield fallen[0] ? countChanged(await withLock(target, 'copy', lowerAll)) : 0;
    }
  }
  // Each step is sent before the last one is awaited, so that the target is never idle.
  let last = Promise.resolve(0);
  for await (const page of inSteps(pagesOf(source, { prefixes, least: 1 }))) {
    const counts = page.map(read).filter(isLive);
    const step = Promise.all(counts.map((found) => raise(copy, found))).then(countChanged);
    step.catch(() => {}); // It is reported when its turn comes.
    yield await last;
    last = step;
  }
  yield await last;
}

const countChanged = (changes: boolean[]): number => changes.filter(Boolean).length;

async function* inSteps<T>(pages: AsyncIterable<readonly T[]>): AsyncGenerator<T[]> {
  for await (const page of pages) {
    for (let i = 0; i < page.length; i += AT_ONCE) yield page.slice(i, i + AT_ONCE);
  }
}

/** Adds what the source has gained. Gives whether it has gained anything. */
async function raise(copy: Copy, found: Found): Promise<boolean> {
  const { target } = copy;
  const { startMs, endMs } = found;
  const usage = usageOf(found.used, found.included);
  const counter = placed(copy, found);
  let hasChanged = false;
  for (const part of PARTS) {
    // Whatever the target has, the first rule makes no overage, and the second nothing else.
    let [limit, cap] = part === 'included' ? [found.included, 0] : [0, Infinity];
    if (part === 'overage' && usage.overage > 0) {
      cap = Math.max(usage.overage, capAt(copy.limit, found.included) ?? Infinity);
    }
    // It first supposes that the target has nothing. A refusal tells what the counters hold.
    let most = part === 'included' ? usage.included : Infinity;
    for (let cost = usage[part]; cost > 0;) {
      const period = counter.period && { limit, cap, startMs, endMs, key: counter.period.key };
      const counters = [
        costing(counter, counter.window, cost, most, period),
        markerOf(copy, part, { from: found.counter, to: counter }, cost, usage[part]),
      ];
      const { charged, used, periods, full } = await ask(target, () =>
        target.store.charge(counters, target.now()),
      );
      if (full) throw optionError("the store is full; raise memoryStore's maxKeys");
      hasChanged ||= charged;
      cost = usage[part] - (used[1] as number);
      most = Infinity;
      const own = periods?.[0]?.limit;
      if (part === 'overage' || own === undefined || found.included === undefined) continue;
      if (usageOf(used[0], own).included <= (used[1] as number)) continue;
      // Each store has included usage that the other did not see, and together they can pass the limit.
      limit = Math.max(found.included, own);
      cap = capAt(copy.limit, limit) ?? 0;
    }
  }
  return hasChanged;
}

/** One count, as the source and the target name it. */
interface Places {
  readonly from: Counter;
  readonly to: Counter;
}

/** Takes off what the source has lost. Gives whether that was all, so that `raise` will add nothing. */
async function lower(copy: Copy, places: Places, usage: Usage): Promise<boolean> {
  const { target } = copy;
  const markers = PARTS.map((part) => markerOf(copy, part, places));
  const [included, overage] = (await ask(target, () =>
    target.store.read(markers, target.now()),
  )) as number[];
  // A refund takes from overage first, so to lower included usage all of the overage must go.
  const keptOverage = usage.included < included ? 0 : Math.min(usage.overage, overage);
  const costs = [Math.max(0, included - usage.included), overage - keptOverage];
  const counters = [
    { ...places.to, cost: costs[0] + costs[1] },
    ...markers.map((marker, i) => ({ ...marker, cost: costs[i] })),
  ];
  await write(target, () => target.store.refund(counters, target.now()), Boolean);
  return counters[0].cost > 0 && usage.included <= included && usage.overage === keptOverage;
}

function usageOf(tally: Tally, included = Infinity): Usage {
  const used = typeof tally === 'number' ? tally : tally[0];
  return { included: Math.min(used, included), overage: Math.max(0, used - included) };
}

/** Its id keeps the count's partition in the source, if the key does not give that. */
function markerOf(
  copy: Copy,
  part: Part,
  { from, to }: Places,
  cost = 0,
  limit = Infinity,
): Counter {
  const place =
    from.shard === undefined && from.partition !== undefined ? `/${from.partition}` : '';
  const { id, startMs, endMs, nextEndMs, expiresMs } = to.window;
  const own = id.replace(/^(?:[^:]*:){2}[^:]*/, `$&/copied/${copy.sourceId}/${part}${place}`);
  const window: Window = {
    id: own,
    previousId: own,
    algorithm: 'calendar',
    startMs,
    endMs,
    nextEndMs,
    expiresMs,
  };
  return costing(to, window, cost, limit, to.period?.key === undefined ? undefined : to.period);
}

/** Each field is named, because a spread takes many times as long. */
function costing(
  { key, shard, isHashed, partition }: Counter,
  window: Window,
  cost: number,
  limit: number,
  period: Counter['period'],
): Counter {
  return {
    window,
    key,
    cost,
    limit,
    refill: 0,
    shard,
    isHashed,
    partition,
    period,
    isUnshareable: true,
  };
}

/** A hash is not enough for a cluster, nor for the memory store, which keeps an unusual key as it is. */
function placed({ target, needsShards }: Copy, { counter, series, key }: Found): Counter {
  const isInMemory = target.store instanceof MemoryStore;
  if (!counter.isHashed || !(isInMemory || needsShards)) return counter;
  if (key !== null && !isInMemory) return counter;
  if (key !== null && series.names[2] !== 'anchored') {
    return { ...counter, key: boundedKey(key), isHashed: false };
  }
  const problem = `the key of ${counterId(counter)} is stored only as a hash`;
  throw optionError(`${problem}, so it can go to SQLite, PostgreSQL or one Redis server only`);
}

/** A marker may have only its key's hash, so a source in memory is read by the counts' ids. */
async function sourceReader(
  { source }: Copy,
  prefixes: readonly string[],
): Promise<(counter: Counter) => Promise<Usage>> {
  const { store, now } = source;
  if (!(store instanceof MemoryStore)) {
    return async (counter) => {
      const reading = await ask(source, () => store.inspect?.([counter], now()));
      return usageOf(reading?.used[0] as Tally, reading?.periods?.[0]?.limit);
    };
  }
  const usages = new Map<string, Usage>();
  for await (const page of pagesOf(source, { prefixes, least: 1 })) {
    for (const { windowId, key, count, period } of page) {
      usages.set(`${windowId}:${plainKey(key)}`, usageOf(count, period?.limit));
    }
  }
  return async (counter) => usages.get(counterId(counter)) ?? usageOf(0);
}
