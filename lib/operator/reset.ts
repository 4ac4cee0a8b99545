// `gate.reset` and `gate.erase`.
import type { StoreAccess } from '../access/store-access';
import type { GateLimit } from '../charging/compile-limit';
import type { GateConfig } from '../charging/gate-config';
import { usedOf } from '../counters/algorithms';
import type { Counter } from '../counters/counter';
import { rejectionOf } from '../stores/rejection';
import { optionError } from '../support/errors';
import { checkFields } from '../support/options';
import { checkNote, inputsOf } from './arguments';
import { markerPrefix } from './copy-counts';
import { checkOnce, markersOf, runOnce, useId } from './once';
import type { OverrideWriter } from './override-writer';
import { ask, write } from './store-calls';
import {
  allPrefixes,
  findCounters,
  findPeriods,
  needsSearch,
  prefixesAt,
  unreadOf,
} from './stored-counters';

export interface ResetOptions {
  /** For the `adjusted` event, in up to 200 characters. */
  note?: string;
  /** A second call with this id, for the same limit and key within a day, changes nothing. */
  once?: string;
}

export async function resetCounter(
  config: GateConfig,
  limit: GateLimit,
  given: unknown,
  options: ResetOptions = {},
): Promise<boolean> {
  checkFields(options, ['note', 'once'], "gate.reset's options");
  const { note, once } = options;
  checkNote(note);
  checkOnce(once);
  const { store, events } = config;
  const inputs = await inputsOf(config, limit, given);
  if (limit.kind === 'once' && inputs[0].keyPrefix === undefined) {
    throw optionError('to reset a limit with once, pass a caller that has the id');
  }
  await store.clockSync;
  const nowMs = store.now();
  const counters: Counter[] = [];
  for (const input of inputs) {
    const search = { key: input.key, prefixes: prefixesAt(input.series, nowMs) };
    const periods = (await needsSearch(store, limit, input))
      ? await findPeriods(store, limit, search, nowMs)
      : [unreadOf(input, nowMs)];
    counters.push(...periods.map(({ counter }) => counter));
  }
  const input = inputs[inputs.length - 1];
  const { key } = input;
  const scope = ['reset', limit.storedAs, key];
  const hasLocks = store.store.inspect !== undefined;
  if (once && !hasLocks && !(await useId(store, [...scope, once]))) return false;
  const markers = markersOf(
    store,
    hasLocks ? once : undefined,
    scope,
    unreadOf(input, nowMs).counter,
  );
  return runOnce(store, markers, async (unfinished) => {
    const used = await Promise.all(counters.map((counter) => usedIn(store, counter)));
    const amount = used.reduce((sum, it) => sum - it, 0);
    await clear(store, [...counters, ...unfinished], () =>
      events.emit('adjusted', { limit: limit.name, key, amount, note }),
    );
  });
}

/** Also removes what the limit stored under another `per`, `algorithm` or `anchor`. */
export async function eraseKey(
  config: GateConfig,
  writer: OverrideWriter,
  limit: GateLimit,
  given: unknown,
): Promise<void> {
  const { store, events } = config;
  store.assertHas('list', 'gate.erase');
  await store.clockSync;
  for (const input of await inputsOf(config, limit, given)) {
    const { series, key } = input;
    store.forget([unreadOf(input, store.now()).counter]);
    const prefixes = allPrefixes(series).flatMap((prefix) => [prefix, markerPrefix(prefix)]);
    const search = { key, prefixes, least: 0 };
    for await (const page of findCounters(store, limit, search)) {
      await clear(
        store,
        page.map(({ counter }) => counter),
      );
    }
    // Another process may have overrides on.
    if (store.store.writeOverride === undefined) continue;
    await writer.change({
      name: limit.storedAs,
      key,
      update: () => [],
      onDone: () => events.emit('override', { limit: limit.name, key, override: null }),
    });
  }
}

/** A value that the store cannot read counts as 0, since a reset is how it is repaired. */
async function usedIn(store: StoreAccess, counter: Counter): Promise<number> {
  const [tally] = await ask(store, () => store.store.read([counter], store.now())).catch(
    (error: unknown) => (rejectionOf(error) === 'counter' ? [0] : Promise.reject(error)),
  );
  return usedOf(tally, counter.window, store.now());
}

async function clear(store: StoreAccess, counters: Counter[], onDone?: () => void): Promise<void> {
  const reset = (): unknown => counters.length > 0 && store.store.reset(counters, store.now());
  await write(store, reset, () => {
    store.forget(counters);
    onDone?.();
  });
}
