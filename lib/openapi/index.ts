import type { RouteSettings } from '../gate/route-settings';
import { asError } from '../support/async';
import { optionError, showAll, warn } from '../support/errors';
import { assertOption, checkChoice, checkFields } from '../support/options';
import { OpenApiDocument } from './document';
import { settingsOf } from './extension';
import { operationsIn, type TryOperation, type Operation } from './operations';
import { inMatchingOrder, routesOf, type Route } from './paths';
import { schemasOf } from './request';

export interface RoutesFromOptions {
  /** What goes before each of the document's paths. Default: the path of each of its servers. */
  basePath?: string;
  /** What becomes of a body's fields that the document does not name. Default: `'allow'`. */
  unknownFields?: 'refuse' | 'allow';
  /** Operations to leave out, as `'PUT /files/{id}'`. */
  except?: readonly string[];
  /** Types to let in though their schema cannot be checked, as `'multipart/form-data'`. */
  unchecked?: readonly string[];
}

const FIELDS = ['basePath', 'unknownFields', 'except', 'unchecked'];

/**
 * The route table for a parsed, single-file OpenAPI 3 document. If any operations cannot be
 * checked, it throws, naming each of them and the place.
 */
export function routesFrom<LimitName extends string = never, Bucket extends string = never>(
  document: object,
  options: RoutesFromOptions = {},
): Record<string, RouteSettings<LimitName, Bucket>> {
  checkFields(options, FIELDS, "routesFrom's options");
  const { basePath, unknownFields = 'allow', except = [], unchecked = [] } = options;
  const isPath =
    basePath === undefined || (typeof basePath === 'string' && /^(\/|$)/.test(basePath));
  assertOption(isPath, 'basePath', "a path such as '/v1', or ''", basePath);
  checkChoice(unknownFields, ['refuse', 'allow'], 'unknownFields');
  const isList = Array.isArray(except) && except.every((name) => typeof name === 'string');
  assertOption(isList, 'except', "a list such as ['PUT /files/{id}']", except);
  const areTypes =
    Array.isArray(unchecked) && unchecked.every((it) => /^[^\sA-Z]+\/[^\sA-Z;]+$/.test(it));
  assertOption(areTypes, 'unchecked', "a list such as ['multipart/form-data']", unchecked);

  const faults = new Map<string, string>();
  const unusedExceptions = new Set(except);
  const attempt: TryOperation = (name, work) => {
    unusedExceptions.delete(name);
    try {
      return except.includes(name) ? undefined : work();
    } catch (error) {
      return void faults.set(name, asError(error).message.replace(/^quotagate: /, ''));
    }
  };

  const api = new OpenApiDocument(document);
  const routes = new Map<string, Route & { operations: Operation[] }>();
  for (const operation of operationsIn(api, attempt)) {
    attempt(operation.name, () => {
      for (const route of routesOf(operation, basePath)) {
        const same = routes.get(route.outline);
        if (same === undefined) routes.set(route.outline, { ...route, operations: [operation] });
        else if (same.operations.includes(operation)) continue;
        else if (same.key === route.key) same.operations.push(operation);
        else {
          throw new Error(`it matches the same requests as ${same.operations[0].name}; keep one`);
        }
      }
    });
  }
  // An operation's routes on several servers share their settings.
  const settings = new Map<string, RouteSettings | undefined>();
  const refused = new Map<Operation, string[]>();
  const entries = inMatchingOrder([...routes.values()]).map(({ key, operations }) => {
    const names = operations.map(({ name }) => name).join();
    const read = (): RouteSettings => {
      const schema = { ...schemasOf(operations, api, unchecked), unknownFields };
      const { otherTypes = {} } = schema;
      const types = Object.keys(otherTypes).filter((type) => otherTypes[type] === false);
      if (types.length > 0) for (const operation of operations) refused.set(operation, types);
      return { schema, ...settingsOf(operations, schema) };
    };
    if (!settings.has(names)) settings.set(names, attempt(operations[0].name, read));
    return [key, settings.get(names)];
  });

  if (unusedExceptions.size > 0) {
    throw optionError(`except names no operation of the document: ${showAll(unusedExceptions)}`);
  }
  if (faults.size > 0) {
    const lines = [...faults].map(
      ([name, cause]) => `the OpenAPI operation ${name} cannot be used: ${cause}`,
    );
    const fix = `Correct the document, or give routesFrom except: [${showAll(faults.keys())}]`;
    throw optionError([...lines, fix].join('\n'));
  }
  if (refused.size > 0) {
    const types = showAll(new Set([...refused.values()].flat()));
    const problem = `${refused.size} of the operations answer 415 to a type that cannot be checked`;
    const fix = `if your handlers check it, give routesFrom unchecked: [${types}]`;
    warn('QUOTAGATE_UNCHECKED_TYPES', `${problem}; ${fix}`);
  }
  return Object.fromEntries(entries);
}
