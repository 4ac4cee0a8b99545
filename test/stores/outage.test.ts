import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { connect as connectSocket, createServer } from 'node:net';
import express from 'express';
import { quotagate } from 'quotagate';
import { byKey, clockAt, later, serve, statuses, tally, until } from '../support/http';
import { redisServer } from '../support/servers';
import { connect, describeRedis, describeStores, load, patient, startApp } from '../support/shared';
import { open } from '../support/stores';

/** An API on default outage settings, and a second opinion of what the store holds. */
async function apiOn(store, kind, port, more = {}) {
  const options = {
    name: randomUUID(),
    limit: 100,
    per: 'day',
    key: byKey,
    now: clockAt().now,
    ...more,
  };
  const gate = quotagate({ ...options, store });
  const events = [];
  gate.on('storeDown', () => events.push('down')).on('storeUp', () => events.push('up'));
  const api = await serve(express, gate);
  let witness;
  const stored = async (key = 'caller') => {
    witness ??= quotagate({
      ...options,
      ...patient(),
      name: options.name,
      store: (await connect(kind, port)).store,
    });
    return (await witness.usage({ headers: { 'x-key': key } })).default.used;
  };
  const expectStored = async (used, key?) => {
    await until(() => !gate.isStoreDown);
    await until(async () => (await stored(key)) === used, 3000).catch(() => {});
    expect(await stored(key)).toBe(used);
  };
  const hit = async (count, callers = 16, key?) =>
    tally(await load(count, callers, () => api.url, key));
  return Object.assign(api, { gate, events, hit, expectStored });
}

const nodesOf = (server) => server.nodes ?? [server];
const each = (server, action) => Promise.all(nodesOf(server).map((node) => node[action]()));

describeStores((kind, server) => {
  const start = async (more?) =>
    apiOn((await connect(kind, server().port)).store, kind, server().port, more);
  const failures = [['killed and restarted', 'kill', 'start']];
  if (kind !== 'PostgreSQL') failures.push(['frozen', 'freeze', 'thaw']);

  test.each(failures)(
    '%s: a caller at 95 of 100 gets 5 more, and the store shows them afterwards',
    async (_how, fail, mend) => {
      const api = await start();
      expect(await api.hit(95)).toEqual({ 200: 95 });
      await api.hit(1, 1, 'other');
      await each(server(), fail);
      try {
        await new Promise((resolve) => setTimeout(resolve, 50));
        expect(await api.hit(300)).toEqual({ 200: 5, 429: 295 });
        expect(await api.hit(30, 8, 'other')).toEqual({ 200: 30 });
      } finally {
        await each(server(), mend);
      }
      await api.expectStored(100);
      await api.expectStored(31, 'other');
      expect(await api.hit(1)).toEqual({ 429: 1 });
      expect(api.events.slice(-2)).toEqual(['down', 'up']);
    },
    60_000,
  );

  test.each(failures)(
    '%s under load: every request is served, and none is counted twice',
    async (_how, fail, mend) => {
      const api = await start({ limit: 1e6 });
      const running = api.hit(2000);
      await until(() => api.handled > 300);
      await each(server(), fail);
      await until(() => api.handled > 1000).finally(() => each(server(), mend));
      expect(await running).toEqual({ 200: 2000 });
      if (kind !== 'PostgreSQL') return api.expectStored(2000);
      // SQL cannot tell whether a write that was cut off had arrived, so it is not made again.
      await until(() => !api.gate.isStoreDown);
      await until(
        async () =>
          (await api.gate.usage({ headers: { 'x-key': 'caller' } })).default.used >= 2000 - 16,
      );
      expect(
        (await api.gate.usage({ headers: { 'x-key': 'caller' } })).default.used,
      ).toBeLessThanOrEqual(2000);
    },
    60_000,
  );
});

describeStores((kind, server) => {
  test('with one node lost, limiting goes on and sharing resumes', async () => {
    const api = await apiOn((await connect(kind, server().port)).store, kind, server().port, {
      limit: 10,
    });
    const keys = Array.from({ length: 12 }, (_, i) => `caller-${i}`);
    const hitAll = (count) => Promise.all(keys.map((key) => api.hit(count, 2, key)));
    await hitAll(7);
    await server().nodes[1].kill();
    const during = await hitAll(20).finally(() => server().nodes[1].start());
    expect(during).toEqual(keys.map(() => ({ 200: 3, 429: 17 })));
    expect(api.events).toContain('down');
    for (const key of keys) await api.expectStored(10, key);
  }, 60_000);
}, /Cluster/);

