import type { InternalStore } from '../../stores/store';
import type { LocalFallback } from './local-fallback';
import type { OutageTable } from './outage-table';
import type { UnwrittenUsage, UsageWrite } from './usage-write';
import type { Watchdog } from './watchdog';

/** What all partitions of one gate's store share. */
export interface FailoverContext {
  readonly store: InternalStore;
  readonly local: LocalFallback;
  readonly table: OutageTable;
  readonly watchdog: Watchdog;
  readonly timeoutMs: number;
  readonly now: () => number;
  /** Until then, being turned away is a mistake in the set-up, and no outage. */
  readonly hasWorked: boolean;
  readonly isClosed: boolean;
  /** While `close` waits: the usage that has been given up. */
  readonly lost: UnwrittenUsage[] | undefined;
  /** Gives up on usage that the store lacks. */
  drop(write: UsageWrite): void;
}
