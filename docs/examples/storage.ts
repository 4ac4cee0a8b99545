import { Redis } from 'ioredis';
import type { Store } from 'quotagate';
import { postgresStore } from 'quotagate/postgres';
import { redisStore } from 'quotagate/redis';

/** Where the examples count. */
export interface Storage {
  name: string;
  /** One for each gate, because closing a gate closes its store. */
  openStore(): Store | undefined;
  /** Ends any connection that the stores did not open themselves. */
  disconnect?(): void;
}

export function chooseStorage(): Storage {
  if (process.env.DATABASE_URL) {
    return { name: 'PostgreSQL', openStore: () => postgresStore(process.env.DATABASE_URL) };
  }
  if (process.env.REDIS_URL) {
    // The gate reports an outage once; ioredis would report each attempt to reconnect.
    const redis = new Redis(process.env.REDIS_URL).on('error', () => {});
    return {
      name: 'Redis',
      openStore: () => redisStore(redis),
      disconnect: () => redis.disconnect(),
    };
  }
  return { name: 'memory', openStore: () => undefined };
}
