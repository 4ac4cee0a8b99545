import type { WhenStoreFails } from '../access/store-options';
import type { AlgorithmName } from '../counters/counter';
import type { Instant } from '../counters/instant';
import type { Duration } from '../counters/period';
import type { MaybePromise } from '../support/async';
import type { Callback, GateRequest, GateResponse } from '../support/callback';
import type { Grant } from './grants';
import type { KeyAnswer } from './keys';

/** A whole number or `Infinity`; one for each plan; or a function of the request. */
export type Amount<Plan extends string = string> =
  number | Callback<number> | ([Plan] extends [never] ? never : Readonly<Record<Plan, number>>);

/** A limit on what is spent in a window or from grants, on how many requests run at once, or on repeats. */
export type LimitOptions<Plan extends string = string> = LimitFields<Plan> &
  (
    | {
        /** How much a caller may spend in one window. `Infinity` is unlimited. */
        limit: Amount<Plan>;
        /**
         * The window. Named ones follow the calendar; lengths such as `'15m'` are aligned to the
         * epoch. A day or longer makes this a quota; anything shorter, a rate. `'lifetime'` never
         * resets, as for prepaid credits.
         */
        per: Duration | 'week' | 'month' | 'year' | 'lifetime';
        concurrent?: undefined;
        grants?: undefined;
        once?: undefined;
      }
    | {
        /** How many of a caller's requests may be under way at once. Each holds one slot. */
        concurrent: Amount<Plan>;
        limit?: undefined;
        per?: undefined;
        grants?: undefined;
        once?: undefined;
      }
    | {
        /** The caller's grants, up to 50 live ones. The one that expires first is spent first. */
        grants: Callback<readonly Grant[]>;
        limit?: undefined;
        per?: undefined;
        concurrent?: undefined;
        once?: undefined;
      }
    | {
        /** The request's id, if it has one. A repeat of an id gets a free 409. */
        once: Callback<KeyAnswer | string[]>;
        /** For how long after its first use an id is a repeat. Default: `'24h'`. */
        per?: Duration | 'week';
        limit?: undefined;
        concurrent?: undefined;
        grants?: undefined;
      }
  );

export interface LimitFields<Plan extends string = string> {
  /** Whose counter this is: a string or a number. Beside `limits`, the default for each of them. Default: the client's address. */
  key?: Callback<KeyAnswer>;
  /** Count a request with no `key` by its address. Default: such a request is an error. */
  anonymous?: 'address';
  /** Replaces `error` in this limit's refusal. */
  code?: string;
  /** `'sliding'` and `'token-bucket'` spread the limit over time. Default: `'calendar'`. */
  algorithm?: Exclude<AlgorithmName, 'concurrent'>;
  /** The size of a token bucket: the most that can be spent at once. Default: `limit`. */
  burst?: Amount<Plan>;
  /** How much more than `limit` is admitted, to be invoiced apart. Default: none. */
  overage?: Amount<Plan>;
  /** The IANA zone whose midnight starts days and months. Default: UTC. */
  timeZone?: string | Callback<string>;
  /** The moment from which a caller's months, or runs of days, are counted. */
  anchor?: Callback<Instant>;
  /** How long after its end a window can be read by `gate.usage(caller, { at })`. Default: not at all. */
  keep?: Duration;
  /** How long a slot or a hold outlives a process that stops renewing it. Default: `'30s'`. */
  lease?: Duration;
  /** What is counted, such as `'tokens'`. Limits of one unit share their amounts, and have own headers. */
  unit?: string;
  /** The name of the limit that takes what this one has no room for. */
  spillTo?: string;
  /** Asked when the answer leaves. If it gives true, this limit and its chain hand the request's cost back. */
  refundWhen?(req: GateRequest, res: GateResponse): MaybePromise<boolean>;
  /** The percentages of a quota at which `threshold` is emitted. Default: `[80, 100]`. */
  thresholds?: readonly number[];
  /** Replaces the gate's. A `'lifetime'` limit's default is `'deny'`, unless the gate's is `'allow'`. */
  whenStoreFails?: WhenStoreFails;
  /** Count and emit `shadowRefused`, but refuse nobody and send no headers. Default: false. */
  shadow?: boolean;
  /**
   * On Redis Cluster, what places the counter, so that it can share a slot with another limit's.
   * It must always be the same for one key. Default: the key.
   */
  shardBy?: Callback<string | number>;
  /** The name under which counts and overrides are stored, so that a rename keeps them. Default: the limit's. */
  storedAs?: string;
  /** A few words for the limits page, such as "Shared by all keys of an account". */
  description?: string;
}

/** All but `whenStoreFails`, which is the gate's own where it stands at the top level. */
export const LIMIT_FIELDS = [
  'limit',
  'per',
  'concurrent',
  'grants',
  'once',
  'key',
  'anonymous',
  'code',
  'algorithm',
  'burst',
  'overage',
  'timeZone',
  'anchor',
  'keep',
  'lease',
  'unit',
  'spillTo',
  'refundWhen',
  'thresholds',
  'shadow',
  'shardBy',
  'storedAs',
  'description',
] as const satisfies readonly (keyof LimitOptions)[];
