// `gate.copyFrom`: adds what another store holds for this gate to its own.
import { randomInt } from 'node:crypto';
import { StoreAccess } from '../access/store-access';
import type { GateLimit } from '../charging/compile-limit';
import type { GateConfig } from '../charging/gate-config';
import type { Counter } from '../counters/counter';
import { decodeOverride, encodeOverride, endOf, PART_NAMES } from '../limiter/stored-override';
import type { OverridePart, StoredOverride } from '../limiter/stored-override';
import { isQuota } from '../limiter/usage';
import type { Store } from '../stores/store';
import { optionError, show } from '../support/errors';
import { assertOption, checkCallbacks, checkFields, isRecord } from '../support/options';
import { copyCounts } from './copy-counts';
import type { OverrideWriter } from './override-writer';
import { ask, isSharded, ownCounter } from './store-calls';

const LEAST_ID = 2 ** 46;

/** How many counts, and how many keys' overrides, a copy has changed. */
export interface CopyResult {
  counts: number;
  overrides: number;
}

export interface CopyOptions {
  /** Is given the totals so far, after every few hundred counts. The copy waits for its promise. */
  onProgress?(progress: CopyResult): unknown;
}

export async function copyFrom(
  config: GateConfig,
  writer: OverrideWriter,
  { store, limits }: { store: Store; limits: readonly GateLimit[] },
  options: CopyOptions = {},
): Promise<CopyResult> {
  const { store: target, events } = config;
  checkFields(options, ['onProgress'], "gate.copyFrom's options");
  checkCallbacks({ onProgress: options.onProgress });
  assertOption(isRecord(store), 'the store to copy from', 'a store', store);
  if (target.gateName.startsWith('\t')) {
    throw optionError('gate.copyFrom needs the name that the gate had there');
  }
  const source = new StoreAccess({ store, name: target.gateName, now: target.now }, events);
  target.assertHas('list', 'gate.copyFrom');
  source.assertHas('list', "gate.copyFrom's argument");
  await target.clockSync;

  const sourceId = await idOf(source).catch((error: Error) => {
    error.message = error.message.replace('the store', 'the store to copy from');
    throw error;
  });
  const targetId = await idOf(target);
  if (sourceId === targetId) throw optionError("the store to copy from is the gate's own");
  const copied = limits.filter(
    (limit) =>
      (isQuota(limit) || limit.outage.isBilled) && limit.series.algorithm !== 'token-bucket',
  );
  const needsShards = (await isSharded(target)) && !(await isSharded(source));
  const sharded = needsShards && copied.find(({ options }) => options.shardBy);
  if (sharded) {
    const problem = `limit ${show(sharded.name)} has shardBy, whose answers only a cluster stores`;
    throw optionError(`${problem}, so its counts cannot be placed on one; copy to a single server`);
  }
  const copiedFrom = (id: string): Counter => ownCounter(target, ['sources', 'lifetime'], id, 1);
  const [isBack] = await ask(source, () => store.read([copiedFrom(targetId)], target.now()));
  if (isBack) {
    const problem = 'that store was filled from this one, so a copy back would count usage twice';
    throw optionError(`${problem}; copy into an empty table, file or prefix`);
  }
  await ask(target, () => target.store.charge([copiedFrom(sourceId)], target.now()));

  // Overrides go first, since they are few and may hold blocks.
  const overrides = await copyOverrides(source, writer, targetId);
  let counts = 0;
  for (const limit of copied) {
    for await (const changed of copyCounts({ source, target, sourceId, limit, needsShards })) {
      counts += changed;
      await options.onProgress?.({ counts, overrides });
    }
  }
  return { counts, overrides };
}

/** A random number that the store keeps for good. A second one would not fit under the limit. */
async function idOf(store: StoreAccess): Promise<string> {
  const counter = ownCounter(store, ['id', 'lifetime'], 'store', randomInt(LEAST_ID, 2 * LEAST_ID));
  const counters = [{ ...counter, limit: 2 * LEAST_ID - 1 }];
  return `${(await ask(store, () => store.store.charge(counters, store.now()))).used[0]}`;
}

/**
 * The source keeps each override as it was last copied, under another gate's name. A part that has
 * changed there since is copied again, unless it has also been changed here.
 */
async function copyOverrides(
  source: StoreAccess,
  writer: OverrideWriter,
  targetId: string,
): Promise<number> {
  const { store, gateName, now } = source;
  const copiedName = `${gateName}\tcopied to ${targetId}`;
  const read = async (gate: string): Promise<Map<string, StoredOverride>> => {
    const stored = await ask(source, () => store.readOverrides?.(gate, undefined, now()));
    const overrides = stored?.texts?.map(decodeOverride) ?? [];
    return new Map(overrides.map((it) => [encodeOverride(it).id, it]));
  };
  const [copied, present] = [await read(copiedName), await read(gateName)];
  const byName = (parts: readonly OverridePart[] = []): (OverridePart | undefined)[] =>
    PART_NAMES.map((name) => parts.find((part) => name in part && endOf(part) > now()));
  const isSame = (a: unknown, b: unknown): boolean => JSON.stringify(a) === JSON.stringify(b);
  let changed = 0;
  for (const [id, { name, key }] of new Map([...copied, ...present])) {
    const parts = present.get(id)?.parts ?? [];
    const [before, after] = [byName(copied.get(id)?.parts), byName(parts)];
    if (isSame(before, after)) continue;
    const update = (own: OverridePart[]): OverridePart[] =>
      byName(own).flatMap((part, i) => (isSame(part, before[i]) ? after[i] : part) ?? []);
    await writer.change({ name, key, update, onDone: () => changed++ });
    const change = encodeOverride({ name, key, parts });
    await ask(source, () => store.writeOverride?.(copiedName, change, now()));
  }
  return changed;
}
