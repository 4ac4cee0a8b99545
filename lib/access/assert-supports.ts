import type { Series } from '../counters/series';
import { USE_A_FULL_STORE, type Store } from '../stores/store';
import { optionError } from '../support/errors';

/** Throws at set-up unless the store has the series' algorithm, and can keep its counters long enough. */
export function assertStoreSupports(store: Store, series: Series, where: string): void {
  const { algorithm } = series;
  if (algorithm !== 'calendar' && !store.algorithms?.includes(algorithm)) {
    throw optionError(`${where}: this store lacks '${algorithm}'; ${USE_A_FULL_STORE}`);
  }
  const { startMs, expiresMs } = series.shifted(0, 0); // January is as long as a month gets.
  if (expiresMs - startMs > (store.maxLifetimeMs ?? Infinity)) {
    throw optionError(`${where}: this store cannot keep a counter that long; use another store`);
  }
}
