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

/** These keep a counter with `setTimeout`, which fires at once beyond 2^31 ms. */
const TIMER_BACKENDS = /^RateLimiter(Memory|ClusterWorker)$/;

const UNFIT_BACKENDS: readonly [RegExp, string][] = [
  [/^RateLimiterMemcache$/, 'cannot hand a charge back'],
  [/NonAtomic$/, 'loses counts when requests race'],
  [/^RateLimiterEtcd$/, 'never resets or removes an expired counter'],
  [/^RLWrapper/, 'can answer without counting; pass the limiter that it wraps'],
];

/** Throws for a backend that would miscount. Gives the longest that it can keep a counter, in ms. */
export function checkBackend(limiter: FlexibleLimiter): number {
  const methods = ['penalty', 'reward', 'get', 'delete'] as const;
  const isLimiter = methods.every((method) => typeof limiter?.[method] === 'function');
  assertOption(
    isLimiter,
    "flexibleStore's limiter",
    'a single rate-limiter-flexible limiter',
    limiter,
  );

  const classes = classNames(limiter);
  for (const name of classes) {
    const unfit = UNFIT_BACKENDS.find(([pattern]) => pattern.test(name));
    if (unfit) throw optionError(`flexibleStore cannot use ${name}, which ${unfit[1]}`);
  }
  if ('insuranceLimiter' in limiter && limiter.insuranceLimiter) {
    throw optionError(
      'an insuranceLimiter hides outages and loses their usage; remove it and use whenStoreFails',
    );
  }
  return classes.some((name) => TIMER_BACKENDS.test(name)) ? 2 ** 31 - 1000 : Infinity;
}

function classNames(instance: object): string[] {
  const prototype = Object.getPrototypeOf(instance) as object | null;
  return prototype ? [prototype.constructor.name, ...classNames(prototype)] : [];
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
