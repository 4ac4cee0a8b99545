import type { FrameworkRequest } from '../support/middleware';
import { AppRouting, type IsGate } from './app-routing';
import type { Entries, Match } from './entries';
import { filesAt, namesOf, respell, type RequestPath } from './request-path';
import {
  collapseSlashes,
  hasParentSegment,
  hidesSeparator,
  isPlain,
  normalizeEscapes,
  readAsFile,
  upperCaseEscapes,
} from './spelling';

/** The entry that one way of reading a path gives. `undefined` stands for the gate's defaults. */
export type PathReading<T> = Match<T> | undefined;

/** What a route table needs to know about its gate. `undefined` stands for the defaults. */
export interface TableOwner<T> {
  /** Whether `a` is sure to charge and check all that `b` does. */
  covers(a: T | undefined, b: T | undefined): boolean;
  /** The same without caps and schemas, which are there for a handler and not for a file. */
  coversFile(a: T | undefined, b: T): boolean;
  /** Whether an entry is sure to charge less than the defaults. */
  isDiscounted(value: T): boolean;
  readonly isGate: IsGate;
}

/**
 * Lists every entry that may describe the handler that a request will reach. Routers differ over
 * letter case and slashes. File servers also decode a path, resolve its dots, and add `index.html`
 * or an extension. A reading is left out only when the app's routes rule it out.
 */
export class Readings<T> {
  /** The router's own reading comes first. */
  all: PathReading<T>[] = [];
  private readonly routed: PathReading<T>;
  private readonly isSpeltAsKey: boolean;
  private routing: AppRouting | undefined;

  constructor(
    private readonly entries: Entries<T>,
    private readonly owner: TableOwner<T>,
    private readonly req: FrameworkRequest,
    private readonly method: string | undefined,
    private readonly path: RequestPath,
  ) {
    const isOdd = !isPlain(path.whole);
    this.addRouted(isOdd ? this.lookUpTidied() : this.lookUp(path));
    this.routed = this.all[0];
    this.isSpeltAsKey = this.routed !== undefined && this.spell(this.routed) === path.whole;
    // Connect takes `/files./a` to what is mounted at `/files`, as `/./a`.
    for (const spelling of isOdd && !req.app ? [path, respell(path, dropLastDots)] : [path]) {
      const file = isOdd ? respell(spelling, readAsFile) : path;
      if (isOdd) this.addFile(file);
      if (method === 'GET' || method === 'HEAD') this.addOtherNames(file);
    }
    if (this.routed === undefined) this.addSlashesInValue();
  }

  /** Asking the app takes as long as routing does, so it is done only when needed. */
  private get app(): AppRouting {
    return (this.routing ??= new AppRouting(this.req, this.path.whole, this.owner.isGate));
  }

  /** Adds the matches in order, up to the first one that is sure to take the request. */
  private addRouted(matches: Match<T>[]): void {
    const { whole } = this.path;
    for (const match of matches) {
      const spelling = this.spell(match);
      if (spelling === whole) return void this.all.push(match);
      if (this.app.routesAlike(spelling, neighbourOf(match))) return void this.all.push(match);
      if (upperCaseEscapes(spelling) === upperCaseEscapes(whole)) {
        this.all.push(match);
        return this.addDefaultsIfDearer();
      }
      if (!this.isRuledOut(spelling, match)) this.all.push(match);
    }
    this.all.push(undefined);
  }

  private addFile(file: RequestPath): void {
    const [match, ...others]: PathReading<T>[] = this.lookUpInOrder(file).counted;
    if (hasParentSegment(this.path.whole)) {
      // It may leave the mount, and then only the whole path tells.
      const outside = file.base === '' ? [] : this.lookUp(file).filter(({ base }) => base === '');
      this.all.push(match, ...others, ...outside.slice(0, 1));
    } else if (match === undefined && hidesSeparator(this.path.whole)) {
      this.addDefaultsIfDearer();
    } else if (match?.entry !== this.routed?.entry) {
      if (match && hidesSeparator(this.path.whole) && this.isRuledOut(file.whole, match)) return;
      this.all.push(match, ...others);
    }
  }

  /**
   * For an ordinary spelling, such as `group%2Fname`, that might also reach a file or a handler
   * with no entry. It keeps its entry, unless the defaults are sure to charge more.
   */
  private addDefaultsIfDearer(): void {
    const isDiscounted = this.all.some((it) => it && this.owner.isDiscounted(it.entry.value));
    if (isDiscounted && !this.app.goesStraightToRoute) this.all.push(undefined);
  }

