import type { AlgorithmName } from '../../counters/counter';
import type { Duration } from '../../counters/period';
import type { Callback } from '../../support/callback';
import type { KeyAnswer } from './keys';

/** A whole number or `Infinity`; one for each plan; or a function of the request. */
export type Amount<Plan extends string = string> =
  number | Callback<number> | ([Plan] extends [never] ? never : Readonly<Record<Plan, number>>);

export interface LimitOptions<Plan extends string = string> {
  /** How much a caller may spend in one window. `Infinity` is unlimited. */
  limit: Amount<Plan>;
  /**
   * The window. Named ones follow the UTC calendar; lengths such as `'15m'` are aligned to the
   * epoch. A day or longer makes this a quota; anything shorter, a rate.
   */
  per: Duration | 'month';
  /** Whose counter this is: a string or a number. Default: the client's address. */
  key?: Callback<KeyAnswer>;
  /** Count a request with no `key` by its address. Default: such a request is an error. */
  anonymous?: 'address';
  /** Replaces `error` in this limit's 429. */
  code?: string;
  /** `'sliding'` and `'token-bucket'` spread the limit over time. Default: `'calendar'`. */
  algorithm?: AlgorithmName;
  /** The size of a token bucket: the most that can be spent at once. Default: `limit`. */
  burst?: Amount<Plan>;
  /** Count and emit `shadowRefused`, but refuse nobody and send no headers. Default: false. */
  shadow?: boolean;
  /**
   * On Redis Cluster, what places the counter, so that it can share a slot with another limit's.
   * It must always be the same for one key. Default: the key.
   */
  shardBy?: Callback<string | number>;
  /** A few words for the limits page, such as "Shared by all keys of an account". */
  description?: string;
}

export const LIMIT_FIELDS = [
  'limit',
  'per',
  'key',
  'anonymous',
  'code',
  'algorithm',
  'burst',
  'shadow',
  'shardBy',
  'description',
] as const satisfies readonly (keyof LimitOptions)[];
