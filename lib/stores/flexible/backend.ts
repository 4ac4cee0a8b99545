import { optionError } from '../../support/errors';
import { assertOption } from '../../support/options';

/** The part of a rate-limiter-flexible limiter that the store uses. */
export interface FlexibleLimiter {
  penalty(key: string, points: number, options: { customDuration: number }): Promise<Points>;
  reward(key: string, points: number, options: { customDuration: number }): Promise<Points>;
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

/**
 * Bundlers rename classes, but not their members. So a backend is known by a member of its own, or
 * else by the call that its write makes.
 */
type Trait = (limiter: object) => boolean;

const has =
  (...members: string[]): Trait =>
  (limiter) =>
    members.some((member) => member in limiter);

const writesWith =
  (call: RegExp): Trait =>
  (limiter) =>
    '_upsert' in limiter && call.test(String(limiter._upsert));

const isDrizzleNonAtomic: Trait = (limiter) =>
  has('drizzleClient')(limiter) && writesWith(/\.select\(/)(limiter);

const UNFIT_BACKENDS: readonly [Trait, string][] = [
  [writesWith(/\.client\.incr\(/), 'Memcached, which cannot hand a charge back'],
  [has('_execMulti'), 'a non-atomic limiter, which loses counts when requests race'],
  [isDrizzleNonAtomic, 'a non-atomic limiter, which loses counts when requests race'],
  [writesWith(/\.put\(/), 'etcd, which never resets or removes an expired counter'],
  [has('limiter'), 'a wrapper, which can answer without counting; pass the limiter that it wraps'],
];

/** The memory and cluster limiters keep a counter with `setTimeout`, which ends at 2^31 ms. */
const usesTimers = has('_memoryStorage', '_promises');
/** PostgreSQL and MySQL; and Prisma and Drizzle, whose documented tables are like theirs. */
const has32BitCounts = has('_getCreateTableStmt', 'prismaClient', 'drizzleClient');
const isRedis = has('_incrTtlLuaScript', '_luaScript');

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

  const unfit = UNFIT_BACKENDS.find(([trait]) => trait(limiter));
  if (unfit) throw optionError(`flexibleStore cannot use ${unfit[1]}`);
  if ('insuranceLimiter' in limiter && limiter.insuranceLimiter) {
    throw optionError(
      'an insuranceLimiter hides outages and loses their usage; remove it and use whenStoreFails',
    );
  }
  return {
    maxLifetimeMs: usesTimers(limiter) ? 2 ** 31 - 1000 : Infinity,
    maxCount: has32BitCounts(limiter) ? 2 ** 31 - 1 : Number.MAX_SAFE_INTEGER,
    timeoutMs: isRedis(limiter) ? 250 : 2000,
  };
}

/** Whether the database turned a write down because the count would not fit its column. */
export function isOverflow({ message, cause }: Error): boolean {
  // Drizzle's own message repeats the query, and keeps the database's as its cause.
  return /out of range|unable to fit integer/i.test(`${message} ${String(cause)}`);
}

const NOT_APPLIED_CODES: readonly unknown[] = [
  ...['ECONNREFUSED', 'ENOTFOUND', 'EAI_AGAIN'],
  // PostgreSQL: starting or stopping, out of connections, out of disk, read-only.
  ...['57P03', '53300', '53100', '25006'],
  ...['ER_CON_COUNT_ERROR', 'ER_OPTION_PREVENTS_STATEMENT', 'SQLITE_BUSY'],
];

/** Whether an error shows that the database has not applied the command. */
export function wasNotApplied(error: Error & { code?: unknown }): boolean {
  return (
    NOT_APPLIED_CODES.includes(error.code) ||
    /^Table is not created yet|connection is not (established|ready)$/.test(error.message)
  );
}
