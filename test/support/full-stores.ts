import { memoryStore, quotagate } from 'quotagate';
import { describeEveryStore } from './every-store';
import { clockAt, later } from './http';

/**
 * Declares `suite` for memory and each other store that has every feature. Its `open(options)` gives
 * a gate on a clock that stands still, and `another()`, a second gate as another process would have.
 */
export function describeFullStores(suite) {
  describeEveryStore((storeOptions, kind) => {
    async function open(options, time?) {
      const clock = clockAt(time);
      const first = { name: 'api', ...(await storeOptions()) };
      const gateOn = (store, more?) => {
        const gate = quotagate({ ...first, store, now: clock.now, ...options, ...more });
        later(() => gate.close());
        return gate as any;
      };
      const another = async (more?) =>
        gateOn(kind === 'memory' ? first.store : (await storeOptions()).store, more);
      return { gate: gateOn(first.store), clock, another };
    }
    suite(open, kind);
  }, /^node-redis|^PostgreSQL$/);
}

export function gateInMemory(options, time?) {
  const clock = clockAt(time);
  const gate = quotagate({ store: memoryStore(), now: clock.now, ...options }) as any;
  later(() => gate.close());
  return { gate, clock };
}

/** One field of each limit's usage. */
export async function figures(gate, caller, field = 'used', options?) {
  const usage = await gate.usage(caller, options);
  return Object.fromEntries(Object.entries<any>(usage).map(([name, it]) => [name, it[field]]));
}

export async function collect(rows) {
  const all = [];
  for await (const row of rows) all.push(row);
  return all;
}
