import { checkFields, assertOption } from '../../support/options';
import type { InternalStore, Store } from '../store';
import { adapt, type RedisClient } from './clients';
import { ClusterNodes } from './cluster-nodes';
import { RedisConnection } from './connection';
import { LayoutFinder } from './layout';
import { list } from './listing';
import { LossWarnings } from './loss-warnings';
import { readOverrides, writeOverride } from './overrides';
import { script, textsOf } from './script';
import { partitionOf } from './tags';

export type { RedisClient };

export interface RedisStoreOptions {
  /** Leads every key. It may not hold braces. Default: `'quotagate:'`. */
  prefix?: string;
}

const TIME = script("return redis.call('TIME')");

/**
 * Counts in Redis, through a client that the app connects, configures and closes: ioredis, iovalkey
 * or node-redis, for one server or a cluster.
 */
export function redisStore(client: RedisClient, options: RedisStoreOptions = {}): Store {
  checkFields(options, ['prefix'], "redisStore's options");
  const { prefix = 'quotagate:' } = options;
  assertOption(
    typeof prefix === 'string' && !/[{}]/.test(prefix),
    'prefix',
    'free of braces',
    prefix,
  );
  const connection = new RedisConnection(adapt(client));
  const nodes = connection.client.isCluster ? new ClusterNodes(connection, prefix) : undefined;
  const layout = new LayoutFinder(connection, prefix, nodes);
  const warnings = new LossWarnings();
  let timeKey = 0;
  const store: InternalStore = {
    algorithms: ['sliding', 'token-bucket', 'concurrent'],
    timeoutMs: 250,
    charge: (counters, nowMs) =>
      layout.use((it) => {
        warnings.check(it, counters, nowMs);
        return it.charge(counters, nowMs);
      }),
    refund: (counters, nowMs) => layout.use((it) => it.refund(counters, nowMs)),
    reset: (counters, nowMs) => layout.use((it) => it.reset(counters, nowMs)),
    inspect: (counters, nowMs) => layout.use((it) => it.inspect(counters, nowMs)),
    read: (counters, nowMs) => layout.use(async (it) => (await it.inspect(counters, nowMs)).used),
    writeOverride: (gate, change, nowMs) =>
      layout.use((it) => writeOverride(it, gate, change, nowMs)),
    readOverrides: (gate, known) => layout.use((it) => readOverrides(it, gate, known)),
    async *list(query) {
      yield* await layout.use((it) => list(it, query));
    },
    async time() {
      // The key only picks a node. It moves on until one answers, and then keeps to that clock.
      const key = timeKey++;
      const call = { script: TIME, keys: [`${prefix}{${key}}v1:time`], args: [] };
      const reply = await layout.use(() => connection.run(call, true));
      const [seconds, microseconds] = textsOf(reply).map(Number);
      timeKey = key;
      return seconds * 1000 + Math.floor(microseconds / 1000);
    },
  };
  return nodes
    ? { ...store, partitionOf, serverOf: (tag) => nodes.serverOf(tag as number) }
    : store;
}
