import type { Store } from '../stores/store';

export type WhenStoreFails = 'local' | 'allow' | 'deny';

export const WHEN_STORE_FAILS = ['local', 'allow', 'deny'] as const;

export interface StoreOptions {
  /** Where counters live. Default: `memoryStore()`. A gate with a billed limit must name one. */
  store?: Store;
  /** This gate's namespace in the store. Required with any store but memory. */
  name?: string;
  /** While the store is down: limit in each process, let all in, or answer 503. Default: `'local'`. */
  whenStoreFails?: WhenStoreFails;
  /**
   * How long the store may be silent, in ms, before it counts as down. A first connection gets at
   * least 2,000. Default: 250 for Redis and custom stores, 2,000 for SQL.
   */
  storeTimeoutMs?: number;
  /** The most counters that a process takes over while the store is down. Default: 250,000. */
  maxLocalKeys?: number;
  /** Whether the gate obeys `gate.override`. It then reads the overrides every 2 s. Default: false. */
  overrides?: boolean;
  /**
   * The clock, in epoch ms. Every store follows it. Default: `Date.now`, or the shared store's clock
   * if the gate has a smooth or concurrency limit.
   */
  now?: () => number;
}

export const STORE_FIELDS = [
  'store',
  'name',
  'whenStoreFails',
  'storeTimeoutMs',
  'maxLocalKeys',
  'overrides',
  'now',
] as const satisfies readonly (keyof StoreOptions)[];
