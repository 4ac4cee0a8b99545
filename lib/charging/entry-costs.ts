import type { Chain } from '../limiter/chain';

/**
 * By limit name, the costs that a `settle` leaves as they are unless it names them. A cost that only
 * entered at its chain's first limit is not among them, so a settle that names a later limit moves it.
 */
export class EntryCosts {
  private readonly costs = new Map<string, number>();

  constructor(private readonly chains: readonly Chain[]) {
    for (const { members, limit: first } of chains) {
      if (!members.some((it) => it.limit !== first && it.cost + it.reserve > 0)) continue;
      for (const { limit, cost } of members) if (cost > 0) this.costs.set(limit.name, cost);
    }
  }

  /** Notes a settle's costs. Gives them together with the other costs of the chains that they name. */
  settle(given: ReadonlyMap<string, number>): Map<string, number> {
    const all = new Map(given);
    for (const { members } of this.chains) {
      if (members.length === 1 || !members.some(({ limit }) => given.has(limit.name))) continue;
      for (const { limit } of members) {
        const cost = given.get(limit.name) ?? this.costs.get(limit.name);
        if (cost !== undefined) for (const it of [all, this.costs]) it.set(limit.name, cost);
      }
    }
    return all;
  }

  clear(): void {
    this.costs.clear();
  }
}
