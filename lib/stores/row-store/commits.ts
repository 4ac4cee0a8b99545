import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { GRACE_MS } from '../../counters/counter';
import { changesCounters } from '../operation';
import { hasReceiptExpired, RECEIPT_LIFE_MS, ReceiptPool, type Receipt } from '../receipts';
import { busyRejection, rejectionOf } from '../rejection';
import { retryable } from '../retry';
import {
  decideWithReceipts,
  receiptExpired,
  receiptsToRead,
  type Batch,
  type Results,
} from '../sql/batch';
import type { TableCall } from '../sql/table';
import type { CheckedBackend, RowChange } from './backend';
import { BatchRows } from './batch-rows';
import { WrittenRows } from './written-rows';

/** How long a batch goes on trying while other processes change its rows first. */
const MAX_CONFLICT_MS = 3500;
const MAX_PAUSE_MS = 100;

/** A commit that did not give true, with what holds if it went through. */
interface Doubt {
  readonly batch: Batch;
  readonly version: string;
  readonly receipt: Receipt;
  readonly results: Results;
  /** It gave false. A driver that sends it again by itself gives that even after a success. */
  hasEnded?: boolean;
}

/**
 * Sends batches, so that each counts once however often it is tried. Every commit also writes this
 * object's receipt, so the version of that row shows whether a commit went through.
 */
export class Commits {
  replyCount = 0;
  private readonly receipts = new ReceiptPool();
  private readonly written = new WrittenRows();
  /** That of the last commit. */
  private receipt = this.receipts.takeUnused();
  /** No other batch is written until this is settled. */
  private doubt: Doubt | undefined;
  /** Retries take turns with new batches. */
  private lastWrite: Promise<unknown> = Promise.resolve();

  constructor(private readonly backend: CheckedBackend) {}

  send(calls: readonly TableCall[]): Promise<Results> {
    if (changesCounters(calls)) return this.write({ calls });
    return twice(async () => (await this.read(calls, new Map())).rows.decide());
  }

  private write(batch: Batch, isFirst = true): Promise<Results> {
    const run = (): Promise<Results> => twice(() => this.writeUntilCommitted(batch));
    const results = this.lastWrite.then(run, run);
    this.lastWrite = results;
    return results.catch((error: unknown) => {
      const mayBeStored = this.doubt?.batch === batch || batch.results !== undefined;
      if (batch.isUnknown || (isFirst && !mayBeStored && rejectionOf(error))) throw error;
      throw retryable(error, () => this.write(batch, false));
    });
  }

  private async writeUntilCommitted(batch: Batch): Promise<Results> {
    const untilMs = performance.now() + MAX_CONFLICT_MS;
    while (batch.results === undefined) {
      if (this.doubt) await this.settle(this.doubt);
      else if (batch.isUnknown) throw receiptExpired();
      else if (performance.now() > untilMs) return batch.calls.map(busyRejection);
      else await this.attempt(batch);
    }
    return batch.results;
  }

  /** Sets `batch.results`, unless the batch must be tried again. */
  private async attempt(batch: Batch, mayRecall = true): Promise<void> {
    const { name, number } = this.receipt;
    const receipt = { name, number: number + 1, sentAtMs: performance.now() };
    const numbers = receiptsToRead(batch.calls).set(name, 0);
    // The commit checks the version of this object's receipt, but of no other.
    const written = mayRecall && numbers.size === 1 ? this.written : undefined;
    const read = await this.read(batch.calls, numbers, written);
    if (numbers.get(name) !== number) {
      // The database has lost commits. A higher number under this name would hide that from refunds.
      this.receipt = this.receipts.takeUnused();
      return;
    }
    const results = decideWithReceipts(read.rows, batch.calls, receipt, numbers);
    if (!read.rows.needsCommit) {
      return read.isRecalled ? this.attempt(batch, false) : void (batch.results = results);
    }

    const version = randomUUID();
    const ofReceipt = receiptChange(name, `${receipt.number}`, version, read.versions.get(name));
    const doubt: Doubt = (this.doubt = { batch, version, receipt, results });
    const changes = [ofReceipt, ...read.changes(version)];
    const isCommitted = await this.backend.commit(changes);
    this.replyCount++;
    if (isCommitted) {
      this.written.remember(changes);
      return this.confirm(doubt);
    }
    doubt.hasEnded = true;
    // Without a random pause, the process that has just won would always be one step ahead.
    await sleep(Math.random() * Math.min(performance.now() - receipt.sentAtMs, MAX_PAUSE_MS));
  }

  private async settle(doubt: Doubt): Promise<void> {
    const { name, sentAtMs } = doubt.receipt;
    this.written.distrust();
    const row = (await this.backend.get([name])).at(0);
    if (row?.version === doubt.version) return this.confirm(doubt);
    if (!doubt.hasEnded) {
      // It may still be on its way. Once the receipt has another version, it can only fail.
      const change = receiptChange(name, row?.value ?? '0', randomUUID(), row?.version);
      if (!(await this.backend.commit([change]))) {
        throw new Error('an earlier commit has not ended');
      }
      doubt.batch.isUnknown = hasReceiptExpired(sentAtMs);
    }
    this.doubt = undefined;
  }

  private confirm({ batch, receipt, results }: Doubt): void {
    [batch.results, this.receipt, this.doubt] = [results, receipt, undefined];
  }

  private async read(
    calls: readonly TableCall[],
    receipts: Map<string, number>,
    written?: WrittenRows,
  ): Promise<BatchRows> {
    const read = new BatchRows(calls, this.backend);
    await read.load(receipts, written);
    if (!read.isRecalled) this.replyCount++;
    return read;
  }
}

function receiptChange(id: string, value: string, version: string, ifVersion?: string): RowChange {
  const expiresMs = Date.now() + RECEIPT_LIFE_MS + GRACE_MS;
  return { row: { id, version, value, expiresMs }, ifVersion };
}

/** A pool's idle connection may have died, which is no outage. */
function twice<T>(work: () => Promise<T>): Promise<T> {
  return work().catch(work);
}
