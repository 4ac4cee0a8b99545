/** The slots of one counter: when each holder's lease ends. As JSON, `{ [holder]: epoch ms }`. */
export class Leases {
  private readonly ends = new Map<string, number>();
  /** No lease ends before this, so counting seldom has to look at them. */
  private firstEndMs = Infinity;
  /** No lease ends after this. */
  lastEndMs = -Infinity;

  constructor(ends: Readonly<Record<string, number>> = {}) {
    for (const [holder, endMs] of Object.entries(ends)) this.hold(holder, endMs);
  }

  /** The number of live holders. The others are forgotten. */
  count(nowMs: number): number {
    if (nowMs < this.firstEndMs) return this.ends.size;
    this.firstEndMs = Infinity;
    for (const [holder, endMs] of this.ends) {
      if (endMs <= nowMs) this.ends.delete(holder);
      else this.firstEndMs = Math.min(this.firstEndMs, endMs);
    }
    return this.ends.size;
  }

  has(holder: string, nowMs: number): boolean {
    return (this.ends.get(holder) ?? -Infinity) > nowMs;
  }

  /** Adds a holder or extends its lease, which never gets shorter. */
  hold(holder: string, endMs: number): this {
    this.ends.set(holder, Math.max(endMs, this.ends.get(holder) ?? endMs));
    this.firstEndMs = Math.min(this.firstEndMs, endMs);
    this.lastEndMs = Math.max(this.lastEndMs, endMs);
    return this;
  }

  release(holder: string): void {
    this.ends.delete(holder);
  }

  toJSON(): Record<string, number> {
    return Object.fromEntries(this.ends);
  }
}
