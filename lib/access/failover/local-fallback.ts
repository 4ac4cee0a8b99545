import { lengthMs, stillHeld, usedOf } from '../../counters/algorithms';
import type { Reading } from '../../counters/charge-rules';
import {
  counterId,
  GRACE_MS,
  type Counter,
  type CounterChain,
  type PeriodRecord,
  type Tally,
  type Window,
} from '../../counters/counter';
import { Leases } from '../../counters/leases';
import { storedOf } from '../../counters/stored';
import { MemoryStore } from '../../stores/memory';
import { TallyTable } from '../../stores/tally-table';
import { leaseOf } from './pending-write';

/** The store's answer to a charge or a read. */
type Answer = Reading & { readonly charged?: boolean };

/** The usage that was last seen in the store, plus what this process has admitted without it. */
export class LocalFallback extends MemoryStore {
  /** Only the real store says whether a count is too large. */
  protected override readonly largestCount = Infinity;
  /** By id, the quotas that this process began to count in an outage, from a start that it never saw. */
  private readonly unseen = new Map<string, Counter>();
  private outageStartMs = Infinity;

  constructor(private readonly maxKeys: number) {
    // Windows that are kept only for invoices decide nothing.
    const expiryOf = (window: Window): number =>
      Math.min(window.expiresMs, window.nextEndMs + GRACE_MS);
    // Half of the room is for remembering, and half for the callers who are new in an outage.
    super(new TallyTable(2 * maxKeys, expiryOf), 'share');
  }

  startOutage(nowMs: number): void {
    this.outageStartMs = nowMs;
  }

  endOutage(): void {
    this.outageStartMs = Infinity;
    this.table.dropShared();
    this.reset([...this.unseen.values()]);
    this.unseen.clear();
  }

  /** Whether the count here stands for the caller's real usage. A rate's is taken to. */
  isUsageKnown(counter: Counter, nowMs: number): boolean {
    const { window, outage } = counter;
    if (!outage?.isQuota) return true;
    const { stored, previous, sharedName } = this.table.find(counter, nowMs);
    if (sharedName !== undefined || this.unseen.has(unseenId(counter))) return false;
    if (stored !== undefined || previous !== undefined) return true;
    return window.algorithm === 'calendar' && window.startMs > this.outageStartMs;
  }

  /** Notes that a counter's count here began from an unknown usage. Call it after charging the counter. */
  markUnseen(counter: Counter, nowMs: number): void {
    const { stored, sharedName } = this.table.find(counter, nowMs);
    if (stored !== undefined && !sharedName) this.unseen.set(unseenId(counter), counter);
  }

  /** @param isLate The answer may be older than what is known here, so it only raises counts. */
  remember(counters: readonly Counter[], result: Answer, nowMs: number, isLate = false): void {
    const here = isLate ? this.read(counters, nowMs) : undefined;
    for (let i = 0; i < counters.length; i++) {
      const counter = counters[i];
      const { window } = counter;
      const seen = result.used[i];
      const isOlder = here && usedOf(seen, window, nowMs) < usedOf(here[i], window, nowMs);
      if (this.unseen.size > 0) this.unseen.delete(unseenId(counter));
      if (window.algorithm !== 'concurrent') {
        this.copy(counter, isOlder ? here[i] : seen, result.periods?.[i], nowMs);
      } else if (!isLate) this.copySlots(counter, seen as number, result.charged === true, nowMs);
    }
  }

  /** Others' holds count for one more lease. Those on a whole chain are all put on its first counter. */
  rememberHolds(chains: readonly CounterChain[], result: Answer, nowMs: number): void {
    let at = 0;
    for (const chain of chains) {
      const reserved = result.reserved?.slice(at, (at += chain.length)) ?? [];
      const { hold } = chain[0];
      if (hold === undefined) continue;
      if (result.charged && hold.holder !== undefined) this.add(leaseOf(chain), nowMs);
      const states = chain.map((counter) => this.table.find(counter, nowMs));
      const others = states.reduce(
        (sum, { holds }, i) => sum + (reserved[i] ?? 0) - (holds?.known(nowMs) ?? 0),
        0,
      );
      if (others > 0) states[0].holds ??= new Leases();
      if (states[0].holds === undefined) continue;
      states[0].holds.withOthers(others, nowMs + lengthMs(hold.window));
      this.table.write(states[0], nowMs);
    }
  }

  /** How much of `amount`, which was charged here, has not run out by itself. */
  stillHeld(chain: CounterChain, amount: number, nowMs: number): number {
    const [counter] = chain;
    if (counter.window.algorithm !== 'token-bucket') {
      return chain.some(({ window }) => nowMs < window.expiresMs) ? amount : 0;
    }
    const { stored } = this.table.find(counter, nowMs);
    return stored === undefined ? 0 : stillHeld(stored as Tally, counter, amount, nowMs);
  }

  private copy(
    counter: Counter,
    tally: Tally,
    period: PeriodRecord | undefined,
    nowMs: number,
  ): void {
    const { window, key, outage } = counter;
    // A quota's 0 is kept, to tell it from a count that was never seen.
    const stored = storedOf(tally, window) ?? (outage?.isQuota && tally === 0 ? 0 : undefined);
    const counts = period?.limit === undefined ? this.table.counts(window, nowMs) : undefined;
    if (counts?.has(key)) {
      return void (stored === undefined ? counts.delete(key) : counts.set(key, stored as number));
    }
    if (stored === undefined && window.algorithm === 'calendar') return;
    const state = this.table.find(counter, nowMs);
    if (state.sharedName || (state.stored === undefined && !this.canRemember(window, nowMs))) {
      return;
    }
    state.stored = stored;
    if (period?.limit !== undefined) state.period = period;
    this.table.write(state, nowMs);
    if (window.algorithm !== 'sliding') return;
    const expiresMs = window.endMs + GRACE_MS;
    const before = { ...window, id: window.previousId, algorithm: 'calendar', expiresMs } as const;
    this.copy({ ...counter, window: before }, (tally as readonly number[])[1], undefined, nowMs);
  }

  /** Other processes cannot renew their leases in an outage, so those count for one more lease. */
  private copySlots(counter: Counter, total: number, isCharged: boolean, nowMs: number): void {
    const { window, cost, holder = '' } = counter;
    const state = this.table.find(counter, nowMs);
    if (state.sharedName || (state.stored === undefined && !this.canRemember(window, nowMs))) {
      return;
    }
    const leases = (state.stored as Leases | undefined) ?? new Leases();
    const endMs = nowMs + lengthMs(window);
    if (isCharged && cost > 0) leases.hold(holder, endMs);
    state.stored = leases.withOthers(total - leases.known(nowMs), endMs);
    this.table.write(state, nowMs);
  }

  private canRemember(window: Window, nowMs: number): boolean {
    return this.table.hasRoom(window, nowMs, this.maxKeys);
  }
}

/** A sliding limit reads two windows, so it stays unseen into the next. */
function unseenId(counter: Counter): string {
  const { window, key } = counter;
  return window.algorithm === 'sliding' ? `${counter.outage?.limit}\n${key}` : counterId(counter);
}
