import { counterId, type Counter, type CounterChain } from '../../counters/counter';
import type { UsageWrite } from './usage-write';

const [RATES, QUOTAS, BILLED] = [0, 1, 2];
const SWEEP_GAP_MS = 1000;

/**
 * The usage that is waiting to be sent, merged into one write for each chain. When it is full, usage
 * that matters less makes room: windows that are over, then rates, and then quotas that are not billed.
 */
export class OutageTable {
  private readonly ranks = [RATES, QUOTAS, BILLED].map(() => new Map<string, UsageWrite>());
  private sweptAtMs = -Infinity;

  constructor(
    private readonly maxSize: number,
    private readonly onDropped: (write: UsageWrite) => void,
  ) {}

  get(chain: CounterChain): UsageWrite | undefined {
    return this.ranks[rankOf(chain)].get(idOf(chain));
  }

  add(write: UsageWrite): void {
    this.ranks[rankOf(write.chain)].set(idOf(write.chain), write);
  }

  /** Later charges start a new write. */
  remove(write: UsageWrite): void {
    const writes = this.ranks[rankOf(write.chain)];
    if (writes.size > 0 && this.get(write.chain) === write) writes.delete(idOf(write.chain));
  }

  /** Whether the chain has a write already, or there is room for one once lesser usage has gone. */
  makeRoom(chain: CounterChain, nowMs: number): boolean {
    if (!this.isFull || this.get(chain)) return true;
    if (Math.abs(nowMs - this.sweptAtMs) >= SWEEP_GAP_MS) {
      this.sweptAtMs = nowMs;
      for (const rank of [RATES, QUOTAS]) this.drop(rank, Infinity, (it) => isOver(it, nowMs));
    }
    // Many at a time, because a Map is slow to find its first entry after many deletions.
    for (let rank = RATES; rank < rankOf(chain) && this.isFull; rank++) {
      this.drop(rank, Math.ceil(this.maxSize / 100), () => true);
    }
    return !this.isFull;
  }

  private get isFull(): boolean {
    return this.ranks.reduce((size, writes) => size + writes.size, 0) >= this.maxSize;
  }

  private drop(rank: number, most: number, test: (write: UsageWrite) => boolean): void {
    for (const [id, write] of this.ranks[rank]) {
      if (!test(write)) continue;
      this.ranks[rank].delete(id);
      this.onDropped(write);
      if (--most === 0) return;
    }
  }
}

export function isBilled(chain: CounterChain): boolean {
  return chain.some(({ outage }) => outage?.isBilled);
}

/** A lockout's counters have no `outage`, and rank with quotas. */
function rankOf(chain: CounterChain): number {
  if (isBilled(chain)) return BILLED;
  return chain[0].outage?.isQuota === false ? RATES : QUOTAS;
}

/** Charges under different limits stay apart, because limits decide the split and the record. */
function idOf(chain: CounterChain): string {
  const idWithLimit = (counter: Counter): string => {
    const { period, limit } = counter;
    return [counterId(counter), period?.limit, period?.cap, chain.length > 1 && limit].join();
  };
  return chain.map(idWithLimit).join(' ');
}

function isOver({ chain }: UsageWrite, nowMs: number): boolean {
  return chain.every(
    ({ window }) => nowMs >= (window.algorithm === 'calendar' ? window.endMs : window.nextEndMs),
  );
}
