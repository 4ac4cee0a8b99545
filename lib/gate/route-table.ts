import { METHODS, type IncomingMessage } from 'node:http';
import { unescape } from 'node:querystring';
import parseUrl from 'parseurl';
import { match, parse, type MatchFunction, type ParamData } from 'path-to-regexp';
import { asError } from '../support/async';
import { optionError, show } from '../support/errors';

interface Entry<T> {
  readonly order: number;
  readonly method: string | undefined;
  readonly match: MatchFunction<ParamData>;
  readonly value: T;
}

/** The entries whose paths share their first segments. */
class Branch<T> {
  readonly byText = new Map<string, Branch<T>>();
  /** For a segment with a parameter in it. */
  anyText: Branch<T> | undefined = undefined;
  /** Entries that end here. */
  readonly whole: Entry<T>[] = [];
  /** Entries that go on from here with a wildcard or an optional part. */
  readonly open: Entry<T>[] = [];
}

export interface Found<T> {
  readonly value: T;
  readonly params: object;
}

/**
 * Finds the first entry that matches a request. Express's own library decides each match; a tree of
 * segments only narrows down which entries it is asked about, so a longer table costs no more.
 */
export class RouteTable<T> {
  private readonly root = new Branch<T>();
  private size = 0;

  add(key: string, value: T): void {
    const [, method, path] = /^(?:(\S+)\s+)?(\/.*)$/.exec(key.trim()) ?? [];
    if (path === undefined || (method !== undefined && !METHODS.includes(method.toUpperCase()))) {
      throw optionError(`route ${show(key)} must be 'METHOD /path', or '/path' for any method`);
    }
    const pattern = path.replace(/\/+$/, '');
    try {
      const matches = match(pattern, { decode });
      const entry = { order: this.size++, method: method?.toUpperCase(), match: matches, value };
      this.listFor(pattern).push(entry);
    } catch (error) {
      throw optionError(
        `route ${show(key)} is not in Express 5's syntax: ${asError(error).message}`,
      );
    }
  }

  find(req: IncomingMessage): Found<T> | undefined {
    if (this.size === 0) return undefined;
    const path = parseUrl(req)?.pathname ?? '/';
    // Express 4 lets a mounted router swallow a doubled slash.
    const tidyPath = path.includes('//') ? path.replace(/\/+/g, '/') : path;
    const entries: Entry<T>[] = [];
    collect(this.root, segmentsOf(tidyPath), 0, entries);
    if (entries.length > 1) entries.sort((a, b) => a.order - b.order);
    for (const { method, match, value } of entries) {
      if (method && method !== req.method && !(method === 'GET' && req.method === 'HEAD')) continue;
      const matched = match(path) || (tidyPath !== path && match(tidyPath));
      if (matched) return { value, params: matched.params };
    }
    return undefined;
  }

  private listFor(pattern: string): Entry<T>[] {
    const { tokens } = parse(pattern);
    const openAt = tokens.findIndex(({ type }) => type === 'wildcard' || type === 'group');
    const fixed = openAt === -1 ? tokens : tokens.slice(0, openAt);
    const outline = fixed
      .map((token) => (token.type === 'text' ? token.value : PARAMETER))
      .join('');
    // An open part may continue the segment that it follows.
    const known = openAt === -1 ? outline : outline.slice(0, outline.lastIndexOf('/'));
    let branch = this.root;
    for (const segment of segmentsOf(known)) {
      if (segment.includes(PARAMETER)) {
        branch = branch.anyText ??= new Branch();
      } else {
        if (!branch.byText.has(segment)) branch.byText.set(segment, new Branch());
        branch = branch.byText.get(segment) as Branch<T>;
      }
    }
    return openAt === -1 ? branch.whole : branch.open;
  }
}

/** Stands for a parameter. No URL can hold it. */
const PARAMETER = '\0';

function segmentsOf(path: string): string[] {
  return path.toUpperCase().split('/').filter(Boolean);
}

function collect<T>(branch: Branch<T>, segments: string[], depth: number, into: Entry<T>[]): void {
  for (const entry of branch.open) into.push(entry);
  if (depth === segments.length) return void into.push(...branch.whole);
  const named = branch.byText.get(segments[depth]);
  if (named) collect(named, segments, depth + 1, into);
  if (branch.anyText) collect(branch.anyText, segments, depth + 1, into);
}

/** A broken escape is for the router to refuse. Here it must not make a request miss its entry. */
function decode(text: string): string {
  return text.includes('%') ? unescape(text) : text;
}
