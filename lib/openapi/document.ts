import { documentOf } from '../schemas/json/documents';
import { formatTable } from '../schemas/json/formats';
import { childrenOf, reach, type Node } from '../schemas/json/node';
import { errorAt, ownField, splitPointer } from '../schemas/json/pointer';
import { Reader } from '../schemas/json/reader';
import { References, type Location } from '../schemas/json/references';
import { asError } from '../support/async';
import { optionError, show } from '../support/errors';
import { assertOption, isRecord } from '../support/options';

type Fields = Record<string, unknown>;

/** An object in the document, with any `$ref` to it followed. */
export interface Entry extends Location {
  readonly source: Fields;
}

export interface Operation {
  /** Such as `GET /pets/{id}`. */
  readonly name: string;
  readonly method: string;
  readonly path: string;
  readonly entry: Entry;
  readonly pathItem: Entry;
  /** The first of the servers nearest to it. */
  readonly server: unknown;
}

const METHODS = ['get', 'put', 'post', 'delete', 'options', 'head', 'patch', 'trace'];

export class OpenApiDocument {
  private readonly source: Fields;
  private readonly version: string;
  private readonly references: References;
  private readonly reader: Reader;
  /** Stands for this reading of the document, which may be edited before the next. */
  private readonly identity = {};
  private readonly results = new Map<object, unknown>();

  constructor(document: unknown) {
    assertOption(isRecord(document), "routesFrom's document", 'parsed into an object', document);
    if (document.swagger !== undefined) {
      throw optionError(
        'at #/swagger, this is a Swagger 2 document; convert it to OpenAPI 3, as swagger2openapi does',
      );
    }
    this.source = document;
    this.version = String(document.openapi);
    const isKnown = /^3\.[01](\.|$)/.test(this.version);
    assertOption(isKnown, "the document's openapi field", "'3.0.x' or '3.1.x'", document.openapi);
    this.references = new References(document);
    this.reader = new Reader({ formats: formatTable(), openapi: this.version });
  }

  operations(): Operation[] {
    try {
      const paths = this.child(this.references.root, 'paths');
      if (paths === undefined) return [];
      return Object.keys(paths.source)
        .filter((path) => !path.startsWith('x-'))
        .flatMap((path) => this.operationsAt(path, this.child(paths, path)));
    } catch (error) {
      throw optionError(`the OpenAPI document cannot be used: ${asError(error).message}`);
    }
  }

  /** The object in a field of `outer`, if it has that field. */
  child(outer: Location, name: string | number): Entry | undefined {
    const seen = new Set<unknown>();
    let at = this.references.step(outer, name);
    if (at.source === undefined) return undefined;
    for (;;) {
      const { source, place } = at;
      if (!isRecord(source)) throw errorAt(place, `an object is expected, not ${show(source)}`);
      if (typeof source.$ref !== 'string') return { ...at, source };
      if (seen.has(source)) throw errorAt(place, 'the $ref leads back to itself');
      seen.add(source);
      at = this.references.resolve('$ref', source.$ref, at);
    }
  }

  /** The objects in a list field of `outer`. */
  children(outer: Entry, name: string): Entry[] {
    const list = this.references.step(outer, name);
    const items = list.source ?? [];
    if (!Array.isArray(items)) throw errorAt(list.place, `a list is expected, not ${show(items)}`);
    return items.flatMap((_, index) => this.child(list, index) ?? []);
  }

  /** What `make` gives for an entry, made once however many operations refer to it. */
  once<T>({ source }: Entry, make: () => T): T {
    if (!this.results.has(source)) this.results.set(source, make());
    return this.results.get(source) as T;
  }

  /** The `schema` of a parameter or a media type, as written and as read. */
  schemaOf(holder: Entry | undefined): { source: unknown; nodes: Node[] } {
    if (holder?.source.schema === undefined) return { source: {}, nodes: [] };
    const location = this.references.step(holder, 'schema');
    return { source: location.source, nodes: [this.reader.read(location, this.references)] };
  }

  /** `schema` with all that `nodes` refer to, each in the place that it has in the document. */
  standalone(schema: unknown, nodes: readonly Node[]): object {
    const targets = new Set(reach(nodes, childrenOf).flatMap((node) => node.references ?? []));
    const definitions = this.excerpt([...targets].map(splitPointer));
    const canSpread =
      isRecord(schema) && !('$id' in schema) && !Object.keys(definitions).some((n) => n in schema);
    const whole = {
      ...(canSpread ? schema : { allOf: [schema] }),
      'x-openapi': this.version,
      ...definitions,
    };
    documentOf.set(whole, this.identity);
    return whole;
  }

  private operationsAt(path: string, own: Entry | undefined): Operation[] {
    if (own === undefined) return [];
    // A path item may have operations beside its $ref.
    const written = this.references.step(this.references.step(this.references.root, 'paths'), path);
    return METHODS.flatMap((method) => {
      const entry = this.child(written, method) ?? this.child(own, method);
      if (entry === undefined) return [];
      const server = [entry.source, own.source, this.source]
        .map(({ servers }) => ownField(servers, '0'))
        .find(Boolean);
      const name = `${method.toUpperCase()} ${path}`;
      return { name, method: method.toUpperCase(), path, entry, pathItem: own, server };
    });
  }

  /** The document, cut down to some of its places. A component is kept whole. */
  private excerpt(paths: string[][]): Fields {
    const excerpt: Fields = {};
    for (const full of paths) {
      const path = full[0] === 'components' ? full.slice(0, 3) : full;
      let [from, to]: [unknown, Fields] = [this.source, excerpt];
      for (const [index, name] of path.entries()) {
        from = ownField(from, name);
        if (ownField(to, name) === from) break;
        const value = index === path.length - 1 ? from : (ownField(to, name) ?? {});
        Object.defineProperty(to, name, { value, ...PLAIN_FIELD });
        to = value as Fields;
      }
    }
    return excerpt;
  }
}

const PLAIN_FIELD = { enumerable: true, writable: true, configurable: true };
