import { randomBytes } from 'node:crypto';
import { checkFields, assertOption } from '../../support/options';
import { resumable } from '../retry';
import type { Store } from '../store';
import { ClusterStore } from './cluster';
import { connectionOf, type RedisClient } from './connection';
import { Lane } from './lane';

export type { RedisClient };

export interface RedisStoreOptions {
  /** Leads every key. It may not hold braces. Default: `'quotagate:'`. */
  prefix?: string;
}

/**
 * Counts in Redis, through a client that the app connects, configures and closes: ioredis or
 * node-redis, for one server or a cluster.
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
  const connection = connectionOf(client);
  const senderId = randomBytes(12).toString('hex');
  if (connection.isCluster) {
    return new ClusterStore((tag) => new Lane(connection, `${prefix}{${tag}}`, senderId));
  }
  const lane = new Lane(connection, prefix, senderId);
  return {
    algorithms: ['sliding', 'token-bucket'],
    charge: (counters, nowMs) => lane.run('charge', counters, nowMs),
    refund: (counters, nowMs) => resumable(lane.run('refund', counters, nowMs), () => {}),
    read: async (counters, nowMs) => (await lane.run('read', counters, nowMs)).used,
    reset: async (counters, nowMs) => void (await lane.run('reset', counters, nowMs)),
  };
}
