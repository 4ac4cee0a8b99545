import type { IncomingMessage } from 'node:http';
import type { Middleware } from '../http/middleware';
import type { GateEvents, Listener } from '../limits/events';
import type { Usage } from '../limits/usage';
import type { BodyOptions } from '../stages/body-options';
import type { CheckpointOptions } from '../stages/checkpoint';
import type { Lockout } from '../stages/lockout';
import type { LockoutOptions } from '../stages/lockout-options';
import type { Size } from '../support/size';
import type { CeilingOptions } from './ceiling';
import type { GateDescription } from './describe';
import type { RouteSettings } from './route-settings';

/** The names are inferred, so that a misspelt one does not compile. `Given` is what `plan` gives. */
export type GateOptions<
  LimitName extends string = string,
  Bucket extends string = string,
  Plan extends string = string,
  Given extends string = string,
> = CheckpointOptions<LimitName, Bucket, Plan, Given> &
  RouteSettings<NoInfer<LimitName>, NoInfer<Bucket>> &
  BodyOptions & {
    /**
     * Settings by `'METHOD /path'`, or by `'/path'` for any method. Paths are in Express 5's syntax
     * and relative to where the gate is mounted. The first match wins.
     */
    routes?: Record<string, RouteSettings<NoInfer<LimitName>, NoInfer<Bucket>>>;
    /** The longest path and query together. Default: `'16kb'`. */
    maxUrl?: Size;
  };

/** Middleware for a whole app, and the source of middleware for its parts. */
export interface Gate<
  LimitName extends string = string,
  Bucket extends string = string,
  Plan extends string = string,
> extends Middleware {
  /**
   * The gate with settings for one route. After `app.use(gate)` it can add a schema, a smaller cap
   * or a cost. `label`, such as `'POST /pages'`, names the route in `describe()`.
   */
  route(settings?: RouteSettings<LimitName, Bucket> & { label?: string }): Middleware;
  /** Counts every request that reaches it, valid or not. It is silent until it refuses. */
  ceiling(options: CeilingOptions<Plan>): Middleware;
  /** Locks keys out after repeated failures, such as wrong secrets. */
  lockout<KeyName extends string>(name: string, options: LockoutOptions<KeyName>): Lockout<KeyName>;
  /** The caller's usage, at no cost. A limit whose key this request lacks is left out. */
  usage(req: IncomingMessage): Promise<Usage<LimitName>>;
  /** Clears one caller's counter, by key or by address. A ceiling is named as `{ ceiling }`. */
  reset(limit: LimitName | { ceiling: string }, key: string | number): Promise<void>;
  on<Name extends keyof GateEvents>(event: Name, listener: Listener<Name>): this;
  off<Name extends keyof GateEvents>(event: Name, listener: Listener<Name>): this;
  /** The configuration as plain data. */
  describe(): GateDescription;
  /** Its namespace in the store, if it was given one. */
  readonly gateName: string | undefined;
  readonly isStoreDown: boolean;
}
