import { randomUUID } from 'node:crypto';

export const NOW_MS = Date.UTC(2027, 0, 1, 12);

/** A counter in a minute of its own, for calling a store as the gate does. */
export function newCounter(fields = {}, algorithm = 'calendar'): any {
  const id = `v1:${randomUUID()}:limit:60000:${algorithm}`;
  const window = {
    id,
    previousId: `${id}:before`,
    algorithm,
    startMs: NOW_MS,
    endMs: NOW_MS + 60_000,
    nextEndMs: NOW_MS + 120_000,
    expiresMs: NOW_MS + 180_000,
  };
  return { window, key: 'caller', shard: 'caller', cost: 1, limit: 1000, refill: 0, ...fields };
}
