export type StoreOperation = 'charge' | 'refund' | 'read' | 'reset';

export interface StoreEvents {
  /** A call to a store other than `memoryStore` ended, or timed out. */
  storeCall: { operation: StoreOperation; durationMs: number; failed: boolean };
  storeDown: { error: Error };
  storeUp: { downMs: number };
  /** There was no room for a new caller. Emitted again only after a minute without that. */
  storeFull: { bucket: string };
}

export const STORE_EVENTS = ['storeCall', 'storeDown', 'storeUp', 'storeFull'] as const;
