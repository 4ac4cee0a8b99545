import { countersOf } from '../counters/counter';
import type { GateStore } from './gate-store';
import type { MemoryStore } from './memory';

/** A store in memory as a gate uses it. It cannot fail, so it needs no failover. */
export function memoryCounters(store: MemoryStore): GateStore {
  return {
    charge: (chains, nowMs) => store.charge(countersOf(chains), nowMs),
    add: (chains, nowMs) => store.add(countersOf(chains), nowMs),
    refund: (refunds, nowMs, leases = []) => store.refund(countersOf([refunds, ...leases]), nowMs),
    restore: () => {},
    read: (counters, nowMs) => store.read(counters, nowMs),
    inspect: (counters, nowMs) => store.inspect(counters, nowMs),
    reset: (counters) => store.reset(counters),
  };
}
