import { counterId, type Counter, type Store } from 'quotagate';

/** A whole store. Each method runs to its end before another starts, which makes it atomic. */
export function mapStore(): Store {
  const counts = new Map<string, { used: number; expiresMs: number }>();
  let sweepAtMs = 0;

  function get(counter: Counter, nowMs: number): number {
    const count = counts.get(counterId(counter));
    return count && nowMs < count.expiresMs ? count.used : 0;
  }

  function add(counter: Counter, amount: number, nowMs: number): number {
    const id = counterId(counter);
    const used = Math.max(0, get(counter, nowMs) + amount);
    const expiresMs = Math.max(counter.window.expiresMs, counts.get(id)?.expiresMs ?? 0);
    counts.set(id, { used, expiresMs });
    return used;
  }

  function sweep(nowMs: number): void {
    for (const [id, { expiresMs }] of counts) if (nowMs >= expiresMs) counts.delete(id);
    sweepAtMs = nowMs + 60_000;
  }

  return {
    charge(counters, nowMs) {
      if (nowMs >= sweepAtMs) sweep(nowMs);
      const charged = counters.every((c) => get(c, nowMs) + c.cost <= c.limit);
      const used = counters.map((c) => (charged ? add(c, c.cost, nowMs) : get(c, nowMs)));
      return { charged, used };
    },
    refund: (counters, nowMs) => counters.forEach((c) => add(c, -c.cost, nowMs)),
    read: (counters, nowMs) => counters.map((c) => get(c, nowMs)),
    reset: (counters) => counters.forEach((c) => counts.delete(counterId(c))),
  };
}