  /** Adds the entries of every other name of each file that a file server could send for `path`. */
  private addOtherNames(path: RequestPath): void {
    const files = filesAt(path, this.entries.extensions);
    const isClean = path.whole === normalizeEscapes(this.path.whole);
    for (const file of files) {
      for (const name of namesOf(file).filter(({ whole }) => whole !== path.whole)) {
        for (const match of this.lookUpInOrder(name).counted) {
          const isSame = (it: PathReading<T>): boolean =>
            it?.entry.key === match.entry.key && it.base === match.base;
          if (this.all.every(isSame)) continue;
          // The first match wins, so `/login` is an exception to a later `/*page` by any name.
          const overruled = [path, file].flatMap((it) => this.lookUpInOrder(it).overruled);
          if (overruled.some(isSame) || this.canIgnoreName(name, match)) continue;
          // With no route, the file is the likely answer. The defaults then count only if dearer.
          const isLikely = file === files[0] && isClean && !this.app.hasRoute;
          const dropsDefaults = isLikely && !this.owner.isDiscounted(match.entry.value);
          this.all = [...(dropsDefaults ? this.all.filter(Boolean) : this.all), match];
        }
      }
    }
    // `/docs/:page` also matches `/docs/deep/`, but not that folder's index.
    const isFolder = files[0] !== path && !this.routed?.entry.pattern.namesLastSegment;
    if (isFolder && !this.isSpeltAsKey && this.lookUp(files[0]).length === 0) {
      this.addDefaultsIfDearer();
    }
  }

  /** Whether `match`, which fits a file's `name`, is known to describe something else. */
  private canIgnoreName({ whole: name }: RequestPath, match: Match<T>): boolean {
    const { pattern, value } = match.entry;
    const spelling = this.spell(match);
    // `/pets/:id/` describes folders, and so not `/pets/index.html`.
    if (!pattern.namesLastSegment && spelling === `${name}/`) return true;
    // Few servers add other extensions, and `/:name.pdf` would claim every path that has none.
    if (/\.(?!html?$)\w+$/i.test(name)) {
      const isNamed = this.routed?.entry.pattern.namesLastSegment || this.app.namesLastSegment;
      if (isNamed || !pattern.namesLastSegment) return true;
    }
    if (this.app.goesStraightToRoute && this.app.namesLastSegment) return true;
    // `/pets/` is most likely the list of pets, and not a file under `/pets/:id`. That is good
    // enough only if the file would cost no more and meet no other stage.
    const fitsLoosely = spelling !== name || pattern.parts.at(-1)?.type === 'param';
    return fitsLoosely && this.owner.coversFile(this.routed?.entry.value, value)
      ? this.isSpeltAsKey || this.app.routesApart(name, neighbourOf(match))
      : this.isRuledOut(name, match);
  }

  /** The handler of `/files/:path` may be routed as `/files/*path`, and so take `/files/a/b`. */
  private addSlashesInValue(): void {
    const { base, relative, whole } = this.path;
    const { tree } = this.entries;
    if (!tree.reachesValue(relative) && (base === '' || !tree.reachesValue(whole))) return;
    const escaped = this.app.withValuesEscaped;
    if (escaped === undefined) return;
    const path = { base, relative: escaped.slice(base.length), whole: escaped };
    const match = this.lookUp(respell(path, collapseSlashes)).at(0);
    if (match === undefined) return;
    const { value } = match.entry;
    if (this.owner.isDiscounted(value) && this.owner.covers(undefined, value)) return;
    this.all = [match, ...this.all.filter(Boolean)];
  }

  /** Whether `match` describes the route of `path`, while the request goes straight to another. */
  private isRuledOut(path: string, match: Match<T>): boolean {
    return this.app.goesStraightToRoute && this.app.routesApart(path, neighbourOf(match));
  }

  /** Express 4's mounts swallow a doubled slash, and every router decodes its values. */
  private lookUpTidied(): Match<T>[] {
    const collapsed = respell(this.path, collapseSlashes);
    const matches: Match<T>[] = [];
    for (const path of [this.path, collapsed, respell(collapsed, normalizeEscapes)]) {
      matches.push(...this.lookUp(path).filter((a) => !matches.some((b) => a.entry === b.entry)));
    }
    return matches.sort((a, b) => b.base.length - a.base.length || a.entry.order - b.entry.order);
  }

  /** The matches up to the first that agrees about a last slash, and those that it overrules. */
  private lookUpInOrder(name: RequestPath): Record<'counted' | 'overruled', Match<T>[]> {
    const counted = this.lookUp(name);
    const at = counted.findIndex((match) => this.spell(match).length === name.whole.length);
    const later = at === -1 ? [] : counted.splice(at + 1);
    return { counted, overruled: later.filter(({ entry }) => entry.key !== counted[at].entry.key) };
  }

  /** The entries that match the relative path, and then those that match the whole one. */
  private lookUp({ base, relative, whole }: RequestPath): Match<T>[] {
    const found = this.entries.matches(this.method, relative, base);
    if (base === '') return found;
    for (const match of this.entries.matches(this.method, whole, '')) {
      // `/:id` was written for what follows the mount, unless the mount has that value itself.
      const [first, second] = match.entry.pattern.parts;
      const startsWithValue = first?.type === 'text' && first.value === '/';
      const isRelative = startsWithValue && second?.type === 'param';
      if (!isRelative || second.name in (this.req.params ?? {})) found.push(match);
    }
    return found;
  }

  /** The whole path as the entry spells it. A mount's root is the same with a slash or without. */
  private spell({ base, entry, texts }: Match<T>): string {
    const path = entry.pattern.spell(texts);
    return path === '/' && base === this.path.whole ? base : base + path;
  }
}

function neighbourOf({ base, entry }: Match<unknown>): string {
  return base + entry.pattern.neighbour;
}

function dropLastDots(path: string): string {
  return path.replace(/(?<=[^/.])\.(?=\/|%2F)/gi, '');
}
