import type { FrameworkRequest, Middleware } from '../http/middleware';
import { assertOption, isRecord } from '../support/options';
import type { RouteSettings } from './route-settings';
import { RouteTable } from './route-table';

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
): Middleware {
  assertOption(isRecord(routes), 'routes', "an object of settings by 'METHOD /path'", routes);
  const table = new RouteTable<Middleware>();
  for (const [key, settings] of Object.entries(routes)) table.add(key, compile(settings, key));
  if (Object.keys(routes).length === 0) return otherwise;
  return function quotagate(req: FrameworkRequest, res, next) {
    const found = table.find(req);
    if (found === undefined) return otherwise(req, res, next);
    req.params = { ...req.params, ...found.params }; // For schemas and callbacks; Express resets it.
    found.value(req, res, next);
  };
}
