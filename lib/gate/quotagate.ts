import type { FrameworkRequest, Middleware } from '../http/middleware';
import { compileLimit, type Limit } from '../limits/limit';
import { bodyTimeoutOf } from '../stages/body-options';
import { CHECKPOINT_FIELDS, compileCheckpoint } from '../stages/checkpoint';
import { DEFAULT_MAX_URL } from '../stages/limit-url';
import { lockoutStage } from '../stages/lockout';
import { compileKeyRules } from '../stages/lockout-options';
import { onlyBucket } from '../stages/tariffs';
import { optionError, show, showAll } from '../support/errors';
import { checkChoice, checkFields, assertOption, isRecord } from '../support/options';
import { parseSize } from '../support/size';
import { compileCeiling } from './ceiling';
import { describeGate, type Additions } from './describe';
import type { Gate, GateOptions } from './gate';
import { compileRoute, type GateContext } from './route';
import { checkSettings, ROUTE_FIELDS, type RouteSettings } from './route-settings';
import { RouteTable } from './route-table';
import { usageReader } from './usage';

const GATE_FIELDS = [...CHECKPOINT_FIELDS, ...ROUTE_FIELDS, 'routes', 'maxUrl', 'bodyTimeoutMs'];

/** Makes a gate. A wrong option throws here, and names the fix. */
export function quotagate<
  LimitName extends string = 'default',
  Bucket extends string = 'default',
  Plan extends string = never,
  Given extends string = never,
>(options: GateOptions<LimitName, Bucket, Plan, Given>): Gate<LimitName, Bucket, Plan>;
export function quotagate(options: GateOptions): Gate {
  const context = compileContext(options);
  const { checkpoint } = context;
  const { meter } = checkpoint;
  const added: Additions = { routes: [], ceilings: new Map(), lockouts: new Map() };

  function addRoute(settings: RouteSettings, label: string | undefined): Middleware {
    const where = label === undefined ? 'gate.route()' : `route ${show(label)}`;
    checkFields(settings, ROUTE_FIELDS, where);
    const terms = checkSettings(settings, meter, `${where}: `);
    added.routes.push({ label, terms });
    return compileRoute(terms, context, `${where}: `);
  }

  const otherRoutes = compileRoute({ cap: undefined }, context, '');
  const table = new RouteTable<Middleware>();
  const { routes = {} } = options;
  assertOption(isRecord(routes), 'routes', "an object of settings by 'METHOD /path'", routes);
  for (const [key, settings] of Object.entries(routes)) table.add(key, addRoute(settings, key));

  const handle: Middleware = function quotagate(req: FrameworkRequest, res, next) {
    const found = table.find(req);
    if (found === undefined) return otherRoutes(req, res, next);
    req.params = { ...req.params, ...found.params }; // For schemas and callbacks; Express resets it.
    found.value(req, res, next);
  };

  const gate: Gate = Object.assign(handle, {
    gateName: options.name,
    isStoreDown: false,
    usage: usageReader(meter),
    describe: () => describeGate(context, added),

    route: ({ label, ...settings } = {}) => addRoute(settings, label),

    ceiling({ name, ...fields }) {
      checkUnused(name, meter.limits, added.ceilings);
      const limit = compileLimit(name, fields, meter);
      added.ceilings.set(name, limit);
      return compileCeiling(limit, checkpoint);
    },

    lockout(name, lockoutOptions) {
      checkUnused(name, added.lockouts);
      const rules = compileKeyRules(name, lockoutOptions);
      const { code = 'api_key_locked', failed } = lockoutOptions;
      added.lockouts.set(name, { code, rules });
      return lockoutStage(name, rules, { code, failed }, checkpoint);
    },

    async reset(limit, key) {
      const limits = new Map([...meter.limits, ...added.ceilings]);
      const name = isRecord(limit) ? limit.ceiling : limit;
      checkChoice(name, [...limits.keys()], 'the limit to reset');
      await meter.reset(limits.get(name) as Limit, key);
    },

    on(event, listener) {
      meter.events.on(event, listener);
      return gate;
    },

    off(event, listener) {
      meter.events.off(event, listener);
      return gate;
    },
  } satisfies Pick<Gate, keyof Gate>);
  return Object.defineProperty(gate, 'isStoreDown', { get: () => meter.books.isDown });
}

function compileContext(options: GateOptions): GateContext {
  checkFields(options, GATE_FIELDS, 'the options');
  const checkpoint = compileCheckpoint(options);
  const { meter } = checkpoint;
  const bucket = options.bucket ?? onlyBucket(meter);
  if (bucket === undefined) {
    const names = showAll(meter.buckets.keys());
    throw optionError(`with several buckets, set bucket to the one for most requests: ${names}`);
  }
  return {
    checkpoint,
    defaults: checkSettings({ ...options, bucket }, meter, ''),
    maxUrlBytes: parseSize(options.maxUrl ?? DEFAULT_MAX_URL, 'maxUrl'),
    bodyTimeoutMs: bodyTimeoutOf(options),
  };
}

function checkUnused(name: string, ...taken: ReadonlyMap<string, unknown>[]): void {
  if (!taken.some((names) => names.has(name))) return;
  throw optionError(`this gate already has ${show(name)}; choose another name, or reuse that one`);
}
