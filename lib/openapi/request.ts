import { errorAt } from '../schemas/json/pointer';
import { essenceOf, FORM_TYPE, isJsonType } from '../schemas/media-types';
import type { Schema, Schemas } from '../schemas/schema';
import { show, showAll } from '../support/errors';
import { contentsOf, formOf, JSON_TYPE, uncheckableTypes, type BodyType } from './content';
import type { Draft, Located, OpenApiDocument } from './document';
import type { Operation } from './operations';
import { namesInPath } from './paths';

interface Field extends Draft {
  readonly name: string;
  readonly isRequired: boolean;
}

/** The styles that each place allows, its default first. */
const STYLES = new Map([
  ['path', ['simple', 'label', 'matrix']],
  ['query', ['form', 'spaceDelimited', 'pipeDelimited', 'deepObject']],
  ['header', ['simple']],
  ['cookie', ['form', 'cookie']],
]);

/** OpenAPI says to ignore parameters for these. */
const IGNORED_HEADERS = ['accept', 'content-type', 'authorization'];

/** OpenAPI 3.0 says to ignore a body for these, so none is required. */
const METHODS_WITHOUT_BODY = ['GET', 'HEAD', 'DELETE'];

/** What a route takes. Where several operations share it, a part may fit any one of them. */
export function schemasOf(
  operations: readonly Operation[],
  api: OpenApiDocument,
  unchecked: readonly string[],
): Schemas {
  const anyOf = (drafts: readonly (Draft | undefined)[]): Schema | undefined => {
    if (drafts.length === 0 || !drafts.every((draft) => draft !== undefined)) return undefined;
    const source = drafts.length === 1 ? drafts[0].source : { anyOf: drafts.map((d) => d.source) };
    return api.standalone(
      source,
      drafts.flatMap(({ nodes }) => nodes),
    );
  };
  const parameters = operations.map((operation) => parametersOf(operation, api));
  const requestBodies = operations.map(({ entry }) => api.child(entry, 'requestBody'));
  const isRequired = ({ method }: Operation, index: number): boolean =>
    requestBodies[index]?.source.required === true &&
    !(api.version.startsWith('3.0') && METHODS_WITHOUT_BODY.includes(method));

  const contents = requestBodies.flatMap((body) => contentsOf(body, api));
  const drafts = draftsByType(contents);
  const main = drafts.has(JSON_TYPE) ? JSON_TYPE : [...drafts.keys()].find(isJsonType);
  const others = [...drafts].flatMap(([type, list]) =>
    type === main ? [] : [[type, anyOf(list) ?? true]],
  );
  others.push(...Object.entries(uncheckableTypes(contents, unchecked)));
  const schemas: Schemas = {
    params: anyOf(parameters.map(({ params }) => params)),
    query: anyOf(parameters.map(({ query }) => query)),
    headers: anyOf(parameters.map(({ headers }) => headers)),
    body: main === undefined ? undefined : anyOf(drafts.get(main) ?? []),
    optionalBody: !operations.every(isRequired),
    otherTypes: others.length > 0 ? Object.fromEntries(others) : undefined,
  };
  return Object.fromEntries(Object.entries(schemas).filter(([, value]) => value !== undefined));
}

/**
 * Where a type's parameters tell its schemas apart, each has an entry. The type alone then takes
 * what any of them does, unless it has a schema of its own.
 */
function draftsByType(contents: readonly BodyType[]): Map<string, (Draft | undefined)[]> {
  const drafts = new Map<string, (Draft | undefined)[]>();
  for (const { type, parameters, draft } of contents) {
    const alike = contents.filter((other) => other.type === type);
    const names = parameters && alike.length > 1 ? [type + parameters] : [];
    if (!parameters || alike.every((other) => other.parameters)) names.unshift(type);
    for (const name of names) drafts.set(name, [...(drafts.get(name) ?? []), draft]);
  }
  return drafts;
}

