// `gate.reset` and `gate.erase`.
import type { GateLimit } from '../charging/compile-limit';
import type { GateConfig } from '../charging/gate-config';
import { idPrefix } from '../counters/series';
import { isRecord } from '../support/options';
import { inputsOf } from './arguments';
import type { OverrideWriter } from './override-writer';
import { findCounters, prefixesOf, type Found } from './stored-counters';

export async function resetCounter(
  config: GateConfig,
  limit: GateLimit,
  given: unknown,
): Promise<void> {
  const { anchor, timeZone } = limit.options;
  const inputs = await inputsOf(config, limit, given);
  if (isRecord(given) || (anchor === undefined && typeof timeZone !== 'function')) {
    return config.limiter.reset(inputs);
  }
  // A bare key does not say when its period began, so its counters are looked for.
  config.store.assertHas(
    'list',
    'a reset by key, without the caller that gives the zone or anchor,',
  );
  await config.store.clockSync;
  const nowMs = config.store.now();
  for (const { series, key } of inputs) {
    const prefixes = prefixesOf(series, nowMs);
    for await (const page of findCounters(config, limit, series, prefixes, { key, least: 0 })) {
      await resetFound(
        config,
        page.filter(({ startMs, endMs }) => startMs <= nowMs && nowMs < endMs),
      );
    }
  }
}

/** Also removes what the limit stored under another `per`, `algorithm` or `anchor`. */
export async function eraseKey(
  config: GateConfig,
  writer: OverrideWriter,
  limit: GateLimit,
  given: unknown,
): Promise<void> {
  const { store, limiter } = config;
  store.assertHas('list', 'gate.erase');
  const inputs = await inputsOf(config, limit, given);
  const names = [store.gateName, limit.storedAs];
  // This also clears what the process remembers for an outage.
  await limiter.reset(inputs);
  for (const { series, key } of inputs) {
    const kinds = series === limit.series ? [[], ['anchored']] : [['address']];
    for (const kind of kinds) {
      const prefixes = [idPrefix([...names, ...kind])];
      const isAnchored = kind[0] === 'anchored';
      for await (const page of findCounters(
        config,
        limit,
        series,
        prefixes,
        { key, least: 0 },
        isAnchored,
      )) {
        await resetFound(config, page);
      }
    }
    // Another process may have overrides on, and may have set one a moment ago.
    if (store.store.writeOverride === undefined) continue;
    await writer.change({
      name: limit.storedAs,
      key,
      update: () => [],
      onDone: () => config.events.emit('override', { limit: limit.name, key, override: null }),
    });
  }
}

async function resetFound({ store }: GateConfig, found: readonly Found[]): Promise<void> {
  await Promise.all(found.map(({ counter }) => store.counters.reset([counter], store.now())));
}
