export interface QueuedCall {
  readonly route: string;
  /** Counts up from the client's first call. A retry keeps its call's, and so its place in line. */
  readonly sequence: number;
}

/** Requests that have not been sent, oldest first. */
export class WaitingList<Item extends QueuedCall> {
  private items: Item[] = [];
  private readonly countByRoute = new Map<string, number>();

  get length(): number {
    return this.items.length;
  }

  get first(): Item | undefined {
    return this.items[0];
  }

  has(route: string): boolean {
    return this.countByRoute.has(route);
  }

  add(item: Item): void {
    const { items } = this;
    const isLater = ({ sequence }: Item): boolean => sequence > item.sequence;
    const isLast = !isLater(items.at(-1) ?? item);
    items.splice(isLast ? items.length : items.findIndex(isLater), 0, item);
    this.count(item, 1);
  }

  /** The list must not be empty. */
  shift(): Item {
    const item = this.items.shift() as Item;
    this.count(item, -1);
    return item;
  }

  /** Takes out those that `matches` picks. */
  remove(matches: (item: Item) => boolean): Item[] {
    const removed = new Set(this.items.filter(matches));
    this.items = this.items.filter((item) => !removed.has(item));
    for (const item of removed) this.count(item, -1);
    return [...removed];
  }

  private count({ route }: Item, change: number): void {
    const count = (this.countByRoute.get(route) ?? 0) + change;
    if (count === 0) this.countByRoute.delete(route);
    else this.countByRoute.set(route, count);
  }
}
