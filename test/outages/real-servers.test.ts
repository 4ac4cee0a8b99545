import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { connect as connectSocket, createServer } from 'node:net';
import { quotagate } from 'quotagate';
import { clockAt, later, statuses, tally, until } from '../support/http';
import { redisServer } from '../support/servers';
import { connect, describeRedis, describeStores, load, patient, startApp } from '../support/shared';
import { open } from '../support/stores';
import { apiOn, startProcess } from './api';

const nodesOf = (server) => server.nodes ?? [server];
const each = (server, action) => Promise.all(nodesOf(server).map((node) => node[action]()));

function survivesFailures(kind, server) {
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
}

function survivesALostNode(kind, server) {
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

  test('with one node silent, callers who spent their limit on the others get no more', async () => {
    const keys = Array.from({ length: 12 }, (_, i) => `caller-${i}`);
    const { name } = patient();
    const start = async () =>
      apiOn((await connect(kind, server().port)).store, kind, server().port, { name, limit: 3 });
    const [elsewhere, api] = [await start(), await start()];
    for (const key of keys) await api.hit(1, 1, key).then(() => elsewhere.hit(2, 1, key));
    const node = server().nodes[1];
    const { client: admin } = await connect('ioredis', node.port);
    const lost = (await admin.keys(`*${name}*`)).map((stored) => stored.split(':').at(-1));
    node.freeze();
    later(node.thaw);
    await Promise.all(lost.map((key) => api.hit(1, 1, key)));
    expect(await statuses(12, (i) => api.get('/').set('X-Key', keys[i]))).toEqual(
      keys.map((key) => (lost.includes(key) ? 200 : 429)),
    );
    node.thaw();
    await api.expectStored(5, lost[0]);
    expect(api.events).toEqual(['down', 'up']);
  });
}

function survivesOnRedis(kind, server) {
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
        if (!loseNext || !/^(:\d+|\$\d+\r\n\d+ 1 )/.test(reply.toString())) {
          return inner.write(reply);
        }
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

  test('a lockout that is told to keeps locking, and its failures reach other processes afterwards', async () => {
    const gate = { name: randomUUID(), whenStoreFails: 'allow', limit: 1, per: 'day' };
    const setting = { kind, port: server().port, nowMs: clockAt().ms };
    const [one, other] = await Promise.all([
      startProcess({ ...setting, gate, lockout: { whenStoreFails: 'local' } }),
      startProcess({ ...setting, gate: { ...gate, storeTimeoutMs: 20_000 } }),
    ]);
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

  test('a key that is locked through one process gets in through no other', async () => {
    const gate = { name: randomUUID(), whenStoreFails: 'allow', limit: 1, per: 'day' };
    const setting = { kind, port: server().port, nowMs: clockAt().ms, gate };
    const [one, other] = await Promise.all([startProcess(setting), startProcess(setting)]);
    await load(1, 1, () => `${other.url}/login`, 'someone else');
    expect(await load(6, 1, () => `${one.url}/login`)).toEqual([401, 401, 401, 401, 401, 429]);
    server().freeze();
    const during = await load(8, 2, () => `${other.url}/login`).finally(server().thaw);
    expect(tally(during)).toEqual({ 503: 8 });
    await until(async () => (await load(1, 1, () => `${other.url}/login`))[0] === 429);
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
}

function sharesAcrossProcesses(kind, server) {
  const setting = (gate) => ({ kind, port: server().port, gate: { name: randomUUID(), ...gate } });

  test('SIGTERM just as the store comes back loses nothing', async () => {
    const witness = await apiOn((await connect(kind, server().port)).store, kind, server().port);
    const { name } = witness.options;
    const app = await startProcess({
      ...setting({ name, limit: 1000, per: 'day' }),
      nowMs: clockAt().ms,
    });
    await load(10, 1, () => app.url);
    await each(server(), 'freeze');
    const during = await load(100, 4, () => app.url).finally(() => each(server(), 'thaw'));
    expect([tally(during), await app.terminate()]).toEqual([{ 200: 100 }, [0, null]]);
    await witness.expectStored(110);
  });

  test('slots go on through an outage, and the store ends with those still held', async () => {
    const clock = clockAt();
    const limits = { streams: { concurrent: 4, key: () => 'caller' } };
    const options = { name: randomUUID(), limits, now: clock.now };
    const open = async (more?) =>
      quotagate({ ...options, ...more, store: (await connect(kind, server().port)).store }).on(
        'storeDown',
        () => {},
      );
    const [gate, other] = [await open(), await open({ storeTimeoutMs: 20_000 })];
    const held = async () => (await other.usage({})).streams.used;
    await other.charge({});
    const [kept, freed] = [await gate.charge({}), await gate.charge({})];

    await each(server(), 'freeze');
    later(() => each(server(), 'thaw'));
    const during = [await gate.charge({}), await gate.charge({})];
    await Promise.all([freed.release(), during[0].release()]);
    during.push(await gate.charge({}), await gate.charge({}), await gate.charge({}));
    expect(during.map(({ ok }) => ok)).toEqual([true, false, true, true, false]);
    await during[2].release();
    await each(server(), 'thaw');

    await until(async () => !gate.isStoreDown && (await held()) === 3);
    await kept.release();
    expect(await held()).toBe(2);
    await gate.close();
    expect(await held()).toBe(1);
    await other.close();
  });

  test("a bucket neither stalls nor gains when one process's clock is 30 s ahead", async () => {
    const bucket = setting({ algorithm: 'token-bucket', limit: 10, per: 'minute' });
    const fast = { ...bucket, aheadMs: 30_000 };
    const apps = await Promise.all([startProcess(bucket), startProcess(fast)]);
    const send = (app, key) => fetch(app.url, { headers: { 'X-Key': key } });
    await load(10, 1, () => apps[1].url, 'first fast');
    const refusal = await send(apps[0], 'first fast');
    expect(Number(refusal.headers.get('retry-after'))).toBeLessThanOrEqual(6);
    await load(10, 1, () => apps[0].url, 'first slow');
    expect([refusal.status, (await send(apps[1], 'first slow')).status]).toEqual([429, 429]);
  });
}

describeStores((kind, server) => {
  survivesFailures(kind, server);
  if (/Cluster/.test(kind)) survivesALostNode(kind, server);
  else if (/redis/.test(kind)) survivesOnRedis(kind, server);
  if (/^(ioredis|postgresStore)/.test(kind)) sharesAcrossProcesses(kind, server);
});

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
