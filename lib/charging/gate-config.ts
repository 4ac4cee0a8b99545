import { StoreAccess } from '../access/store-access';
import { addressesFor, type AddressOptions } from '../addresses/client-address';
import { Limiter } from '../limiter/limiter';
import { Overrides } from '../limiter/overrides';
import { Waiting } from '../limiter/waiting';
import { Emitter } from '../support/emitter';
import { optionError, show } from '../support/errors';
import { assertOption } from '../support/options';
import type { Bucket } from './bucket';
import { REFUSAL_FIELDS, refusalOptionsOf, type RefusalOptions } from './build-refusal';
import type { GateLimit, LimitContext } from './compile-limit';
import { namesWithCost } from './cost';
import {
  compileBuckets,
  compileLimits,
  COUNTING_FIELDS,
  type CountingOptions,
  type LimitsOptions,
} from './counting-options';
import { EVENT_NAMES, type Events } from './events';
import { compileFormat, type HeaderFormat, type HeaderOptions } from './header-options';
import type { UpgradeHint } from './limit-refusal';
import { Plans } from './plans';

/** The options that a gate and a `meter` have in common. */
export type ConfigOptions<
  LimitName extends string = string,
  BucketName extends string = string,
  Plan extends string = string,
  Given extends string = string,
> = LimitsOptions<LimitName, NoInfer<Plan>> &
  CountingOptions<LimitName, BucketName, Plan, Given> &
  HeaderOptions<NoInfer<LimitName>> &
  AddressOptions &
  RefusalOptions;

export const CONFIG_FIELDS = [...COUNTING_FIELDS, 'headers', 'ipv6Subnet', ...REFUSAL_FIELDS];

/** Those options, checked. A ceiling has a copy of its gate's, with buckets of its own. */
export interface GateConfig extends LimitContext {
  readonly kind: 'gate' | 'ceiling' | 'meter';
  readonly limiter: Limiter;
  readonly waiting: Waiting;
  readonly overrides: Overrides | undefined;
  readonly events: Events;
  readonly limits: ReadonlyMap<string, GateLimit>;
  /** The limits that have a cost. */
  readonly costNames: readonly string[];
  readonly buckets: ReadonlyMap<string, Bucket>;
  /** The bucket that needs no choosing, because there is no other. */
  readonly onlyBucket: string | undefined;
  readonly upgradeHint: UpgradeHint | undefined;
  readonly refusalOptions: RefusalOptions | undefined;
  readonly format: HeaderFormat;
}

export function compileConfig(options: ConfigOptions, kind: GateConfig['kind']): GateConfig {
  const { upgradeHint, overrides = false } = options;
  assertOption(typeof overrides === 'boolean', 'overrides', 'true or false', overrides);
  const isHint = ['undefined', 'string', 'function'].includes(typeof upgradeHint);
  assertOption(isHint, 'upgradeHint', 'text or a function of the plan', upgradeHint);
  const events: Events = new Emitter(EVENT_NAMES);
  const store = new StoreAccess(options, events);
  const plans = (options.plans ?? options.plan) && new Plans(options.plans, options.plan);
  const context = { store, plans, addresses: addressesFor(options) };
  const limits = compileLimits(options, context);
  checkStoredNames([...limits.values()]);
  const buckets = compileBuckets(limits, context, options.buckets);
  const limiter = new Limiter(store);
  const waiting = new Waiting(limiter, store.now);
  for (const event of ['override', 'adjusted'] as const) events.on(event, () => waiting.wakeAll());
  return {
    ...context,
    kind,
    limiter,
    waiting,
    overrides: overrides ? new Overrides(store) : undefined,
    events,
    limits,
    costNames: namesWithCost(limits),
    buckets,
    onlyBucket: buckets.size === 1 ? [...buckets.keys()][0] : undefined,
    upgradeHint,
    refusalOptions: refusalOptionsOf(options),
    format: compileFormat(options),
  };
}

/** Two limits with one stored name would share their counts and overrides. */
export function checkStoredNames(limits: readonly GateLimit[]): void {
  const names = new Map<string, string>();
  for (const { name, storedAs } of limits) {
    if (names.has(storedAs)) {
      const problem = `${show(names.get(storedAs))} and ${show(name)} are both stored as ${show(storedAs)}`;
      throw optionError(`${problem}; give the newer one a storedAs of its own`);
    }
    names.set(storedAs, name);
  }
}
