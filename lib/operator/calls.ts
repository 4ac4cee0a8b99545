// The calls by which an operator reads and changes what the store holds.
import type { GateLimit } from '../charging/compile-limit';
import type { Override, OverrideEvent } from '../charging/events';
import type { GateConfig } from '../charging/gate-config';
import type { Store } from '../stores/store';
import { chosenFrom, isRecord } from '../support/options';
import { adjust, type AdjustedRow, type AdjustOptions } from './adjust';
import { inputsOf, type Caller } from './arguments';
import { copyFrom, type CopyOptions, type CopyResult } from './copy';
import { keyOf } from './key-of';
import { listUsage, type ListOptions, type UsageRow } from './listing';
import {
  listOverrides,
  overridesOf,
  setOverride,
  type OverrideCondition,
  type OverrideOptions,
} from './override';
import { OverrideWriter } from './override-writer';
import { eraseKey, resetCounter, type ResetOptions } from './reset';
import { readRevision } from './revision';

/** A limit's name, or a ceiling's as `{ ceiling }`. */
export type LimitRef<LimitName extends string = string> = LimitName | { ceiling: string };

/** Takes any `string`, as in a row or an event, but no literal. */
type UnknownName<Given extends string> = Given & (string extends Given ? unknown : never);

/** A key, an address or a caller. */
type Subject = string | number | Caller;

export interface OperatorCalls<LimitName extends string = string> {
  /** Clears one caller's counter, by key, address or `Caller`. False if it was a repeat. */
  reset(limit: LimitRef<LimitName>, key: Subject, options?: ResetOptions): Promise<boolean>;
  /** Adds to one period's usage, or takes from it down to 0. No limit refuses it. */
  adjust(
    limit: LimitRef<LimitName>,
    key: Subject,
    amount: number,
    options?: AdjustOptions,
  ): Promise<AdjustedRow>;
  /** A number for `adjust`'s option `revision`. It goes up each time that a call has passed it. */
  revision(limit: LimitRef<LimitName>, key: Subject): Promise<number>;
  /** Removes every period and override of one key. */
  erase(limit: LimitRef<LimitName>, key: Subject): Promise<void>;
  /** Adds another store's quotas, credits and overrides. A second call moves only what has changed. */
  copyFrom(store: Store, options?: CopyOptions): Promise<CopyResult>;
  /** Every caller's usage of one limit, read from the store a page at a time. */
  list(limit: LimitRef<LimitName>, options?: ListOptions): AsyncIterable<UsageRow>;
  /**
   * Changes one key's limit, or blocks the key. The parts that it does not name stay as they are.
   * `{ add: null }` lifts one part, and `null` lifts all. Needs `overrides: true`.
   * It gives false if it was a repeat.
   */
  override<Given extends string = never>(
    limit: LimitRef<LimitName> | UnknownName<Given>,
    key: Subject,
    override: OverrideOptions | null,
    condition?: OverrideCondition,
  ): Promise<boolean>;
  /** A row for each part of an override that is in force. */
  overrides(): Promise<OverrideEvent<Override>[]>;
  /** The key that a limit counts for a caller, such as an address's subnet. Nothing if it has none. */
  keyOf(limit: LimitRef<LimitName>, key: Subject): Promise<string | undefined>;
}

export function operatorCalls(
  config: GateConfig,
  ceilings: ReadonlyMap<string, GateLimit>,
): OperatorCalls {
  const writer = new OverrideWriter(config.store, config.overrides);
  const limits = (): Map<string, GateLimit> => new Map([...config.limits, ...ceilings]);
  const limitNamed = (given: LimitRef): GateLimit =>
    chosenFrom(limits(), nameOf(given), 'the limit');

  return {
    reset: async (limit, key, options) => resetCounter(config, limitNamed(limit), key, options),
    adjust: async (limit, given, amount, options) =>
      adjust(config, limitNamed(limit), { given, amount }, options),
    async revision(named, given) {
      const limit = limitNamed(named);
      const inputs = await inputsOf(config, limit, given);
      return readRevision(config.store, limit, inputs[inputs.length - 1].key);
    },
    erase: async (limit, key) => eraseKey(config, writer, limitNamed(limit), key),
    copyFrom: (store, options) =>
      copyFrom(config, writer, { store, limits: [...limits().values()] }, options),
    async *list(limit, options = {}) {
      yield* listUsage(config, limitNamed(limit), options);
    },
    keyOf: async (limit, key) => keyOf(config, limitNamed(limit), key),
    overrides: () => listOverrides(config, limits()),

    async override(named, given, options, condition) {
      const overrides = overridesOf(config);
      const name = nameOf(named);
      const isLift = (options?.limit ?? options?.add ?? options?.block ?? null) === null;
      if (isLift && !limits().has(name)) {
        const rows = await listOverrides(config, limits());
        const row = rows.find(({ limit, key }) => limit === name && key === given);
        const subject = row && { limit: { name, storedAs: name }, key: row.key };
        if (subject) return setOverride(config, writer, subject, options, condition);
      }
      const limit = limitNamed(named);
      const keys = (await inputsOf(config, limit, given)).map(({ key }) => key);
      // An address stands for its subnet, unless an override is stored under that very spelling.
      const isStored = isLift && overrides.find(limit.storedAs, keys[0]).length > 0;
      const key = keys[isStored ? 0 : keys.length - 1];
      return setOverride(config, writer, { limit, key }, options, condition);
    },
  };
}

function nameOf(limit: LimitRef): string {
  return isRecord(limit) ? limit.ceiling : limit;
}
