import { checkFields, assertOption } from '../../support/options';
import { methodsOf } from '../operation';
import type { Store } from '../store';
import { adapt, type RedisClient } from './clients';
import { clusterMethods } from './cluster';
import { Connection } from './connection';
import { TIME } from './script';
import { scriptQueue } from './script-queue';

export type { RedisClient };

export interface RedisStoreOptions {
  /** Leads every key. It may not hold braces. Default: `'quotagate:'`. */
  prefix?: string;
}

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
  const adapter = adapt(client);
  const connection = new Connection(adapter);
  let timeKey = 0;
  return {
    ...(adapter.isCluster
      ? clusterMethods((tag) => scriptQueue(connection, `${prefix}{${tag}}`))
      : methodsOf(scriptQueue(connection, prefix))),
    algorithms: ['sliding', 'token-bucket', 'concurrent'],
    timeoutMs: 250,
    async time() {
      // The key only picks a node. It moves on until one answers, and then keeps to that clock.
      const key = timeKey++;
      const reply = await connection.run(
        { script: TIME, keys: [`${prefix}{${key}}v1:time`], args: [] },
        true,
      );
      timeKey = key;
      return Number(String(reply));
    },
  };
}
