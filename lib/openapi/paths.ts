import { stringify, TokenData, type Token } from 'path-to-regexp';
import { ownField } from '../schemas/json/pointer';
import { show } from '../support/errors';
import type { Operation } from './document';

export interface Route {
  /** The route table's key, in Express 5's syntax. */
  readonly key: string;
  /** The same for any two routes that match the same requests. */
  readonly outline: string;
}

const TEMPLATE = /\{([^{}]+)\}/;

/** The names of a path's parameters. */
export function namesInPath(path: string): string[] {
  return withoutQuery(path)
    .split(TEMPLATE)
    .filter((_, index) => index % 2 === 1);
}

export function routeOf({ method, path, server }: Operation, basePath?: string): Route {
  const base = (basePath ?? pathOfServer(server)).replace(/\/+$/, '');
  if (!path.startsWith('/')) throw new Error("its path must start with '/'");
  const parts = (`${base}${withoutQuery(path)}`.replace(/\/+$/, '') || '/').split(TEMPLATE);
  const tokens = parts.flatMap((part, index): Token[] => {
    if (index % 2 === 1) return [{ type: 'param', name: part }];
    if (/[{}]/.test(part)) throw new Error('its path has a brace with no partner');
    if (part !== '') return [{ type: 'text', value: part.replace(/[^!-~]+/g, encodeURI) }];
    if (index < parts.length - 1) throw new Error('put some text between its path parameters');
    return [];
  });
  const outline = tokens.map((token) => (token.type === 'text' ? token.value : '{}')).join('');
  return {
    key: `${method} ${stringify(new TokenData(tokens))}`,
    outline: `${method} ${outline.toLowerCase()}`,
  };
}

/** The table takes the first entry that matches, so a concrete path goes before a templated one. */
export function inMatchingOrder<T extends Route>(routes: readonly T[]): T[] {
  const ranked = routes.map((route) => {
    const [method, path] = route.outline.split(' ');
    // An entry for GET also takes HEAD, so HEAD's own goes first.
    const ranks = [...path.split('/').map(rankOf), -Infinity, method === 'HEAD' ? 0 : 1];
    return { route, ranks };
  });
  // Only paths of one length can match one request, but a total order needs no such care.
  ranked.sort(({ ranks: a }, { ranks: b }) => {
    const at = a.findIndex((rank, index) => rank !== b[index]);
    return at === -1 ? 0 : a[at] < b[at] ? -1 : 1;
  });
  return ranked.map(({ route }) => route);
}

/** Lower for a segment that matches less: all text, and then the most text. */
function rankOf(segment: string): number {
  return segment.includes('{}') ? 1 / (1 + segment.replaceAll('{}', '').length) : 0;
}

/** Some documents tell two operations apart by a `?query` or a `#name`. A router does not. */
function withoutQuery(path: string): string {
  return path.split(/[?#]/, 1)[0];
}

function pathOfServer(server: unknown): string {
  const written = String(ownField(server, 'url') ?? '');
  const url = written.replace(new RegExp(TEMPLATE, 'g'), (template, name: string) =>
    String(ownField(ownField(ownField(server, 'variables'), name), 'default') ?? template),
  );
  const path = withoutQuery(url).replace(/^([^/]*\/\/[^/]*|\.(?=\/|$))/, '');
  if (/^(\/[^{}]*)?$/.test(path)) return path;
  throw new Error(`the path of its server, ${show(written)}, is unclear; give basePath`);
}
