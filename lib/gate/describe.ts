import { parseMaxWait } from '../charging/bucket-selector';
import type { GateLimit } from '../charging/compile-limit';
import type { Cost } from '../charging/cost';
import { FAMILIES } from '../charging/header-options';
import { withImplied } from '../charging/implied-options';
import type { Amount } from '../charging/limit-options';
import { DEFAULT_LEASE } from '../charging/limit-windows';
import type { AlgorithmName } from '../counters/counter';
import { describeSchemas, type SchemaDescription } from '../schemas/describe-schema';
import type { KeyRule } from '../stages/lockout-options';
import { inherit, type CheckedSettings } from './route-settings';
import type { RouteContext } from './route-stages';

/** A gate's configuration as JSON-safe data. `'varies'` stands for a function of the request. */
export interface GateDescription {
  plans: string[];
  buckets: Record<string, string[]>;
  limits: Record<string, LimitDescription>;
  ceilings: Record<string, LimitDescription>;
  lockouts: Record<string, LockoutDescription>;
  /** What holds for a request that matches no route. */
  defaults: RouteDescription;
  /** `routes` in order, then each `gate.route()`, whose `route` is its `label`. */
  routes: (RouteDescription & { route: string | null })[];
  maxUrlBytes: number;
  headers: (typeof FAMILIES)[number][];
  /** Whether the gate obeys `gate.override`. */
  overrides?: true;
}

export type Quantity = number | 'unlimited' | 'varies';

export interface LimitDescription {
  kind: 'rate' | 'quota' | 'concurrent' | 'once';
  /** Of a concurrency limit, its slots. */
  limit: Quantity | Record<string, Quantity>;
  burst?: Quantity | Record<string, Quantity>;
  overage?: Quantity | Record<string, Quantity>;
  /** A concurrency limit has `lease` instead. */
  per?: string;
  lease?: string;
  /** Whether the limit is the sum of each caller's grants. */
  grants?: true;
  /** An IANA name, or `'varies'`. */
  timeZone?: string;
  /** Whether each caller's periods count from an anchor. */
  anchored?: true;
  keep?: string;
  unit?: string;
  spillTo?: string;
  algorithm: AlgorithmName;
  by: 'address' | 'key' | 'key or address';
  code: string;
  shadow: boolean;
  description?: string;
}

export interface LockoutDescription {
  code: string;
  keys: Record<string, { attempts: number; withinSec: number; lockForSec: number }>;
}

export interface RouteDescription {
  /** `null` where a function chooses. */
  bucket: string | null;
  cost: Quantity | Record<string, Quantity>;
  reserve?: Record<string, Quantity>;
  maxWaitMs?: number;
  skip: boolean | 'varies';
  maxBodyBytes?: number | 'empty';
  maxUploadBytes?: number;
  schema?: SchemaDescription;
}

/** What has been added to a gate besides its options' limits. */
export interface Additions {
  readonly routes: { label: string | undefined; settings: CheckedSettings }[];
  readonly ceilings: Map<string, GateLimit>;
  readonly lockouts: Map<string, { code: string; rules: readonly KeyRule[] }>;
}

export function describeGate(gate: RouteContext, added: Additions): GateDescription {
  const { config } = gate;
  const describeLimit = (limit: GateLimit): LimitDescription => {
    const { series } = limit;
    const options = withImplied(limit.options, limit.name);
    const byKey = options.anonymous ? 'key or address' : 'key';
    return {
      kind: limit.kind === 'lifetime' ? 'quota' : limit.kind,
      limit: options.grants
        ? 'varies'
        : quantities((options.concurrent ?? options.limit) as Amount),
      grants: options.grants && true,
      burst: options.burst === undefined ? undefined : quantities(options.burst),
      overage: options.overage === undefined ? undefined : quantities(options.overage),
      per: textOf(options.per),
      lease:
        limit.kind === 'concurrent'
          ? textOf(options.lease ?? DEFAULT_LEASE)
          : textOf(options.lease),
      timeZone: typeof options.timeZone === 'function' ? 'varies' : options.timeZone,
      anchored: options.anchor && true,
      keep: textOf(options.keep),
      spillTo: limit.spillTo,
      unit: limit.unit,
      algorithm: series.algorithm,
      by: config.addresses.areKeyedBy(options.key) ? 'address' : byKey,
      code: limit.code,
      shadow: limit.isShadow,
      description: options.description,
    };
  };
  const description: GateDescription = {
    plans: [...(config.plans?.names ?? [])],
    buckets: mapValues(config.buckets, ({ limits }) => limits.map(({ name }) => name)),
    limits: mapValues(config.limits, describeLimit),
    ceilings: mapValues(added.ceilings, describeLimit),
    lockouts: mapValues(added.lockouts, ({ code, rules }) => ({ code, keys: describeKeys(rules) })),
    defaults: describeRoute(inherit(gate.defaults, gate.defaults)),
    routes: added.routes.map(({ label = null, settings }) => ({
      route: label,
      ...describeRoute(inherit(settings, gate.defaults)),
    })),
    maxUrlBytes: gate.maxUrlBytes,
    headers: FAMILIES.filter((family) => config.format[family]),
    overrides: config.overrides && true,
  };
  return JSON.parse(JSON.stringify(description)) as GateDescription; // Shares nothing with the gate.
}

function describeRoute({
  bucket,
  cost = 1,
  reserve,
  maxWait,
  skip = false,
  cap,
  schema,
}: CheckedSettings): RouteDescription {
  return {
    bucket: typeof bucket === 'string' ? bucket : null,
    cost: quantities(cost),
    reserve: reserve && (quantities(reserve) as Record<string, Quantity>),
    maxWaitMs: parseMaxWait(maxWait, 'maxWait'),
    skip: typeof skip === 'function' ? 'varies' : skip,
    maxBodyBytes: cap?.kind === 'body' ? cap.maxBytes : cap?.kind === 'empty' ? 'empty' : undefined,
    maxUploadBytes: cap?.kind === 'upload' ? cap.maxBytes : undefined,
    schema: schema && describeSchemas(schema),
  };
}

function textOf(length: string | number | undefined): string | undefined {
  return typeof length === 'number' ? `${length}ms` : length;
}

function describeKeys(rules: readonly KeyRule[]): LockoutDescription['keys'] {
  return Object.fromEntries(
    rules.map(({ name, settings: { attempts, withinMs, lockForMs } }) => [
      name,
      { attempts, withinSec: withinMs / 1000, lockForSec: lockForMs / 1000 },
    ]),
  );
}

function quantities(given: Amount | Cost): Quantity | Record<string, Quantity> {
  const quantity = (value: unknown = 1): Quantity =>
    typeof value !== 'number' ? 'varies' : value === Infinity ? 'unlimited' : value;
  return typeof given === 'object' ? mapValues(Object.entries(given), quantity) : quantity(given);
}

function mapValues<T, U>(
  entries: Iterable<[string, T]>,
  change: (value: T) => U,
): Record<string, U> {
  return Object.fromEntries([...entries].map(([name, value]) => [name, change(value)]));
}
