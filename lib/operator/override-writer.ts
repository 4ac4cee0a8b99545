import type { StoreAccess } from '../access/store-access';
import { Overrides } from '../limiter/overrides';
import { encodeOverride, type OverridePart } from '../limiter/stored-override';
import { MAX_OVERRIDES } from '../stores/store';
import { codedError } from '../support/errors';
import { ask, ownCounter, withLock, write } from './store-calls';

export interface OverrideUpdate {
  /** The limit's stored name. */
  readonly name: string;
  readonly key: string;
  /** Gives the new parts from those in force. If it throws, nothing changes. */
  update(parts: OverridePart[]): OverridePart[];
  /** Is called when the store has confirmed a change, however late that is. */
  onDone(): void;
}

/** A key's parts share one stored text, so all processes change overrides under one lock. */
export class OverrideWriter {
  private queue: Promise<unknown> = Promise.resolve();
  /** The store numbers the changes of all processes. This is the last one that the copy is sure to have. */
  private lastNumber = NaN;

  /** @param copy The gate's, if it has overrides on. */
  constructor(
    private readonly store: StoreAccess,
    private readonly copy: Overrides | undefined,
  ) {}

  change(update: OverrideUpdate): Promise<void> {
    const done = this.queue.then(async () => {
      const copy = this.copy ?? new Overrides(this.store);
      try {
        await withLock(this.store, 'overrides', () => this.changeLocked(copy, update));
      } finally {
        if (copy !== this.copy) copy.close();
      }
    });
    this.queue = done.catch(() => {});
    return done;
  }

  private async changeLocked(
    copy: Overrides,
    { name, key, update, onDone }: OverrideUpdate,
  ): Promise<void> {
    const { store } = this;
    const counter = ownCounter(store, ['changes', 'lifetime'], 'overrides', 1);
    const { used } = await ask(store, () => store.store.charge([counter], store.now()));
    // Reading them all before each of many changes would take quadratic time.
    if (used[0] === this.lastNumber + 1 && copy === this.copy) await copy.apply([]);
    else await copy.readAfresh();
    const before = copy.find(name, key);
    const override = { name, key, parts: update(before) };
    await write(
      store,
      () => store.store.writeOverride?.(store.gateName, encodeOverride(override), store.now()),
      (isWritten) => {
        if (!isWritten) {
          const problem = `a gate can have at most ${MAX_OVERRIDES} overrides; lift some first`;
          throw codedError('QUOTAGATE_TOO_MANY_OVERRIDES', problem);
        }
        this.lastNumber = used[0] as number;
        copy.noteChange(override);
        if (before.length + override.parts.length > 0) onDone();
      },
      true,
    );
  }
}
