import type { CounterChain } from '../../counters/counter';
import { leaseOf, type Change, type WriteOutcome, type PendingWrite } from './pending-write';

/** The latest state of one slot or hold. Sending it twice is harmless, so it never stays in doubt. */
export class LeaseWrite implements PendingWrite {
  isInFlight = false;
  private change: Change | undefined = undefined;

  /** @param isUnsent The store has never heard of the lease, so need not be told of its end. */
  constructor(
    readonly holder: string,
    private isUnsent: boolean,
  ) {}

  set(chain: CounterChain, operation: Change['operation']): this {
    const counters = leaseOf(chain);
    this.change = operation === 'refund' && this.isUnsent ? undefined : { operation, counters };
    return this;
  }

  /** Notes a call about the lease that goes straight to the store. */
  noteSent(chain: CounterChain, operation: Change['operation']): void {
    this.isUnsent = false;
    this.set(chain, operation);
  }

  get isDone(): boolean {
    return this.change === undefined;
  }

  nextChange(): Change | undefined {
    this.isUnsent = false;
    return this.change;
  }

  end(change: Change, outcome: WriteOutcome): void {
    if (outcome.state === 'applied' && change === this.change) this.change = undefined;
  }
}
