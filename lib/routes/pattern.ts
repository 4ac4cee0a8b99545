import { METHODS } from 'node:http';
import type { PathToRegexpOptions, Token } from 'path-to-regexp';
import { asError } from '../support/async';
import { optionError, show } from '../support/errors';
import { pathSyntax } from '../support/libraries';
import { decode, normalizeEscapes } from './spelling';

type Part = Exclude<Token, { type: 'group' }>;

/** Stands for a value. No URL can hold it. */
export const VALUE = '\0';

/** One way through a key's optional parts. Letter case and a last slash do not affect a match. */
export class Pattern {
  readonly values: readonly Exclude<Part, { type: 'text' }>[];
  readonly hasWildcard: boolean;
  /** Whether the last segment is all text, with no value in it. */
  readonly namesLastSegment: boolean;
  private readonly regexp: RegExp;
  private exactRegexp: RegExp | undefined = undefined;

  constructor(
    readonly parts: readonly Part[],
    private readonly ending: string,
  ) {
    this.values = parts.filter((part) => part.type !== 'text');
    this.hasWildcard = this.values.some(({ type }) => type === 'wildcard');
    this.namesLastSegment = !/\0[^/]*$/.test(outlineOf(parts));
    this.regexp = regexpOf(parts);
  }

  /** The texts of the values in `path`, still escaped, if it matches. */
  match(path: string): string[] | undefined {
    return this.regexp.exec(path)?.slice(1);
  }

  /** As `match`, for a path in the key's own letter case, with no last slash in either. */
  matchExactly(path: string): string[] | undefined {
    if (this.ending !== '') return undefined;
    this.exactRegexp ??= regexpOf(this.parts, { sensitive: true, trailing: false });
    return this.exactRegexp.exec(path)?.slice(1);
  }

  /** The path with these values, as the key spells it. */
  spell(texts: readonly string[]): string {
    let path = '';
    let index = 0;
    for (const part of this.parts) path += part.type === 'text' ? part.value : texts[index++];
    return path + this.ending || '/';
  }

  /** A path that differs in the last character of the key's text. With no text, a deeper one. */
  get neighbour(): string {
    const outline = outlineOf(this.parts);
    const changed = outline.replace(/[^/\0](?=[/\0]*$)/, VALUE);
    return changed === outline ? `${outline}/${VALUE}/${VALUE}` : changed;
  }

  /** Decodes the values into `params`, as Express would. */
  fill(params: Record<string, unknown>, texts: readonly string[]): void {
    for (let i = 0; i < texts.length; i++) {
      const { type, name } = this.values[i];
      params[name] = type === 'param' ? decode(texts[i]) : texts[i].split('/').map(decode);
    }
  }
}

/** Reads `'METHOD /path'` or `'/path'`. A key that no request could match throws. */
export function parseKey(key: string): { method: string | undefined; patterns: Pattern[] } {
  const fail = (problem: string): never => {
    throw optionError(`route ${show(key)} ${problem}`);
  };
  const [, word, path] = /^(?:([^\s/]+)\s+)?(\/.*)$/.exec(key.trim()) ?? [];
  const method = word?.toUpperCase();
  if (path === undefined || (method !== undefined && !METHODS.includes(method))) {
    fail("must be 'METHOD /path', or '/path' for any method");
  }
  if (method === 'CONNECT') fail('can never match: Node gives middleware no CONNECT request');
  const trimmed = path.replace(/\/+$/, '');
  const { parse, pathToRegexp, TokenData } = pathSyntax();
  let tokens: Token[];
  try {
    tokens = parse(trimmed).tokens;
    // This also bounds the number of ways through the optional parts.
    pathToRegexp(new TokenData(tokens, trimmed));
  } catch (error) {
    return fail(`is not in Express 5's syntax: ${asError(error).message}`);
  }
  const ways = expand(tokens);
  const mistake = findTemplate(tokens) ?? ways.map(findUnsendable).find(Boolean);
  if (mistake) fail(`can never match as meant: ${mistake}`);
  const ending = trimmed === path ? '' : '/';
  return { method, patterns: ways.map((parts) => new Pattern(parts.map(escapeText), ending)) };
}

function regexpOf(parts: readonly Part[], options?: PathToRegexpOptions): RegExp {
  const { pathToRegexp, TokenData } = pathSyntax();
  return pathToRegexp(new TokenData([...parts]), options).regexp;
}

/** In the order in which Express tries them: with an optional part, then without. */
function expand(tokens: readonly Token[]): Part[][] {
  return tokens.reduce<Part[][]>(
    (ways, token) => {
      const endings = token.type === 'group' ? [...expand(token.tokens), []] : [[token]];
      return ways.flatMap((way) => endings.map((ending) => [...way, ...ending]));
    },
    [[]],
  );
}

function escapeText(part: Part): Part {
  return part.type === 'text' ? { type: 'text', value: normalizeEscapes(part.value) } : part;
}

/** OpenAPI's `/pets/{id}` is legal in Express, where it means `/pets/` or `/pets/id`. */
function findTemplate(tokens: readonly Token[]): string | undefined {
  for (const [i, token] of tokens.entries()) {
    if (token.type !== 'group') continue;
    const [before, first] = [tokens[i - 1], token.tokens[0]];
    const startsWord = before?.type === 'text' && /[^a-z\d]$/i.test(before.value);
    if (startsWord && first?.type === 'text' && /^\w[\w.-]*$/.test(first.value)) {
      return `braces mark an optional part; for a value, write ${show(`:${first.value}`)}`;
    }
    const inner = findTemplate(token.tokens);
    if (inner) return inner;
  }
  return undefined;
}

function findUnsendable(parts: readonly Part[]): string | undefined {
  const outline = outlineOf(parts);
  if (/[<>]/.test(outline)) return "write a value as ':name'";
  if (/[?#]/.test(outline)) return 'a path has no query or fragment';
  if (/\s/.test(outline)) return 'give one path a key, and write a space as %20';
  if (/\/\.\.?(\/|$)/.test(outline)) return "clients resolve '.' and '..' before they send a path";
  return undefined;
}

export function outlineOf(parts: readonly Part[]): string {
  return parts.map((part) => (part.type === 'text' ? part.value : VALUE)).join('');
}
