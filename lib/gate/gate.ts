import type { ChargeSettings } from '../charging/bucket-selector';
import type { TrueCosts } from '../charging/cost';
import type { GateEvents, Listener } from '../charging/events';
import type { ConfigOptions } from '../charging/gate-config';
import type { LimitOptions } from '../charging/limit-options';
import type { Instant } from '../counters/instant';
import type { Usage } from '../limiter/usage';
import type { Caller } from '../operator/arguments';
import type { LimitRef, OperatorCalls } from '../operator/calls';
import type { Schemas } from '../schemas/schema';
import type { Lockout } from '../stages/lockout';
import type { LockoutOptions } from '../stages/lockout-options';
import type { SchemaOptions } from '../stages/validate';
import type { Middleware } from '../support/middleware';
import type { Refusal } from '../support/refusal';
import type { Size } from '../support/size';
import type { GateDescription } from './describe';
import type { RouteSettings } from './route-settings';
import type { KnownFields, RouteMiddleware } from './route-types';

export type { Caller, LimitRef };

/** The names are inferred, so that a misspelt one does not compile. `Given` is what `plan` gives. */
export type GateOptions<
  LimitName extends string = string,
  Bucket extends string = string,
  Plan extends string = string,
  Given extends string = string,
> = ConfigOptions<LimitName, Bucket, Plan, Given> &
  RouteSettings<NoInfer<LimitName>, NoInfer<Bucket>> &
  SchemaOptions & {
    /**
     * Settings by `'METHOD /path'`, or by `'/path'` for any method. Paths are in Express 5's syntax
     * and relative to where the gate is mounted. The first match wins.
     */
    routes?: Record<string, RouteSettings<NoInfer<LimitName>, NoInfer<Bucket>>>;
    /** The longest path and query together. Default: `'16kb'`. */
    maxUrl?: Size;
  };

export type CeilingOptions<Plan extends string = string> = LimitOptions<Plan> &
  Pick<ChargeSettings, 'skip' | 'maxWait'> & {
    /** Names its counters. No other limit or ceiling of the gate may have it. */
    name: string;
  };

export interface UsageOptions {
  /** Reads the windows that held this moment, of the limits that still keep them. Default: now. */
  at?: Instant;
}

/** Each defaults to the gate's. */
export type ChargeOptions<LimitName extends string = string, Bucket extends string = string> = Omit<
  ChargeSettings<LimitName, Bucket>,
  'skip'
> & {
  /** Ends a wait. The call then rejects with the signal's reason, and nothing is charged. */
  signal?: AbortSignal;
};

export interface CloseOptions {
  /** How long to wait for a store that is down. Default: 25,000. */
  timeoutMs?: number;
}

/** What came of `gate.charge`. `refusal` is the one that HTTP would send. */
export type DirectCharge<LimitName extends string = string> = (
  | { readonly ok: true; readonly refusal?: undefined }
  | { readonly ok: false; readonly refusal: Refusal }
) & {
  /** As `usageOf(req)`. */
  readonly usage: Usage<LimitName>;
  /** Hands the charge back, and ends its slots and holds. */
  refund(): Promise<void>;
  /** As `settle(req, costs)`. */
  settle(costs: TrueCosts<LimitName>): Promise<Usage<LimitName>>;
  /** Ends its slots and holds, which are otherwise held for as long as this process runs. */
  release(): Promise<void>;
};

/** Middleware for a whole app, and the source of middleware for its parts. */
export interface Gate<
  LimitName extends string = string,
  Bucket extends string = string,
  Plan extends string = string,
>
  extends Middleware, OperatorCalls<LimitName> {
  /**
   * The gate with settings for one route. After `app.use(gate)` it can add a schema, a smaller cap
   * or a cost. `label`, such as `'POST /pages'`, names the route in `describe()`. Standard Schemas
   * give their types to `req.body`, `req.query` and `req.params` in the route's handlers.
   */
  route<const S extends Schemas>(
    settings?: Omit<RouteSettings<LimitName, Bucket>, 'schema'> & {
      label?: string;
      schema?: S & KnownFields<S>;
    },
  ): RouteMiddleware<S>;
  /** Counts every request that reaches it, valid or not. It is silent until it refuses. */
  ceiling(options: CeilingOptions<Plan>): Middleware;
  /** Locks keys out after repeated failures, such as wrong secrets. */
  lockout<KeyName extends string>(name: string, options: LockoutOptions<KeyName>): Lockout<KeyName>;
  /** Charges a job or a message as a request would be. A refusal resolves; a fault rejects. */
  charge(
    caller: Caller,
    options?: ChargeOptions<LimitName, Bucket>,
  ): Promise<DirectCharge<LimitName>>;
  /** The caller's usage, at no cost. A limit whose key this caller lacks is left out. */
  usage(caller: Caller, options?: UsageOptions): Promise<Usage<LimitName>>;

  /** Asks the store now. Gives the gate's time in epoch ms, or rejects if the store is down. */
  ping(): Promise<number>;
  on<Name extends keyof GateEvents>(event: Name, listener: Listener<Name>): this;
  off<Name extends keyof GateEvents>(event: Name, listener: Listener<Name>): this;
  /**
   * Ends waits, slots and holds, writes what an outage left unwritten, and ends the connections that
   * the store opened. It waits a bounded time, and rejects if usage would be lost.
   */
  close(options?: CloseOptions): Promise<void>;
  /** The configuration as plain data. */
  describe(): GateDescription;
  /** Its namespace in the store, if it was given one. */
  readonly gateName: string | undefined;
  readonly isStoreDown: boolean;
}
