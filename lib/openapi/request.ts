import type { Node } from '../schemas/json/node';
import { errorAt } from '../schemas/json/pointer';
import { essenceOf, isJsonType } from '../schemas/media-types';
import type { Schema, Schemas } from '../schemas/schema';
import { show, showAll } from '../support/errors';
import type { Entry, OpenApiDocument, Operation } from './document';
import { namesInPath } from './paths';

/** A schema as it is written, and the nodes whose references it needs. */
interface Draft {
  readonly source: unknown;
  readonly nodes: readonly Node[];
}

interface Field extends Draft {
  readonly name: string;
  readonly isRequired: boolean;
}

/** The styles that each place allows, its default first. */
const STYLES = new Map([
  ['path', ['simple', 'label', 'matrix']],
  ['query', ['form', 'spaceDelimited', 'pipeDelimited', 'deepObject']],
  ['header', ['simple']],
  ['cookie', ['form']],
]);

/** OpenAPI says to ignore parameters for these. */
const IGNORED_HEADERS = ['accept', 'content-type', 'authorization'];

const JSON_TYPE = 'application/json';

/** What a route takes. Where several operations share it, a part may fit any one of them. */
export function schemasOf(operations: readonly Operation[], api: OpenApiDocument): Schemas {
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
  const contents = requestBodies.map((body) => contentOf(body, api));
  const draftsOf = (type: string): Draft[] => contents.flatMap((c) => c.get(type) ?? []);

  const types = [...new Set(contents.flatMap((content) => [...content.keys()]))];
  const main = types.includes(JSON_TYPE) ? JSON_TYPE : types.find(isJsonType);
  const others = types
    .filter((type) => type !== main)
    .map((type) => [type, isJsonType(type) ? anyOf(draftsOf(type)) : true]);
  const schemas: Schemas = {
    params: anyOf(parameters.map(({ params }) => params)),
    query: anyOf(parameters.map(({ query }) => query)),
    headers: anyOf(parameters.map(({ headers }) => headers)),
    body: main === undefined ? undefined : anyOf(draftsOf(main)),
    optionalBody: requestBodies.some((body) => body?.source.required !== true),
    otherTypes: others.length > 0 ? Object.fromEntries(others) : undefined,
  };
  return Object.fromEntries(Object.entries(schemas).filter(([, value]) => value !== undefined));
}

function parametersOf(
  { path, pathItem, entry }: Operation,
  api: OpenApiDocument,
): Record<'params' | 'query' | 'headers', Draft | undefined> {
  const places = new Map([...STYLES.keys()].map((place) => [place, new Map<string, Field>()]));
  for (const parameter of [pathItem, entry].flatMap((from) => api.children(from, 'parameters'))) {
    const { in: place, name: given } = parameter.source;
    const fields = places.get(place as string);
    if (fields === undefined || typeof given !== 'string') {
      const choices = showAll(STYLES.keys());
      throw errorAt(parameter.place, `a parameter needs a name, and "in" as one of ${choices}`);
    }
    const name = place === 'header' ? given.toLowerCase() : given;
    if (place === 'header' && IGNORED_HEADERS.includes(name)) continue;
    if (place === 'path' && !namesInPath(path).includes(name)) {
      throw errorAt(parameter.place, `the path has no {${name}}; add it, or drop the parameter`);
    }
    // A request that lacks a path value does not match the route.
    const isRequired = parameter.source.required === true && place !== 'path';
    fields.set(name, { name, isRequired, ...api.once(parameter, () => styled(parameter, api)) });
  }
  const fieldsIn = (place: string): Field[] => [...(places.get(place)?.values() ?? [])];
  return {
    params: objectOf(fieldsIn('path')),
    query: objectOf(fieldsIn('query')),
    headers: objectOf([...fieldsIn('header'), ...cookieHeader(fieldsIn('cookie'))]),
  };
}

/** A parameter's schema, marked with how its value is written. */
function styled(parameter: Entry, api: OpenApiDocument): Draft {
  const content = api.child(parameter, 'content');
  if (content) {
    const [type = ''] = Object.keys(content.source);
    const { source, nodes } = api.schemaOf(api.child(content, type));
    const isJson = isJsonType(essenceOf(type));
    return { source: isJson ? { allOf: [source], 'x-style': 'json' } : source, nodes };
  }
  const styles = STYLES.get(parameter.source.in as string) as string[];
  const { style = styles[0], explode = style === 'form', allowEmptyValue } = parameter.source;
  if (!styles.includes(style as string)) {
    throw errorAt(parameter.place, `style must be one of ${showAll(styles)}, not ${show(style)}`);
  }
  const { source, nodes } = api.schemaOf(parameter);
  const value = allowEmptyValue === true ? { anyOf: [source, { const: '' }] } : { allOf: [source] };
  return { source: { ...value, 'x-style': style, 'x-explode': explode }, nodes };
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

/** A request body's media types. Only the schemas of those that take JSON are read. */
function contentOf(body: Entry | undefined, api: OpenApiDocument): Map<string, Draft | undefined> {
  const types = new Map<string, Draft | undefined>();
  const content = body && api.child(body, 'content');
  if (content === undefined) return types;
  const written = Object.keys(content.source);
  const hasJson = written.map(essenceOf).some(isJsonType);
  for (const name of written) {
    const type = essenceOf(name);
    const media = content.source[name] === null ? undefined : api.child(content, name);
    types.set(type, isJsonType(type) ? api.schemaOf(media) : undefined);
    if (!hasJson && /^(\*|application)\/\*$/.test(type) && media?.source.schema !== undefined) {
      const draft = api.schemaOf(media);
      const isFile = draft.nodes.some(({ rules }) => rules.format === 'binary');
      if (!isFile) types.set(JSON_TYPE, draft);
    }
  }
  return types;
}