describeStores((kind, server) => {
  test('scripts flushed under load cause no error, and each request counts once', async () => {
    const api = await apiOn((await connect(kind, server().port)).store, kind, server().port, {
      ...patient(),
      limit: 1e6,
    });
    const { client: admin } = await connect('ioredis', server().port);
    const running = api.hit(1500);
    for (let mark = 0; mark < 1500; mark += 100) {
      await until(() => api.handled >= mark).then(() => admin.script('FLUSH'));
    }
    expect([await running, api.events]).toEqual([{ 200: 1500 }, []]);
    await api.expectStored(1500);
  });

  test('replies lost under load count each request once', async () => {
    let losses = 0;
    let loseNext = false;
    const proxy = createServer((inner) => {
      const outer = connectSocket(server().port, '127.0.0.1');
      for (const [one, other] of [
        [inner, outer],
        [outer, inner],
      ]) {
        one.on('error', () => {}).on('close', () => other.destroy());
      }
      inner.pipe(outer);
      outer.on('data', (reply) => {
        if (!loseNext || !/^\$\d+\r\n\d+ 1 /.test(reply.toString())) return inner.write(reply);
        loseNext = false;
        losses++;
        inner.destroy();
      });
    }).listen(0, '127.0.0.1');
    await once(proxy, 'listening');
    later(() => proxy.close());
    const { store } = await connect(kind, (proxy.address() as any).port);
    const api = await apiOn(store, kind, server().port, { limit: 1e6 });
    for (let round = 1; round <= 3; round++) {
      const running = api.hit(300);
      await until(() => api.handled > round * 300 - 280);
      loseNext = true;
      expect(await running).toEqual({ 200: 300 });
      await api.expectStored(round * 300);
    }
    expect(losses).toBe(3);
  });

  test.each([
    ['allow', { 200: 10 }],
    ['deny', { 503: 10 }],
  ])(
    "whenStoreFails: '%s' counts nothing, not even a charge that arrives late",
    async (whenStoreFails, during) => {
      const api = await apiOn((await connect(kind, server().port)).store, kind, server().port, {
        limit: 2,
        whenStoreFails,
      });
      await api.hit(1);
      server().freeze();
      expect(await api.hit(10, 1).finally(server().thaw)).toEqual(during);
      await api.expectStored(1);
    },
  );

  test('a process that closes during an outage ends by itself', async () => {
    const app = await startApp(kind, server().port, {
      name: randomUUID(),
      limits: { daily: { limit: 5, per: 'day' } },
    });
    server().freeze();
    later(server().thaw);
    expect(tally(await load(9, 3, () => app.url))).toEqual({ 200: 5, 429: 4 });
    expect(await app.stop()).toEqual([0, null]);
  });

  test('a lockout keeps locking, and its failures reach other processes afterwards', async () => {
    const gate = {
      name: randomUUID(),
      whenStoreFails: 'allow',
      limits: { any: { limit: 1, per: 'day' } },
    };
    const [one, other] = [
      await startApp(kind, server().port, gate),
      await startApp(kind, server().port, { ...gate, storeTimeoutMs: 20_000 }),
    ];
    expect(await load(2, 1, () => `${one.url}/login`)).toEqual([401, 401]);
    server().freeze();
    expect(await load(5, 1, () => `${one.url}/login`).finally(server().thaw)).toEqual([
      401, 401, 401, 429, 429,
    ]);
    const { client: admin } = await connect('ioredis', server().port);
    await until(async () => (await admin.keys(`*${gate.name}:login/key/failures:*`)).length === 5);
    const refusal = await (
      await fetch(`${other.url}/login`, { headers: { 'X-Key': 'caller' } })
    ).json();
    expect(refusal).toMatchObject({ error: 'api_key_locked', details: { retry_after_sec: 900 } });
  });

  test.each(['sliding', 'token-bucket'])(
    'a %s limit goes on from where it stood',
    async (algorithm) => {
      const clock = clockAt('12:00:00');
      const api = await apiOn((await connect(kind, server().port)).store, kind, server().port, {
        limit: 10,
        per: 'minute',
        algorithm,
        now: clock.now,
      });
      await api.hit(10);
      server().freeze();
      later(server().thaw);
      clock.advance(algorithm === 'sliding' ? 77_000 : 18_000);
      expect(await api.hit(8, 1)).toEqual({ 200: 3, 429: 5 });
      server().thaw();
      await api.expectStored(10);
    },
  );
}, /^Redis$/);

describeRedis('Redis down at start-up', () => {
  test.each([
    ['ioredis', {}],
    ['ioredis', { enableOfflineQueue: false }],
    ['ioredis', { maxRetriesPerRequest: 1 }],
    ['node-redis', {}],
    ['node-redis', { disableOfflineQueue: true }],
  ])('with %s %p, the app limits throughout, then shares', async (kind, options) => {
    const server = await redisServer();
    later(server.stop);
    const { store, close } = open[kind](server.port, options);
    later(close);
    const api = await apiOn(store, kind, server.port);
    expect(await api.hit(60)).toEqual({ 200: 60 });
    await server.start();
    await api.expectStored(60);
    expect(await statuses(41, () => api.get('/').set('X-Key', 'caller'))).toEqual([
      ...Array(40).fill(200),
      429,
    ]);
    await api.expectStored(100);
  });
});
