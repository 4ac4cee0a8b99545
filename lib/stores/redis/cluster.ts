import type { Counter, Tally } from '../../counters/counter';
import { chargeInTurn, type PartialStore } from '../in-turn';
import { allResumable } from '../retry';
import type { ChargeResult, Store } from '../store';
import type { Lane } from './lane';

/**
 * Keys carry a number as their hash tag, never a caller's text. So few tags let requests share
 * calls, keep the call logs few, and make it possible to look for a counter in all of them.
 */
const TAG_COUNT = 1024;

/** 32-bit FNV-1a over UTF-16 code units. Part of the stored format. */
function tagOf(shard: string): number {
  let hash = 0x811c9dc5;
  for (let i = 0; i < shard.length; i++) hash = Math.imul(hash ^ shard.charCodeAt(i), 0x01000193);
  return (hash >>> 0) % TAG_COUNT;
}

/** A script can touch one slot only, so counters with different tags are charged in turn. */
export class ClusterStore implements Store, PartialStore {
  readonly algorithms = ['sliding', 'token-bucket'] as const;
  private readonly lanes: Lane[] = [];

  constructor(private readonly openLane: (tag: number) => Lane) {}

  charge(counters: readonly Counter[], nowMs: number): Promise<ChargeResult> {
    const groups = this.group(counters);
    if (groups.length === 1) return this.chargeGroup(counters, nowMs);
    return chargeInTurn(this, counters, groups, nowMs);
  }

  chargeGroup(group: readonly Counter[], nowMs: number): Promise<ChargeResult> {
    return this.laneOf(group[0]).run('charge', group, nowMs);
  }

  refund(counters: readonly Counter[], nowMs: number): Promise<void> {
    return allResumable(
      this.group(counters).map((group) => this.laneOf(group[0]).run('refund', group, nowMs)),
    );
  }

  read(counters: readonly Counter[], nowMs: number): Promise<Tally[]> {
    return Promise.all(
      counters.map(async (counter) => {
        const { used } = await this.laneOf(counter).run('read', [counter], nowMs);
        return used[0];
      }),
    );
  }

  async reset(counters: readonly Counter[], nowMs: number): Promise<void> {
    const lanesFor = (counter: Counter): Lane[] =>
      counter.shard === undefined
        ? Array.from({ length: TAG_COUNT }, (_, tag) => this.lane(tag))
        : [this.laneOf(counter)];
    await Promise.all(
      counters.flatMap((counter) =>
        lanesFor(counter).map((lane) => lane.run('reset', [counter], nowMs)),
      ),
    );
  }

  private lane(tag: number): Lane {
    return (this.lanes[tag] ??= this.openLane(tag));
  }

  private laneOf({ shard, key }: Counter): Lane {
    return this.lane(tagOf(shard ?? key));
  }

  private group(counters: readonly Counter[]): Counter[][] {
    const groups = new Map<Lane, Counter[]>();
    for (const counter of counters) {
      const lane = this.laneOf(counter);
      groups.set(lane, [...(groups.get(lane) ?? []), counter]);
    }
    return [...groups.values()];
  }
}
