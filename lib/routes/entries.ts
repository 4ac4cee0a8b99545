import { optionError, show } from '../support/errors';
import { outlineOf, parseKey, VALUE, type Pattern } from './pattern';
import { SegmentTree } from './segment-tree';

export interface Entry<T> {
  readonly key: string;
  readonly method: string | undefined;
  readonly pattern: Pattern;
  readonly order: number;
  readonly value: T;
}

export interface Match<T> {
  readonly entry: Entry<T>;
  /** The path's values, still escaped. */
  readonly texts: readonly string[];
  /** Where the gate is mounted, if the entry matched the path after that. */
  readonly base: string;
}

/** What a wildcard is tried with. An entry that takes all three takes whatever it could match. */
const WILDCARD_SAMPLES = [1, 2, 64].map((depth) => Array(depth).fill(VALUE).join('/'));

/** A table's entries in order. Express's own library decides each match. */
export class Entries<T> {
  /** The extensions that a file server may add: `.html`, and those that keys end in. */
  readonly extensions = ['.html'];
  /** Whether some key could match `/guide.html` and not `/guide`. */
  hasHtmlKeys = false;
  readonly tree = new SegmentTree<Entry<T>>();
  private size = 0;

  add(key: string, value: T): void {
    const { method, patterns } = parseKey(key);
    const earlier = patterns.flatMap(samplesOf).map((path) => this.matches(method, path, '')[0]);
    if (earlier.every(Boolean)) {
      const taker = show(earlier[0].entry.key);
      throw optionError(
        `route ${show(key)} can never match, because ${taker} comes first; move it above that`,
      );
    }
    for (const pattern of patterns) {
      this.tree.add(pattern, { key, method, pattern, order: this.size++, value });
      const outline = outlineOf(pattern.parts);
      this.hasHtmlKeys ||= /\.html?$|[^/]\0$/i.test(outline);
      const extension = /\.\w+$/.exec(outline)?.[0];
      if (extension && !this.extensions.includes(extension)) this.extensions.push(extension);
    }
  }

  /** All that match, in order. With no method, those that match whatever the method. */
  matches(method: string | undefined, path: string, base: string): Match<T>[] {
    const found: Match<T>[] = [];
    for (const entry of this.tree.candidates(path)) {
      const texts = takesMethod(entry, method) && entry.pattern.match(path);
      if (texts) found.push({ entry, texts, base });
    }
    return found.length > 1 ? found.sort((a, b) => a.entry.order - b.entry.order) : found;
  }

  /** A quick way to the first of `matches`. Gives nothing unless the path is spelt as that key is. */
  exactMatch(method: string | undefined, path: string, base: string): Match<T> | undefined {
    let entry: Entry<T> | undefined;
    for (const other of this.tree.candidates(path)) {
      if (takesMethod(other, method) && !(entry && entry.order < other.order)) entry = other;
    }
    const texts = entry?.pattern.matchExactly(path);
    return entry && texts && { entry, texts, base };
  }
}

function takesMethod({ method: own }: Entry<unknown>, method: string | undefined): boolean {
  return own === undefined || own === method || (own === 'GET' && method === 'HEAD');
}

/** Paths whose values no entry's text can equal, so that each stands for all of its shape. */
function samplesOf(pattern: Pattern): string[] {
  return (pattern.hasWildcard ? WILDCARD_SAMPLES : [VALUE]).map((sample) =>
    pattern.spell(pattern.values.map(({ type }) => (type === 'wildcard' ? sample : VALUE))),
  );
}
