import { parse as parseContentType } from 'content-type';
import { KIND, possibleKinds } from '../schemas/json/kinds';
import { essenceOf, FORM_TYPE, isJsonType } from '../schemas/media-types';
import { isRead } from '../schemas/schema-settings';
import { hasEntries } from '../support/options';
import type { Draft, Located, OpenApiDocument } from './document';

export const JSON_TYPE = 'application/json';

/** A media type of a request body. It has no draft if its bodies are only measured. */
export interface BodyType {
  /** In lower case, with no parameters. */
  readonly type: string;
  /** Such as `; version=2`. The charset is left out, since it does not change the schema. */
  readonly parameters: string;
  readonly draft?: Draft;
  /** It has a schema, but is of a type that the gate does not read. */
  readonly isUncheckable?: boolean;
}

export function contentsOf(body: Located | undefined, api: OpenApiDocument): BodyType[] {
  const content = body && api.child(body, 'content');
  if (content === undefined) return [];
  const types = Object.keys(content.source).map(essenceOf);
  return Object.keys(content.source).flatMap((written): BodyType[] => {
    const type = essenceOf(written);
    const media = api.child(content, written);
    const hasSchema = media?.source.schema !== undefined;
    const parameters = Object.entries(parseContentType(written.toLowerCase()).parameters)
      .flatMap(([name, value]) => (name === 'charset' ? [] : `; ${name}=${quoted(value)}`))
      .sort()
      .join('');
    if (isJsonType(type)) return [{ type, parameters, draft: api.schemaOf(media) }];
    if (hasSchema && type === FORM_TYPE) return [{ type, parameters, draft: formOf(media, api) }];

    const isUncheckable = hasSchema && !isForAnyBytes(media, api);
    const contents: BodyType[] = [{ type, parameters: '', isUncheckable }];
    if (!hasSchema || !/^(\*|application)\/\*$/.test(type)) return contents;
    // A range's schema also holds for the JSON and the forms that the range takes.
    const draft = api.schemaOf(media);
    if (draft.nodes.some(({ rules }) => rules.format === 'binary')) return contents;
    if (!types.some(isJsonType)) contents.push({ type: JSON_TYPE, parameters: '', draft });
    if (!types.includes(FORM_TYPE) && possibleKinds(draft.nodes[0]) & KIND.object) {
      contents.push({ type: FORM_TYPE, parameters: '', draft });
    }
    return contents;
  });
}

/** Whether a media type's schema is empty, or that of a file. */
function isForAnyBytes(media: Located, api: OpenApiDocument): boolean {
  try {
    const schema = api.child(media, 'schema')?.source ?? {};
    return !hasEntries(schema) || schema.format === 'binary' || 'contentMediaType' in schema;
  } catch {
    return media.source.schema === true; // A schema that is never used may be in another file.
  }
}

/** Beside a checked type, these would avoid the schema. Each is `false` unless `unchecked` has it. */
export function uncheckableTypes(
  contents: readonly BodyType[],
  unchecked: readonly string[],
): Record<string, boolean> {
  if (!contents.some(({ draft }) => draft?.nodes.length)) return {};
  const covers = (range: string, type: string): boolean =>
    [type, type.replace(/\/.*/, '/*'), '*/*'].includes(range);
  const types = contents.filter((it) => it.isUncheckable).map((it) => it.type);
  const named = unchecked.filter((it) => !isRead([it, {}]) && types.some((t) => covers(t, it)));
  return Object.fromEntries(
    [...types, ...named].map((type) => [type, unchecked.some((name) => covers(name, type))]),
  );
}

/** A form's schema, marked with how `encoding` says that each field is written. */
export function formOf(media: Located, api: OpenApiDocument): Draft {
  const draft = api.schemaOf(media);
  const encoding = api.child(media, 'encoding');
  if (encoding === undefined) return draft;
  const fields = Object.keys(encoding.source).flatMap((name): [string, object][] => {
    const { style, explode, contentType } = api.child(encoding, name)?.source ?? {};
    if (style !== undefined || explode !== undefined) {
      const isExploded = explode ?? style === 'form';
      return [[name, { 'x-style': style ?? 'form', 'x-explode': isExploded }]];
    }
    return isJsonType(essenceOf(String(contentType))) ? [[name, { 'x-style': 'json' }]] : [];
  });
  if (fields.length === 0) return draft;
  return {
    ...draft,
    source: { allOf: [draft.source, { properties: Object.fromEntries(fields) }] },
  };
}

function quoted(value: string): string {
  return /^[\w.+-]+$/.test(value) ? value : JSON.stringify(value);
}
