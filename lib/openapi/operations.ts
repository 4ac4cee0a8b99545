import { METHODS } from 'node:http';
import type { Location } from '../schemas/json/references';
import type { Located, OpenApiDocument } from './document';

export interface Operation {
  /** Such as `GET /pets/{id}`. */
  readonly name: string;
  readonly method: string;
  readonly path: string;
  readonly entry: Located;
  /** Its path's object, and then each object that a `$ref` there leads to. */
  readonly pathItems: readonly Located[];
  /** Those nearest to it: its own, its path's or the document's. */
  readonly servers: readonly Located[];
}

/** Does an operation's work, unless it is left out. If that fails, notes why and gives nothing. */
export type TryOperation = <T>(name: string, work: () => T) => T | undefined;

const METHOD_FIELDS = [
  'get',
  'put',
  'post',
  'delete',
  'options',
  'head',
  'patch',
  'trace',
  'query',
];

export function operationsIn(api: OpenApiDocument, attempt: TryOperation): Operation[] {
  const paths = attempt('#/paths', () => api.child(api.root, 'paths'));
  if (paths === undefined) return [];
  return Object.keys(paths.source)
    .filter((path) => !path.startsWith('x-'))
    .flatMap((path) => {
      // A path whose own `$ref` is broken shows no methods, so it goes by its name alone.
      const found = attempt(path, () => {
        const pathItems = api.layers(paths, path);
        return { pathItems, methods: methodsIn(pathItems, api) };
      });
      if (found === undefined) return [];
      const { pathItems, methods } = found;
      return [...methods].flatMap(([method, [holder, field]]) => {
        const name = `${method} ${path}`;
        const operation = attempt(name, () => {
          const entry = api.child(holder, field);
          // Node itself refuses a request whose method it does not know.
          if (entry === undefined || !METHODS.includes(method)) return undefined;
          const lists = [entry, ...pathItems, api.root].map((it) => api.children(it, 'servers'));
          const servers = lists.find((list) => list.length > 0) ?? [];
          return { name, method, path, entry, pathItems, servers };
        });
        return operation ?? [];
      });
    });
}

/** Where each method's operation is written. One beside a `$ref` replaces the one behind it. */
function methodsIn(
  pathItems: readonly Located[],
  api: OpenApiDocument,
): Map<string, [holder: Location, field: string]> {
  const methods = new Map<string, [Location, string]>();
  for (const item of pathItems.toReversed()) {
    for (const field of METHOD_FIELDS) {
      if (field in item.source) methods.set(field.toUpperCase(), [item, field]);
    }
    const more = api.child(item, 'additionalOperations');
    if (more) for (const field in more.source) methods.set(field.toUpperCase(), [more, field]);
  }
  return methods;
}
