import type { MemoryStore } from '../stores/memory';
import { joined } from '../support/lists';
import type { GateStore } from './gate-store';

/** A store in memory as a gate uses it. It cannot fail, so it needs no failover. */
export function memoryCounters(store: MemoryStore): GateStore {
  return {
    charge: (chains, nowMs) => store.charge(joined(chains), nowMs),
    add: (chains, nowMs) => store.add(joined(chains), nowMs),
    refund: (refunds, nowMs, leases = []) => store.refund(joined([refunds, ...leases]), nowMs),
    restore: () => {},
    read: (counters, nowMs) => store.read(counters, nowMs),
    inspect: (counters, nowMs) => store.inspect(counters, nowMs),
    reset: (counters) => store.reset(counters),
  };
}
