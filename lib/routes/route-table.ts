import type { FrameworkRequest } from '../support/middleware';
import { Entries } from './entries';
import { Readings, type PathReading, type TableOwner } from './readings';
import { pathOf, type RequestPath } from './request-path';
import { hasParentSegment, isPlain } from './spelling';

/** The path can be read in several ways, and no one entry is right for them all. */
export const AMBIGUOUS = Symbol('ambiguous');

/** Finds the entry for a request: never one that charges or checks less than its handler's. */
export class RouteTable<T> {
  private readonly entries = new Entries<T>();

  constructor(private readonly owner: TableOwner<T>) {}

  /** Throws if no request could match `key`. */
  add(key: string, value: T): void {
    this.entries.add(key, value);
  }

  find(req: FrameworkRequest): PathReading<T> | typeof AMBIGUOUS {
    const path = pathOf(req);
    if (path === undefined) return AMBIGUOUS;
    return this.findExact(Reflect.get(req, 'method'), path) ?? this.findStrictest(req, path);
  }

  /** Most requests spell a key as it is written, and imply no file name. They have one reading. */
  private findExact(method: string | undefined, path: RequestPath): PathReading<T> {
    const { base, relative, whole } = path;
    const mayHaveOtherNames = this.entries.hasHtmlKeys || /(\/|\/index|\.html?)$/i.test(whole);
    if (!isPlain(whole) || mayHaveOtherNames) return undefined;
    const match = this.entries.exactMatch(method, relative, base);
    const mayLackExtension = this.entries.extensions.length > 1;
    return mayLackExtension && !match?.entry.pattern.namesLastSegment ? undefined : match;
  }

  private findStrictest(
    req: FrameworkRequest,
    path: RequestPath,
  ): PathReading<T> | typeof AMBIGUOUS {
    const { all } = new Readings(this.entries, this.owner, req, Reflect.get(req, 'method'), path);
    if (all.length === 1) return all[0];
    // A callback that prices a wildcard's value would see another file than the one that is sent.
    if (hasParentSegment(path.whole) && all.some((it) => it?.entry.pattern.hasWildcard)) {
      return AMBIGUOUS;
    }
    const index = all.findIndex((a) => all.every((b) => this.covers(a, b)));
    return index === -1 ? AMBIGUOUS : all[index];
  }

  private covers(a: PathReading<T>, b: PathReading<T>): boolean {
    return a?.entry.value === b?.entry.value || this.owner.covers(a?.entry.value, b?.entry.value);
  }
}
