import { posix } from 'node:path';
import parseUrl from 'parseurl';
import type { FrameworkRequest } from '../support/middleware';
import { collapseSlashes } from './spelling';

export interface RequestPath {
  /** Where the gate is mounted, as the request spells it. Empty at the root. */
  readonly base: string;
  readonly relative: string;
  readonly whole: string;
}

/** Gives nothing if a mount would cut the URL in the wrong place. */
export function pathOf(req: FrameworkRequest): RequestPath | undefined {
  // Each Express request has a hidden class of its own, which makes `req.url` slower than this.
  const url = Reflect.get(req, 'url') ?? '/';
  const simple = simplePathOf(url);
  if (simple !== undefined) return withMount(req, simple);
  const relative = parseUrl(req)?.pathname ?? '/';
  return misleadsMounts(req, url, relative) ? undefined : withMount(req, relative);
}

/** The path of a URL that needs no parser, because it has no origin, fragment or white space. */
function simplePathOf(url: string): string | undefined {
  if (!/^\/[^#\s]*$/.test(url)) return undefined;
  const queryAt = url.indexOf('?');
  return queryAt === -1 ? url : url.slice(0, queryAt);
}

function withMount(req: FrameworkRequest, relative: string): RequestPath {
  const unmounted = { base: '', relative, whole: relative };
  const baseUrl: string | undefined = Reflect.get(req, 'baseUrl');
  if (baseUrl === '') return unmounted;
  const original =
    simplePathOf(Reflect.get(req, 'originalUrl') ?? '') ?? parseUrl.original(req)?.pathname ?? '/';
  const base = baseUrl ?? connectBase(original, relative);
  if (base === '') return unmounted;
  // The original keeps slashes that mounting drops, but earlier middleware may have rewritten it.
  const whole = base + relative;
  const isRewritten = original !== whole && trim(original) !== trim(whole);
  return { base, relative, whole: isRewritten ? whole : original };
}

/**
 * Whether mounts would cut this URL in the wrong place. They find their path in the parsed URL and
 * cut it from the unparsed one, which can differ in a URL with an origin or a fragment.
 */
function misleadsMounts(req: FrameworkRequest, url: string, relative: string): boolean {
  if (url.startsWith(relative)) return false;
  const folder = relative.slice(0, relative.lastIndexOf('/') + 1);
  if (folder === '/') return false;
  // Parsing turns `\` into `/`, and `'` into `%27`.
  if (!url.replace(/^[a-z]+:\/\/[^/?#]*/i, '').startsWith(folder)) return true;
  // Connect takes `http://host/files.x/a` to what is mounted at `/files`, as `/a`.
  return !req.app && folder.includes('.');
}

export function respell(path: RequestPath, change: (text: string) => string): RequestPath {
  return { base: path.base, relative: change(path.relative), whole: change(path.whole) };
}

/** The full names of the files that a file server could send for `path`, the most likely first. */
export function filesAt(path: RequestPath, extensions: readonly string[]): RequestPath[] {
  if (path.whole.endsWith('/')) return [respell(path, (text) => `${text}index.html`)];
  if (path.relative === '/' || posix.extname(path.whole) !== '') return [path];
  return [path, ...extensions.map((extension) => respell(path, (text) => text + extension))];
}

/** Every name of a file: `/app/index.html` is also `/app/index` and `/app/`. */
export function namesOf(file: RequestPath): RequestPath[] {
  const endings = [/\.html?$/i, /(?<=\/)index\.html$/i].filter((it) => it.test(file.whole));
  return [file, ...endings.map((ending) => respell(file, (text) => text.replace(ending, '')))];
}

/** Connect does not say what it has cut off. */
function connectBase(original: string, relative: string): string {
  const rest = relative.slice(1);
  if (!original.endsWith(rest)) return '';
  return original.slice(0, original.length - rest.length).replace(/\/$/, '');
}

function trim(path: string): string {
  return collapseSlashes(`${path}/`);
}
