import { counterId, plainKey, storedKey, type Counter } from '../../counters/counter';
import { PERIOD_SUFFIX } from '../../counters/period-record';
import { isWindowless } from '../../counters/series';
import { withWindowBefore } from '../../counters/stored';
import type { Outcomes } from '../batch-queue';
import type { QueuedOperation, OperationResult } from '../operation';
import { counterRejection } from '../rejection';
import { decide, keepWithCount, type CounterRows, type IsLost } from './decide';
import { LeaseSet, memberId } from './lease-set';
import { applyOverride, versionId } from './overrides';
import { Row, type FoundRow } from './row';
import type { TableCall, OverrideWrite } from './table';

/** Within what an entry of a PostgreSQL index can hold, with room for the ids that extend it. */
const MAX_ID_LENGTH = 2000;

type Step = (isLost: IsLost | undefined) => OperationResult | Error;

/**
 * The rows of one batch, and what its calls make of them. A store uses it in this order, inside one
 * transaction:
 *
 * 1. Lock `toLock`, read `all`, and `load` what was found.
 * 2. For each of `setsToRead()`, read the ids under its prefix, and pass them to `loadSet`.
 * 3. `decide`, and if the batch `needsCommit`, write `toWrite`.
 */
export class Rows {
  readonly all: Row[] = [];
  /** Their locks also guard the other rows that are written: period records and members of sets. */
  readonly toLock = new Set<Row>();
  private readonly rows = new Map<string, Row>();
  /** By the prefix of their members' ids. */
  private readonly sets = new Map<string, LeaseSet>();
  /** The count that each period record belongs to. */
  private readonly periods = new Map<Row, Row>();
  private readonly steps: Step[];
  private latestMs = -Infinity;
  private hasAdmitted = false;

  constructor(calls: readonly TableCall[]) {
    this.steps = calls.map((call) => {
      this.latestMs = Math.max(this.latestMs, call.nowMs);
      return call.kind === 'override' ? this.overrideStep(call) : this.counterStep(call);
    });
  }

  /** A charge of nothing needs one too, since that is how the gate asks whether writes work. */
  get needsCommit(): boolean {
    return this.hasAdmitted || this.all.some((row) => row.isWritable && row.hasChanged);
  }

  /** Those that are empty are to be deleted. */
  get toWrite(): Row[] {
    return this.all.filter(
      (row) => row.isWritable && (row.hasChanged || (row.needsLongerLife && !row.isEmpty)),
    );
  }

  /** @param hasCosts The database has already added each row's `costs` to its count. */
  load(found: readonly FoundRow[], hasCosts = false): void {
    for (const [id, count, state, leftMs] of found) {
      const row = this.rows.get(id);
      const before = row && hasCosts ? BigInt(count) - BigInt(row.costs) : count;
      row?.load(Number(before), state, Number(leftMs));
    }
  }

  /** The prefixes of the sets in which a lease may have ended. */
  setsToRead(): string[] {
    return [...this.sets].filter(([, set]) => set.mayHaveEnded(this.latestMs)).map(([id]) => id);
  }

  loadSet(prefix: string, found: readonly FoundRow[]): void {
    const set = this.sets.get(prefix) as LeaseSet;
    for (const [id] of found) {
      if (!this.rows.has(id)) set.members.set(id, this.row(id, false));
      this.row(id, set.summary.isWritable);
    }
    this.load(found);
    set.isWhole = true;
  }

  /** Runs the calls in order. */
  decide(isLost?: IsLost): Outcomes<OperationResult> {
    const outcomes = this.steps.map((step) => step(isLost));
    for (const set of this.sets.values()) if (set.summary.isWritable) set.save(this.latestMs);
    for (const [period, row] of this.periods) keepWithCount(period, row);
    return outcomes;
  }

  private counterStep(call: QueuedOperation): Step {
    const { kind } = call;
    const counters = kind === 'reset' ? call.counters.flatMap(withWindowBefore) : call.counters;
    const ids = counters.map(counterId);
    const tooLong = ids.findIndex((id) => id.length > MAX_ID_LENGTH);
    if (tooLong >= 0) return () => counterRejection(counters[tooLong], 'has too long a name');
    const found = counters.map((counter, i) => this.rowsOf(call, counter, ids[i]));
    return (isLost) => {
      const outcome = decide(call, found, isLost);
      this.hasAdmitted ||= kind === 'charge' && !(outcome instanceof Error) && outcome.charged;
      return outcome;
    };
  }

  private rowsOf({ kind, nowMs }: QueuedOperation, counter: Counter, id: string): CounterRows {
    const { window, cost, hold } = counter;
    const isWrite = kind !== 'read';
    const row = isWrite ? this.locked(id) : this.row(id, false);
    if (kind === 'charge' && cost > 0 && !isWindowless(window.algorithm)) {
      row.costs = Math.min(row.costs + cost, Number.MAX_SAFE_INTEGER);
      row.keepFor(window.expiresMs - nowMs);
    }
    let previous, period, holds;
    if (window.algorithm === 'sliding') {
      previous = this.row(`${window.previousId}:${storedKey(counter)}`, false);
    }
    if (counter.period || kind === 'reset') {
      period = this.row(id + PERIOD_SUFFIX, isWrite);
      this.periods.set(period, row);
    }
    if (hold && kind !== 'reset') {
      holds = this.set(`${hold.window.id}:${storedKey(counter)} holds`, true);
      const { holder } = hold;
      if (isWrite && holder !== undefined) this.addMember(holds, holder, plainKey(holder));
    }
    return { counter, row, previous, period, holds };
  }

  private overrideStep(call: OverrideWrite): Step {
    const set = this.set(call.setId, false);
    this.addMember(set, call.change.id, call.change.id);
    const version = this.row(versionId(call.setId), true);
    return () => ({ charged: applyOverride(call, set, version), used: [] });
  }

  private set(id: string, isWeighted: boolean): LeaseSet {
    const prefix = memberId(id, '');
    let set = this.sets.get(prefix);
    if (!set) this.sets.set(prefix, (set = new LeaseSet(this.row(id, false), isWeighted)));
    return set;
  }

  private addMember({ summary, members }: LeaseSet, name: string, storedName: string): void {
    this.locked(summary.id);
    members.set(name, this.row(memberId(summary.id, storedName), true));
  }

  private locked(id: string): Row {
    const row = this.row(id, true);
    this.toLock.add(row);
    return row;
  }

  private row(id: string, isWritable: boolean): Row {
    let row = this.rows.get(id);
    if (row === undefined) {
      this.rows.set(id, (row = new Row(id)));
      this.all.push(row);
    }
    row.isWritable ||= isWritable;
    return row;
  }
}
