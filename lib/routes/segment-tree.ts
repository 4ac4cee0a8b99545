import { outlineOf, VALUE, type Pattern } from './pattern';

/** The items whose patterns share their first segments. */
class Branch<T> {
  /** By segment in upper case. In one with values, `VALUE` stands for all from first to last. */
  readonly children = new Map<string, Branch<T>>();
  /** For the children with values: how much text stands before and after them. */
  readonly margins: { before: number; after: number }[] = [];
  /** Items that end here. */
  readonly whole: T[] = [];
  /** Items that go on from here with a wildcard. */
  readonly open: T[] = [];

  child(segment: string): Branch<T> {
    const before = segment.indexOf(VALUE);
    const after = segment.length - 1 - segment.lastIndexOf(VALUE);
    const name = before === -1 ? segment : withinMargins(segment, before, after);
    if (before !== -1 && !this.margins.some((m) => m.before === before && m.after === after)) {
      this.margins.push({ before, after });
    }
    if (!this.children.has(name)) this.children.set(name, new Branch());
    return this.children.get(name) as Branch<T>;
  }

  collect(segments: readonly string[], depth: number, into: T[]): void {
    for (const item of this.open) into.push(item);
    if (depth === segments.length) {
      for (const item of this.whole) into.push(item);
      return;
    }
    const segment = segments[depth];
    if (!segment.includes(VALUE)) this.children.get(segment)?.collect(segments, depth + 1, into);
    for (const { before, after } of this.margins) {
      if (segment.length < before + after) continue;
      this.children.get(withinMargins(segment, before, after))?.collect(segments, depth + 1, into);
    }
  }
}

/** Narrows down the patterns that a path could match, so that a longer table costs no more. */
export class SegmentTree<T> {
  private readonly root = new Branch<T>();

  add({ parts }: Pattern, item: T): void {
    const openAt = parts.findIndex(({ type }) => type === 'wildcard');
    const segments = segmentsOf(outlineOf(openAt === -1 ? parts : parts.slice(0, openAt + 1)));
    if (openAt !== -1) {
      // A wildcard may match a slash, and so leave nothing of its own in the segment.
      const start = (segments.pop() as string).split(VALUE)[0];
      if (start !== '') segments.push(start + VALUE);
    }
    const branch = segments.reduce((parent, segment) => parent.child(segment), this.root);
    (openAt === -1 ? branch.whole : branch.open).push(item);
  }

  candidates(path: string): T[] {
    const items: T[] = [];
    this.root.collect(segmentsOf(path), 0, items);
    return items;
  }

  /** Whether the path starts as some pattern does, up to that pattern's first value. */
  reachesValue(path: string): boolean {
    let branch: Branch<T> | undefined = this.root;
    for (const segment of [...segmentsOf(path), '']) {
      if (branch.margins.length > 0) return true;
      if (!(branch = branch.children.get(segment))) break;
    }
    return false;
  }
}

function segmentsOf(path: string): string[] {
  return path.toUpperCase().split('/').filter(Boolean);
}

function withinMargins(segment: string, before: number, after: number): string {
  return segment.slice(0, before) + VALUE + segment.slice(segment.length - after);
}
