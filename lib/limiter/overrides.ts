import { storeDown, type StoreAccess } from '../access/store-access';
import { rejectionOf } from '../stores/rejection';
import type { StoredOverrides } from '../stores/store';
import { after, attempt, isThenable, type MaybePromise } from '../support/async';
import type { LimitInput } from './limit';
import {
  decodeOverride,
  endOf,
  overridden,
  type OverridePart,
  type StoredOverride,
} from './stored-override';

const POLL_MS = 2000;
/** The timer has not run for this long, as in a process that was frozen. Charges wait for a read. */
const STALE_MS = 5000;

/** This process's copy of a gate's overrides. */
export class Overrides {
  /** By the limit's stored name, and then by key. */
  private byLimit = new Map<string, Map<string, readonly OverridePart[]>>();
  /** The store's version of the copy. After an own change it is unknown, since the store may lose that. */
  private version: string | undefined;
  /** Own changes since the read that is under way began, which its answer may lack. */
  private ownChanges: StoredOverride[] = [];
  private reading: PromiseLike<void> | undefined;
  /** When the last read ended, by the gate's clock. */
  private readAtMs = -Infinity;
  private hasRead = false;
  /** Why the last read failed. */
  private failure: Error | undefined;
  /** Why the store will not give them at all. Charges then fail, so that no block goes unnoticed. */
  private rejection: Error | undefined;
  private timer: NodeJS.Timeout | undefined;

  constructor(private readonly store: StoreAccess) {
    store.assertHas('readOverrides', 'overrides: true');
    store.assertHas('writeOverride', 'overrides: true');
  }

  /** Changes the inputs to what their overrides say. */
  apply(inputs: LimitInput[]): MaybePromise<LimitInput[]> {
    const nowMs = this.store.now();
    const reading = Math.abs(nowMs - this.readAtMs) < STALE_MS ? undefined : this.refresh();
    return reading ? this.applyAfter(reading, inputs) : this.applyAt(inputs, nowMs);
  }

  /** The parts that are in force. */
  find(storedAs: string, key: string): OverridePart[] {
    const parts = this.byLimit.get(storedAs)?.get(key) ?? [];
    return parts.filter((part) => endOf(part) > this.store.now());
  }

  /** All that are in force, and that were written before this call. In an outage, those last read. */
  async list(): Promise<StoredOverride[]> {
    await this.readAfresh().catch((error: Error) => this.hasRead || Promise.reject(error));
    return [...this.byLimit].flatMap(([name, byKey]) =>
      [...byKey.keys()].map((key) => ({ name, key, parts: this.find(name, key) })),
    );
  }

  /** Rejects unless the copy now has every change that was written before this call. */
  async readAfresh(): Promise<void> {
    await this.reading;
    await this.refresh();
    if (this.failure || this.store.isDown) throw this.failure ?? storeDown();
  }

  /** Takes note of a change that this process has written. */
  noteChange(override: StoredOverride): void {
    this.keep(override);
    this.version = undefined;
    if (this.reading) this.ownChanges.push(override);
  }

  /** Stops the timer. The next charge starts it again. */
  close(): void {
    this.timer = void clearInterval(this.timer);
    this.readAtMs = -Infinity;
  }

  private applyAfter(reading: PromiseLike<void>, inputs: LimitInput[]): PromiseLike<LimitInput[]> {
    return reading.then(() => this.applyAt(inputs, this.store.now()));
  }

  private applyAt(inputs: LimitInput[], nowMs: number): LimitInput[] {
    if (this.rejection) throw this.rejection;
    for (let i = 0; i < inputs.length; i++) {
      const input = inputs[i];
      const parts = this.byLimit.get(input.limit.storedAs)?.get(input.key);
      if (parts === undefined) continue;
      for (const part of parts) {
        if (endOf(part) <= nowMs) continue;
        if (part.block) input.blockedUntilMs = endOf(part);
        else input.max = overridden(input.max, part);
      }
    }
    return inputs;
  }

  /** Reads now, unless the store is down, and from then on regularly. It never rejects. */
  private refresh(): PromiseLike<void> | void {
    this.timer ??= setInterval(() => void this.read(), POLL_MS).unref();
    return this.store.isDown ? undefined : this.read();
  }

  private read(): PromiseLike<void> | void {
    if (this.reading) return this.reading;
    const { store } = this;
    const ask = (): MaybePromise<StoredOverrides | undefined> =>
      store.store.readOverrides?.(store.gateName, this.version, store.now());
    const reading = after(
      attempt(
        () => after(store.ask(ask), (stored) => this.adopt(stored as StoredOverrides)),
        (error) => {
          // In an outage the copy stays as it is, and charges report the store's trouble.
          this.failure = error;
          if (rejectionOf(error) && !this.hasRead) this.rejection = error;
        },
      ),
      () => {
        this.reading = undefined;
        this.ownChanges = [];
        this.readAtMs = store.now();
      },
    );
    return isThenable(reading) ? (this.reading = reading) : reading;
  }

  private adopt({ version, texts }: StoredOverrides): void {
    if (texts) {
      const overrides = [...texts.map(decodeOverride), ...this.ownChanges];
      this.byLimit = new Map();
      for (const override of overrides) this.keep(override);
    }
    if (this.ownChanges.length === 0) this.version = version;
    this.hasRead = true;
    this.failure = this.rejection = undefined;
  }

  private keep({ name, key, parts }: StoredOverride): void {
    const byKey = this.byLimit.get(name) ?? new Map<string, readonly OverridePart[]>();
    this.byLimit.set(name, byKey);
    if (parts.length > 0) byKey.set(key, parts);
    else byKey.delete(key);
  }
}
