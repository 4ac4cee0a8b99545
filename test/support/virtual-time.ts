import { clockAt, later, listen } from './http';

/**
 * One clock for a server and its clients. It jumps to the next sleeper's time whenever no request
 * is on the wire, so that minutes of waiting pass at once, over real HTTP.
 */
export function virtualTime(start = '12:00:20.300') {
  const clock = clockAt(start);
  const sleepers = new Set<any>();
  let onWire = 0;
  let quietTurns = 0;
  const timer = setInterval(() => {
    quietTurns = onWire > 0 ? 0 : quietTurns + 1;
    if (quietTurns < 2 || sleepers.size === 0) return;
    clock.ms = Math.max(clock.ms, Math.min(...[...sleepers].map(({ atMs }) => atMs)));
    for (const sleeper of sleepers) if (sleeper.atMs <= clock.ms) sleeper.wake();
  }, 1);
  later(() => clearInterval(timer));

  const sleep = (ms, signal) =>
    new Promise<void>((resolve, reject) => {
      const sleeper = {
        atMs: clock.ms + Math.ceil(ms),
        wake: () => (sleepers.delete(sleeper), resolve()),
      };
      sleepers.add(sleeper);
      signal?.addEventListener('abort', () => (sleepers.delete(sleeper), reject(signal.reason)));
    });

  const sent = [];
  async function countedFetch(url, init) {
    onWire++;
    try {
      const response = await fetch(url, init);
      const copy = response.clone();
      await response.arrayBuffer();
      sent.push({ path: url.pathname, status: response.status, atMs: clock.ms });
      return copy;
    } finally {
      onWire--;
    }
  }

  return Object.assign(clock, {
    startMs: clock.ms,
    sent,
    /** Options for a client whose own clock is `skewMs` ahead. */
    client: (skewMs = 0) => ({
      clock: { now: () => clock.ms + skewMs, sleep },
      fetch: countedFetch,
    }),
    /** Serves `app`, with a `Date` header that follows this clock. */
    listen: (app) =>
      listen((req, res) => {
        res.setHeader('Date', new Date(clock.ms).toUTCString());
        app(req, res);
      }),
  });
}
