import type { StoreDecision } from '../access/gate-store';
import { addedBy, type CounterChain, type Tally, type Window } from '../counters/counter';

/** What one step of a charge added to one counter. */
export interface Part {
  /** The place in the chain at which the cost entered. */
  readonly entry: number;
  /** The place of the counter that took it, which is the entry's or a later one. */
  readonly member: number;
  readonly window: Window;
  /** What the store needs to take it back, with the `stamp` of the period's record. */
  readonly receipt: unknown;
  readonly stamp: number | undefined;
  amount: number;
  /** The counter just after it was added. */
  tally: Tally;
}

/** A step that the store has admitted. The first of its `counters` is at `at` in `stored`. */
export interface Admitted {
  readonly counters: CounterChain;
  readonly stored: StoreDecision;
  readonly at: number;
}

/** What one charge has added to the counters of one chain. */
export class Ledger {
  /** Oldest first. */
  readonly parts: Part[] = [];
  private readonly totals: number[] = [];

  /** The cost so far of what entered at `entry`. */
  totalAt(entry: number): number {
    return this.totals[entry] ?? 0;
  }

  record({ counters, stored, at }: Admitted): void {
    counters.forEach(({ cost }, entry) => {
      if (cost === 0) return;
      const receipt = stored.receipts?.[at + entry];
      addedBy(entry, counters, stored.added, at).forEach((amount, i) => {
        const member = entry + i;
        const { window } = counters[member];
        const [tally, stamp] = [stored.used[at + member], stored.periods?.[at + member]?.stamp];
        if (amount > 0) this.add({ entry, member, window, receipt, stamp, amount, tally });
      });
    });
  }

  /**
   * Lowers an entry's cost to `total`, and gives how much that takes from each part. The chain's
   * last counter is emptied first.
   */
  lower(entry: number, total: number, isLatestFirst: boolean): [part: Part, taken: number][] {
    let excess = this.totalAt(entry) - total;
    if (excess <= 0) return [];
    this.totals[entry] = total;
    const parts = this.parts.filter((part) => part.entry === entry);
    if (isLatestFirst) parts.reverse();
    const takings: [Part, number][] = [];
    for (const part of parts.sort((a, b) => b.member - a.member)) {
      const taken = Math.min(part.amount, excess);
      if (taken > 0) takings.push([part, taken]);
      part.amount -= taken;
      excess -= taken;
    }
    return takings;
  }

  private add(part: Part): void {
    const last = this.parts.at(-1);
    this.totals[part.entry] = this.totalAt(part.entry) + part.amount;
    if (last === undefined || !areAlike(last, part)) return void this.parts.push(part);
    last.amount += part.amount;
    last.tally = part.tally;
  }
}

function areAlike(a: Part, b: Part): boolean {
  const isSameCounter = a.member === b.member && a.window.id === b.window.id;
  return isSameCounter && a.entry === b.entry && a.receipt === b.receipt && a.stamp === b.stamp;
}
