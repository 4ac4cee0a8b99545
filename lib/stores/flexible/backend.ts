import { optionError } from '../../support/errors';
import { assertOption } from '../../support/options';

/** The part of a rate-limiter-flexible limiter that the store uses. */
export interface FlexibleLimiter {
  penalty(key: string, points: number, options?: object): Promise<Points>;
  reward(key: string, points: number, options?: object): Promise<Points>;
  get(key: string): Promise<Points | null>;
  delete(key: string): Promise<unknown>;
}

interface Points {
  readonly consumedPoints: number;
}

export interface Capacity {
  readonly maxLifetimeMs: number;
  readonly maxCount: number;
  readonly timeoutMs: number;
}

type Library = typeof import('rate-limiter-flexible');

const ROOMY: Capacity = {
  maxLifetimeMs: Infinity,
  maxCount: Number.MAX_SAFE_INTEGER,
  timeoutMs: 2000,
};
/** These limiters keep a counter with `setTimeout`, which takes at most 2^31 ms. */
const TIMERS = { maxLifetimeMs: 2 ** 31 - 1000 };
/** These keep a count in an SQL `integer`. */
const INT32 = { maxCount: 2 ** 31 - 1 };

/** The library's exported classes, with what each can hold or why it would miscount. */
const BACKENDS: readonly [(keyof Library)[], Partial<Capacity> | string][] = [
  [['RateLimiterMemcache'], 'Memcached, which cannot hand a charge back'],
  [
    ['RateLimiterEtcd', 'RateLimiterEtcdNonAtomic'],
    'etcd, which never resets or removes an expired counter',
  ],
  [
    ['RateLimiterRedisNonAtomic', 'RateLimiterDrizzleNonAtomic'],
    'a non-atomic limiter, which loses counts when requests race',
  ],
  [
    ['RLWrapperBlackAndWhite', 'RLWrapperTimeouts'],
    'a wrapper, which can answer without counting; pass the limiter that it wraps',
  ],
  [['RateLimiterMemory', 'RateLimiterCluster'], TIMERS],
  [['RateLimiterPostgres', 'RateLimiterMySQL', 'RateLimiterPrisma', 'RateLimiterDrizzle'], INT32],
  [['RateLimiterRedis', 'RateLimiterValkey', 'RateLimiterValkeyGlide'], { timeoutMs: 250 }],
  [['RateLimiterMongo', 'RateLimiterSQLite', 'RateLimiterDynamo', 'RateLimiterUpstash'], {}],
];

/** Throws for a backend that would miscount. */
export function checkBackend(limiter: FlexibleLimiter): Capacity {
  const methods = ['penalty', 'reward', 'get', 'delete'] as const;
  const isLimiter = methods.every((method) => typeof limiter?.[method] === 'function');
  assertOption(
    isLimiter,
    "flexibleStore's limiter",
    'a single rate-limiter-flexible limiter',
    limiter,
  );
  const backend = backendOf(limiter);
  if (typeof backend === 'string') throw optionError(`flexibleStore cannot use ${backend}`);
  if ('insuranceLimiter' in limiter && limiter.insuranceLimiter) {
    throw optionError(
      'an insuranceLimiter hides outages and loses their usage; remove it and use whenStoreFails',
    );
  }
  return { ...ROOMY, ...backend };
}

function backendOf(limiter: FlexibleLimiter): Partial<Capacity> | string {
  // eslint-disable-next-line @typescript-eslint/no-require-imports -- an optional peer dependency
  const library: Library = require('rate-limiter-flexible');
  // An older version lacks some of the classes.
  const isInstance = (name: keyof Library): boolean =>
    name in library && limiter instanceof library[name];
  const known = BACKENDS.find(([names]) => names.some(isInstance));
  if (known) return known[1];
  // Every limiter of the library has `keyPrefix`. The app's own object gets the smallest capacity.
  return 'keyPrefix' in limiter
    ? 'a limiter that it does not know; check that rate-limiter-flexible is installed only once'
    : { ...TIMERS, ...INT32 };
}
