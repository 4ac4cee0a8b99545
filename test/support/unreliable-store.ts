import { memoryStore } from 'quotagate';

/** A custom asynchronous store whose `mode` a test changes. `inner` is what it holds. */
export function unreliableStore(inner: any = memoryStore()) {
  const store: any = { mode: 'up', charges: 0, parked: [], inner, algorithms: inner.algorithms };
  const methods = ['charge', 'refund', 'read', 'reset', 'inspect'];
  for (const method of methods.filter((name) => inner[name])) {
    const call = (counters, nowMs) => {
      const mode = typeof store.mode === 'function' ? store.mode(counters[0]) : store.mode;
      const apply = () => inner[method](counters, nowMs);
      const failure = (fields) => Promise.reject(Object.assign(new Error(mode), fields));
      if (mode === 'throws') throw new Error('thrown');
      if (mode === 'read-only' && method !== 'read') return failure({});
      if (mode === 'denies') return failure({ rejected: 'access' });
      if (mode === 'unreachable') return failure({ retry: () => call(counters, nowMs) });
      if (mode === 'forgets') return failure({ retry: () => failure({}) });
      if (mode === 'silent') {
        return new Promise((resolve) => store.parked.push(() => resolve(apply())));
      }
      const result = apply();
      if (mode === 'keeps replies') return failure({ retry: async () => result });
      return mode === 'loses replies' ? failure({}) : Promise.resolve(result);
    };
    store[method] = (counters, nowMs) => {
      if (method === 'charge' && counters[0].cost > 0) store.charges++;
      return call(counters, nowMs);
    };
  }
  store.mend = () => {
    store.mode = 'up';
    for (const resume of store.parked.splice(0)) resume();
  };
  return store;
}
