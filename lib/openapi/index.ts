import type { RouteSettings } from '../gate/route-settings';
import { asError } from '../support/async';
import { optionError } from '../support/errors';
import { assertOption, checkChoice, checkFields } from '../support/options';
import { OpenApiDocument, type Operation } from './document';
import { settingsOf } from './extension';
import { inMatchingOrder, routeOf, type Route } from './paths';
import { schemasOf } from './request';

export interface RoutesFromOptions {
  /** What goes before each of the document's paths. Default: the first server's path. */
  basePath?: string;
  /** What becomes of a body's fields that the document does not name. Default: `'allow'`. */
  unknownFields?: 'refuse' | 'allow';
}

/**
 * The route table for a parsed, single-file OpenAPI 3.0 or 3.1 document. Whatever in it cannot be
 * checked throws here, naming the operation and the place.
 */
export function routesFrom<LimitName extends string = never, Bucket extends string = never>(
  document: object,
  options: RoutesFromOptions = {},
): Record<string, RouteSettings<LimitName, Bucket>> {
  checkFields(options, ['basePath', 'unknownFields'], "routesFrom's options");
  const { basePath, unknownFields = 'allow' } = options;
  const isPath =
    basePath === undefined || (typeof basePath === 'string' && /^(\/|$)/.test(basePath));
  assertOption(isPath, 'basePath', "a path such as '/v1', or ''", basePath);
  checkChoice(unknownFields, ['refuse', 'allow'], 'unknownFields');

  const api = new OpenApiDocument(document);
  const routes = new Map<string, Route & { operations: Operation[] }>();
  for (const operation of api.operations()) {
    naming(operation, () => {
      const route = routeOf(operation, basePath);
      const same = routes.get(route.outline);
      if (same === undefined) routes.set(route.outline, { ...route, operations: [operation] });
      else if (same.key === route.key) same.operations.push(operation);
      else throw new Error(`it matches the same requests as ${same.operations[0].name}; keep one`);
    });
  }
  const entries = inMatchingOrder([...routes.values()]).map(({ key, operations }) =>
    naming(operations[0], () => {
      const schema = { ...schemasOf(operations, api), unknownFields };
      return [key, { schema, ...settingsOf(operations, schema) }] as const;
    }),
  );
  return Object.fromEntries(entries) as Record<string, RouteSettings<LimitName, Bucket>>;
}

function naming<T>({ name }: Operation, work: () => T): T {
  try {
    return work();
  } catch (error) {
    const cause = asError(error).message.replace(/^quotagate: /, '');
    throw optionError(`the OpenAPI operation ${name} cannot be used: ${cause}`);
  }
}
