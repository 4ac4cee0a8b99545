import { randomBytes } from 'node:crypto';

/** How long a server keeps a receipt, and so how long it is safe to send its batch again. */
export const RECEIPT_LIFE_MS = 3_600_000;

/**
 * Names the places where a server notes that it has applied a batch, so that one which is sent
 * again counts once. A batch has its place to itself until its outcome is known. Places are then
 * used again, which keeps them few with nothing to delete.
 */
export class Receipts {
  private readonly stem: string;
  private readonly free: string[] = [];
  private count = 0;

  constructor(prefix = '') {
    this.stem = `${prefix}v1:calls:${randomBytes(12).toString('hex')}:`;
  }

  take(): string {
    return this.free.pop() ?? `${this.stem}${this.count++}`;
  }

  giveBack(name: string): void {
    this.free.push(name);
  }
}

export function hasReceiptExpired(sentAtMs: number): boolean {
  return performance.now() - sentAtMs > RECEIPT_LIFE_MS;
}