function parametersOf(
  { path, pathItems, entry }: Operation,
  api: OpenApiDocument,
): Record<'params' | 'query' | 'headers', Draft | undefined> {
  const places = new Map([...STYLES.keys()].map((place) => [place, new Map<string, Field>()]));
  const holders = [...pathItems.toReversed(), entry];
  let wholeQuery: Draft | undefined;
  for (const parameter of holders.flatMap((from) => api.children(from, 'parameters'))) {
    const { in: place, name: given } = parameter.source;
    if (place === 'querystring') {
      wholeQuery = queryStringOf(parameter, api);
      continue;
    }
    const fields = places.get(place as string);
    if (fields === undefined || typeof given !== 'string') {
      const choices = showAll(STYLES.keys());
      throw errorAt(parameter.place, `a parameter needs a name, and "in" as one of ${choices}`);
    }
    const name = place === 'header' ? given.toLowerCase() : given;
    if (place === 'header' && IGNORED_HEADERS.includes(name)) continue;
    if (place === 'path' && !namesInPath(path).includes(name)) continue;
    // A request that lacks a path value does not match the route.
    const isRequired = parameter.source.required === true && place !== 'path';
    fields.set(name, { name, isRequired, ...api.once(parameter, () => styled(parameter, api)) });
  }
  const fieldsIn = (place: string): Field[] => [...(places.get(place)?.values() ?? [])];
  return {
    params: objectOf(fieldsIn('path')),
    query: wholeQuery ?? objectOf(fieldsIn('query')),
    headers: objectOf([...fieldsIn('header'), ...cookieHeader(fieldsIn('cookie'))]),
  };
}

function queryStringOf(parameter: Located, api: OpenApiDocument): Draft {
  const content = api.child(parameter, 'content');
  const media = content && api.child(content, FORM_TYPE);
  if (media) return formOf(media, api);
  throw errorAt(parameter.place, `a querystring can be checked only as ${FORM_TYPE}`);
}

/** A parameter's schema, marked with how its value is written. */
function styled(parameter: Located, api: OpenApiDocument): Draft {
  const content = api.child(parameter, 'content');
  if (content) {
    const [type = ''] = Object.keys(content.source);
    const { source, nodes } = api.schemaOf(api.child(content, type));
    const isJson = isJsonType(essenceOf(type));
    return { source: isJson ? { allOf: [source], 'x-style': 'json' } : source, nodes };
  }
  const styles = STYLES.get(parameter.source.in as string) as string[];
  const {
    style = styles[0],
    explode = style === 'form' || style === 'cookie',
    allowEmptyValue,
  } = parameter.source;
  if (!styles.includes(style as string)) {
    throw errorAt(parameter.place, `style must be one of ${showAll(styles)}, not ${show(style)}`);
  }
  const { source, nodes } = api.schemaOf(parameter);
  const value =
    allowEmptyValue === true ? { if: { const: '' }, else: source } : { allOf: [source] };
  const name = style === 'cookie' ? 'form' : style; // They differ only in what is escaped.
  return { source: { ...value, 'x-style': name, 'x-explode': explode }, nodes };
}

function cookieHeader(cookies: readonly Field[]): Field[] {
  const draft = objectOf(cookies);
  if (draft === undefined) return [];
  const source = { allOf: [draft.source], 'x-style': 'cookie' };
  return [{ ...draft, source, name: 'cookie', isRequired: cookies.some((c) => c.isRequired) }];
}

function objectOf(fields: readonly Field[]): Draft | undefined {
  if (fields.length === 0) return undefined;
  const properties = Object.fromEntries(fields.map(({ name, source }) => [name, source]));
  const required = fields.filter(({ isRequired }) => isRequired).map(({ name }) => name);
  return {
    source: { type: 'object', properties, ...(required.length > 0 && { required }) },
    nodes: fields.flatMap(({ nodes }) => nodes),
  };
}
