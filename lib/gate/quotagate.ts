import type { StoreAccess } from '../access/store-access';
import { Bucket } from '../charging/bucket';
import { BucketSelector } from '../charging/bucket-selector';
import { compileLimit } from '../charging/compile-limit';
import {
  checkStoredNames,
  compileConfig,
  CONFIG_FIELDS,
  type GateConfig,
} from '../charging/gate-config';
import { runGate } from '../http/run-gate';
import { operatorCalls } from '../operator/calls';
import { ping } from '../operator/ping';
import { DEFAULT_MAX_URL } from '../stages/limit-url';
import { lockoutStage } from '../stages/lockout';
import { compileKeyRules } from '../stages/lockout-options';
import { chargeRequest } from '../stages/meter';
import { SCHEMA_OPTION_FIELDS, validate } from '../stages/validate';
import { optionError, show, showAll } from '../support/errors';
import type { Middleware } from '../support/middleware';
import { assertOption, checkFields, isRecord, isWhole } from '../support/options';
import { parseSize } from '../support/size';
import { describeGate, type Additions } from './describe';
import { directCalls } from './direct';
import { dispatch } from './dispatch';
import type { CloseOptions, Gate, GateOptions } from './gate';
import { checkSettings, ROUTE_FIELDS, type RouteSettings } from './route-settings';
import { compileRoute, type RouteContext } from './route-stages';

/** Within the 30 s that container platforms usually allow between SIGTERM and SIGKILL. */
const CLOSE_TIMEOUT_MS = 25_000;

const GATE_FIELDS = [
  ...CONFIG_FIELDS,
  ...ROUTE_FIELDS,
  ...SCHEMA_OPTION_FIELDS,
  'routes',
  'maxUrl',
];

const stores = new WeakMap<Gate, StoreAccess>();

/** Makes a gate. A wrong option throws here, and names the fix. */
export function quotagate<
  LimitName extends string = 'default',
  BucketName extends string = 'default',
  Plan extends string = never,
  Given extends string = never,
>(options: GateOptions<LimitName, BucketName, Plan, Given>): Gate<LimitName, BucketName, Plan>;
export function quotagate(options: GateOptions): Gate {
  const context = compileContext(options);
  const { config, defaults } = context;
  const added: Additions = { routes: [], ceilings: new Map(), lockouts: new Map() };

  function addRoute(given: RouteSettings, label: string | undefined): Middleware {
    const where = label === undefined ? 'gate.route()' : `route ${show(label)}`;
    checkFields(given, ROUTE_FIELDS, where);
    const settings = checkSettings(given, `${where}: `);
    const route = compileRoute(settings, context, `${where}: `);
    added.routes.push({ label, settings });
    return route;
  }

  function middlewareFor(routes: Record<string, RouteSettings>): Middleware {
    assertOption(isRecord(routes), 'routes', "an object of settings by 'METHOD /path'", routes);
    const otherRoutes = compileRoute(checkSettings({}, ''), context, '');
    if (Object.keys(routes).length === 0) return otherRoutes;
    return dispatch(routes, addRoute, otherRoutes, context);
  }

  const gate = middlewareFor(options.routes ?? {}) as Gate;
  const members: Omit<Gate, 'isStoreDown'> = {
    gateName: options.name,
    ...directCalls(config, defaults),
    ...operatorCalls(config, added.ceilings),
    describe: () => describeGate(context, added),
    close: (closeOptions) => close(config, closeOptions),

    route: ({ label, ...settings } = {}) => addRoute(settings, label),

    ceiling({ name, skip, maxWait, ...fields }) {
      checkUnused(name, config.limits, added.ceilings);
      const given: Record<string, unknown> = fields;
      const unfit = ['spillTo', 'grants', 'once'].find((field) => given[field] !== undefined);
      if (unfit) throw optionError(`a ceiling cannot have ${unfit}`);
      const limit = compileLimit(name, fields, config);
      checkStoredNames([...config.limits.values(), ...added.ceilings.values(), limit]);
      const buckets = new Map([[name, new Bucket(name, [limit], config)]]);
      const own: GateConfig = { ...config, kind: 'ceiling', buckets };
      const selector = new BucketSelector(
        own,
        { bucket: name, skip, maxWait },
        `ceiling ${show(name)}: `,
      );
      added.ceilings.set(name, limit);
      return runGate(own, selector, chargeRequest);
    },

    lockout(name, lockoutOptions) {
      checkUnused(name, added.lockouts);
      const rules = compileKeyRules(name, lockoutOptions);
      const { code = 'api_key_locked' } = lockoutOptions;
      added.lockouts.set(name, { code, rules });
      return lockoutStage(name, rules, { ...lockoutOptions, code }, config);
    },

    ping: () => ping(config.store),

    on: (event, listener) => (config.events.on(event, listener), gate),
    off: (event, listener) => (config.events.off(event, listener), gate),
  };
  stores.set(gate, config.store);
  // `Object.assign`, or a getter of its own, would make V8 keep the gate as a dictionary, which
  // slows each of Express's calls to it.
  const isStoreDown = { enumerable: true, get: isOwnStoreDown };
  return Object.defineProperties(gate, {
    ...Object.getOwnPropertyDescriptors(members),
    isStoreDown,
  });
}

function isOwnStoreDown(this: Gate): boolean | undefined {
  return stores.get(this)?.isDown;
}

function compileContext(options: GateOptions): RouteContext {
  checkFields(options, GATE_FIELDS, 'the options');
  const config = compileConfig(options, 'gate');
  const bucket = options.bucket ?? config.onlyBucket;
  if (bucket === undefined) {
    const names = showAll(config.buckets.keys());
    throw optionError(`with several buckets, set bucket to the one for most requests: ${names}`);
  }
  const validateOptions = Object.fromEntries(
    SCHEMA_OPTION_FIELDS.map((field) => [field, options[field]]),
  );
  validate({}, validateOptions); // They are checked even where no route needs them yet.
  return {
    config,
    defaults: checkSettings({ ...options, bucket }, ''),
    maxUrlBytes: parseSize(options.maxUrl ?? DEFAULT_MAX_URL, 'maxUrl'),
    validateOptions,
  };
}

async function close(config: GateConfig, options: CloseOptions = {}): Promise<void> {
  checkFields(options, ['timeoutMs'], "gate.close's options");
  const { timeoutMs = CLOSE_TIMEOUT_MS } = options;
  assertOption(isWhole(timeoutMs), 'timeoutMs', 'a whole number from 0', timeoutMs);
  config.waiting.close();
  config.overrides?.close();
  const startMs = performance.now();
  await config.limiter.endLeases();
  await config.store.close(timeoutMs - (performance.now() - startMs));
}

function checkUnused(name: string, ...taken: ReadonlyMap<string, unknown>[]): void {
  if (!taken.some((names) => names.has(name))) return;
  throw optionError(`this gate already has ${show(name)}; choose another name, or reuse that one`);
}
