import { storeDown, type StoreAccess } from '../access/store-access';
import { openCounter } from '../counters/counter';
import { DAY_MS } from '../counters/period';
import { Series } from '../counters/series';

/** Reads a counter that nothing writes, and gives the gate's time. */
export async function ping(access: StoreAccess): Promise<number> {
  const { store, gateName, now } = access;
  if (access.isDown) throw storeDown();
  const counter = openCounter(new Series([gateName, '', 'ping'], DAY_MS).at(now()), 'ping');
  await Promise.all([access.clockSync, access.ask(() => store.read([counter], now()))]);
  return now();
}
