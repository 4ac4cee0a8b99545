import { BucketSelector } from '../charging/bucket-selector';
import { refuse } from '../http/refuse';
import { runGate } from '../http/run-gate';
import { AMBIGUOUS, RouteTable } from '../routes/route-table';
import type { FrameworkRequest, Middleware } from '../support/middleware';
import type { RefusalReason } from '../support/refusal';
import { covers } from './covers';
import { checkSettings, inherit, type CheckedSettings, type RouteSettings } from './route-settings';
import type { RouteContext } from './route-stages';

interface Route {
  readonly settings: RouteSettings;
  readonly run: Middleware;
}

const NO_INPUT_CHECKS = { cap: undefined, schema: undefined };

const INVALID_PATH: RefusalReason = {
  status: 400,
  error: 'invalid_path',
  message:
    'The path can be read in more than one way. ' +
    'Send it as documented, in the same case, with no extra slashes, dot segments or escapes.',
};

const refusePath: Middleware = (req, res, next) => refuse(req, res, next, INVALID_PATH);

/**
 * Sends each request to the stages of its entry in `routes`.
 *
 * @param compile Gives the stages for an entry.
 * @param otherwise The stages for a request that has no entry.
 */
export function dispatch(
  routes: Record<string, RouteSettings>,
  compile: (settings: RouteSettings, key: string) => Middleware,
  otherwise: Middleware,
  { config, defaults }: RouteContext,
): Middleware {
  const inFull = (route?: Route): CheckedSettings =>
    inherit(checkSettings(route?.settings ?? {}, ''), defaults);
  const forFile = (route?: Route): CheckedSettings => ({ ...inFull(route), ...NO_INPUT_CHECKS });
  const chargeOf = (route?: Route): CheckedSettings => ({ ...forFile(route), stages: [] });
  const table = new RouteTable<Route>({
    covers: (a, b) => covers(inFull(a), inFull(b)),
    coversFile: (a, b) => covers(forFile(a), forFile(b)),
    isDiscounted: (route) =>
      covers(chargeOf(), chargeOf(route)) && !covers(chargeOf(route), chargeOf()),
    // Tracing tools wrap each handler, and copy its properties to the wrapper.
    isGate: (handle) => Reflect.get(handle, 'describe') === Reflect.get(quotagate, 'describe'),
  });
  for (const [key, settings] of Object.entries(routes)) {
    table.add(key, { settings, run: compile(settings, key) });
  }
  const ambiguous = runGate(config, new BucketSelector(config, defaults), refusePath, refusePath);

  const quotagate: Middleware = (req: FrameworkRequest, res, next) => {
    const found = table.find(req);
    if (found === undefined) return otherwise(req, res, next);
    if (found === AMBIGUOUS) return ambiguous(req, res, next);
    const { entry, texts } = found;
    // For schemas and callbacks. Express gives each layer new `params`, and Connect has none.
    entry.pattern.fill(
      (Reflect.get(req, 'params') ?? (req.params = {})) as Record<string, unknown>,
      texts,
    );
    entry.value.run(req, res, next);
  };
  return quotagate;
}
