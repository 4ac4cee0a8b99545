// Faults that a Redis client on its default settings never leaves by itself, and lost writes.
import { fork } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { connect as connectSocket, createServer } from 'node:net';
import { quotagate } from 'quotagate';
import { redisStore } from 'quotagate/redis';
import { newCounter, NOW_MS } from '../support/counters';
import { later, until } from '../support/http';
import { startCluster, startRedis } from '../support/servers';
import { describeRedis, startProxy } from '../support/shared';
import { CLIENTS, clusterClient, connected, host, plainClient } from './redis-clients';

/** One address for whichever server `target` names. It can make its open connections go silent. */
async function startAddress(target) {
  const open = new Set<any>();
  const proxy = createServer((inner) => {
    const outer = connectSocket(address.target, host);
    const link = { inner, outer, isSilent: false, held: [] };
    open.add(link);
    inner.on('data', (bytes) => (link.isSilent ? link.held.push(bytes) : outer.write(bytes)));
    outer.on('data', (bytes) => link.isSilent || inner.write(bytes));
    for (const socket of [inner, outer]) {
      socket.setNoDelay().on('error', () => {});
      socket.on('close', () => (open.delete(link), inner.destroy(), outer.destroy()));
    }
  }).listen(0, host);
  await once(proxy, 'listening');
  const address = {
    target,
    port: (proxy.address() as any).port,
    open,
    silence: () => open.forEach((link) => (link.isSilent = true)),
    deliverLate() {
      for (const link of open) {
        link.isSilent = false;
        for (const bytes of link.held.splice(0)) link.outer.write(bytes);
      }
    },
    cut: () => open.forEach(({ inner }) => inner.destroy()),
  };
  later(() => (address.cut(), void proxy.close()));
  return address;
}

async function startServer(flags = []) {
  const server = await startRedis(['--repl-diskless-sync-delay', '0', ...flags]);
  later(server.stop);
  return Object.assign(server, { admin: plainClient('ioredis', server.port) });
}

function gateOn(client, name = randomUUID(), options = {}): any {
  const gate = quotagate({
    name,
    store: redisStore(client),
    limit: 1_000_000,
    per: 'month',
    key: (req: any) => req.key ?? 'caller',
    now: () => NOW_MS,
    ...options,
  });
  return Object.assign(
    gate.on('storeDown', () => {}),
    { storedAs: `*${name}*:caller` },
  );
}

async function storedCount(admin, gate) {
  const key = (await admin.keys(gate.storedAs)).find((name) => !name.includes('/holds:'));
  return Number(key && (await admin.get(key)));
}

describeRedis('a Redis connection', () => {
  test('that goes silent is left, with nothing lost or doubled, and is used again when it answers', async () => {
    const { port, admin } = await startServer();
    await admin.select(3);
    const recover = async (name) => {
      const address = await startAddress(port);
      const client = await connected(plainClient(name, address.port));
      await client.select(3);
      const gate = gateOn(client);
      await gate.charge({});
      address.silence();
      const appsOwn = client.incr(name);
      for (let i = 1; i < 130; i++) expect((await gate.charge({})).ok).toBe(true);
      await until(() => !gate.isStoreDown);
      expect(await storedCount(admin, gate)).toBe(130);

      address.deliverLate();
      expect(await appsOwn).toBe(1);
      await until(() => address.open.size === 1);
      expect((await gate.charge({})).usage.default.used).toBe(131);
    };
    await Promise.all(CLIENTS.map(recover));
  });

  test("to one node of a cluster that goes silent is left, while the cluster's client is kept", async () => {
    const cluster = await startCluster(1);
    later(cluster.stop);
    const node = `${host}:${cluster.port}`;
    const recover = async (name) => {
      const address = await startAddress(cluster.port);
      const map = { [node]: { host, port: address.port } };
      const options = name.startsWith('io') ? { natMap: map } : { nodeAddressMap: map };
      const client = await connected(clusterClient(name, address.port, options));
      const gate = gateOn(client);
      await gate.charge({});
      address.silence();
      for (let i = 1; i < 20; i++) await gate.charge({});
      await until(() => !gate.isStoreDown);
      expect(await storedCount(plainClient('ioredis', cluster.port), gate)).toBe(20);
      await (client.destroy ?? client.disconnect).call(client);
      await until(() => address.open.size === 0);
    };
    await Promise.all(['ioredis5', 'ioredis', 'redis4', 'redis'].map(recover));
  });

  test('that goes silent is left also by a client that has a command timeout', async () => {
    const { port, admin } = await startServer();
    const address = await startAddress(port);
    const gate = gateOn(plainClient('ioredis', address.port, { commandTimeout: 600 }));
    await gate.charge({});
    address.silence();
    await gate.charge({});
    await until(() => !gate.isStoreDown);
    expect(await storedCount(admin, gate)).toBe(2);
  });

  test('to a demoted primary is left for the new one, until the client itself reconnects', async () => {
    const [demoted, promoted] = [await startServer(), await startServer()];
    const address = await startAddress(demoted.port);
    const clients = await Promise.all(
      CLIENTS.map((it) => connected(plainClient(it, address.port))),
    );
    const gates = clients.map((client) => gateOn(client));
    const chargeAll = () => Promise.all(gates.map((gate) => gate.charge({})));
    const counts = () => Promise.all(gates.map((gate) => storedCount(promoted.admin, gate)));
    await Promise.all(gates.map((gate) => gate.charge({ key: 'before' })));
    await demoted.admin.replicaof(host, promoted.port);
    address.target = promoted.port;

    await chargeAll();
    await until(async () => (await counts()).every((count) => count === 1));
    for (const client of clients) expect(await client.ping()).toBe('PONG');

    await demoted.kill();
    await Promise.all(
      clients.map((client) => new Promise((resolve) => client.once('ready', resolve))),
    );
    await until(() => address.open.size === CLIENTS.length);
    await chargeAll();
    await until(async () => (await counts()).every((count) => count === 2));
  });

  test('that the store opened keeps no process alive once the app closes its client', async () => {
    const { port } = await startServer();
    const run = async (kind) => {
      const address = await startAddress(port);
      const child = fork(require.resolve('./redis-process.js'), [kind, address.port], {
        execArgv: [],
      });
      later(() => child.kill('SIGKILL'));
      await once(child, 'message');
      address.silence();
      child.disconnect();
      expect(await once(child, 'exit')).toEqual([0, null]);
    };
    await Promise.all(['ioredis', 'node-redis'].map(run));
  });
});

describeRedis('a refund on Redis', () => {
  const chargeEight = (gate) =>
    Promise.all(Array.from({ length: 8 }, () => gate.charge({}, { cost: 4000 })));

  test.each(['ioredis', 'redis'])(
    'through %s, of charges that a promoted replica never got, takes nothing from other usage',
    async (name) => {
      const [primary, replica] = [await startServer(), await startServer()];
      const replication = await startAddress(primary.port);
      await replica.admin.replicaof(host, replication.port);
      const address = await startAddress(primary.port);
      const gate = gateOn(await connected(plainClient(name, address.port)));
      await gate.charge({}, { cost: 26_000 });
      const replicated = await gate.charge({}, { cost: 5000 });
      await until(async () => (await storedCount(replica.admin, gate)) === 31_000);

      const stream = await gate.charge({}, { reserve: { default: 9000 } });
      await stream.settle({ default: 500 });
      await until(async () => (await storedCount(replica.admin, gate)) === 31_500);

      replication.silence();
      const charges = await chargeEight(gate);
      for (const total of [1000, 3000]) await stream.settle({ default: total });
      await until(async () => (await storedCount(primary.admin, gate)) === 66_000);
      await replica.admin.replicaof('NO', 'ONE');
      address.target = replica.port;
      await primary.kill();

      // A later total is billed whole, also if it is settled before the gate has found the new primary.
      if (name === 'redis') await stream.settle({ default: 3500 });
      // Other batches come first, and must not make the lost ones look held.
      for (let i = 0; i < 12; i++) await gate.charge({ key: 'other' });
      await until(() => !gate.isStoreDown);
      for (const charge of charges) await charge.settle({ default: 300 });
      await replicated.settle({ default: 4000 });
      if (name !== 'redis') await stream.settle({ default: 3500 });
      await gate.close();
      expect(await storedCount(replica.admin, gate)).toBe(35_900);
    },
  );

  test('of charges whose replies were lost at the start of an outage of 61 minutes is exact', async () => {
    const { port, admin } = await startServer();
    let isDown = false;
    let hasArrived = false;
    const proxy = await startProxy(port, (_bytes, direction) => {
      if (isDown && direction === 'reply') hasArrived = true;
      return isDown && hasArrived;
    });
    const gate = gateOn(await connected(plainClient('redis', proxy)));
    await gate.charge({}, { cost: 30_000 });
    isDown = true;
    const charges = await chargeEight(gate);
    for (const charge of charges) await charge.settle({ default: 300 });
    expect(await storedCount(admin, gate)).toBeGreaterThan(30_000);

    const outageMs = 61 * 60_000;
    for (const key of await admin.keys('*')) {
      await admin.pexpire(key, (await admin.pttl(key)) - outageMs);
    }
    const now = performance.now.bind(performance);
    jest.spyOn(performance, 'now').mockImplementation(() => now() + outageMs);
    isDown = false;
    await gate.close();
    expect(await storedCount(admin, gate)).toBe(32_400);
  });

  test('says which charges a restart lost, and takes one whose receipt may have expired as held', async () => {
    const { admin } = await startServer();
    const store: any = redisStore(admin);
    const [counter, other] = [newCounter({ cost: 5 }), newCounter({ cost: 5 })];
    const { receipts } = await store.charge([counter], NOW_MS);
    await admin.flushall();
    const kept = await store.charge([{ ...counter, cost: 20 }, other], NOW_MS);
    const refunds = [
      { ...counter, receipt: receipts[0] },
      { ...other, receipt: kept.receipts[1] },
    ];
    expect((await store.refund(refunds, NOW_MS)).lost).toEqual([true, false]);
    expect(await store.read(refunds, NOW_MS)).toEqual([20, 0]);

    jest.spyOn(performance, 'now').mockReturnValue(performance.now() + 25 * 3_600_000);
    expect((await store.refund([refunds[0]], NOW_MS)).lost).toEqual([false]);
    expect(await store.read([counter], NOW_MS)).toEqual([15]);
  });
});

describeRedis('a frozen node of a cluster', () => {
  test('makes no request wait once the outage is known, and loses nothing', async () => {
    const cluster = await startCluster();
    later(cluster.stop);
    const keys = Array.from({ length: 200 }, (_, i) => ({ key: `key-${i}` }));
    const gates = [];
    for (const name of ['ioredis', 'redis']) {
      gates.push(gateOn(await connected(clusterClient(name, cluster.port))));
      for (const caller of keys.slice(0, 20)) await gates.at(-1).charge(caller);
    }
    cluster.nodes[1].freeze();
    const chargeThrough = async (gate) => {
      await Promise.all(keys.slice(0, 20).map((caller) => gate.charge(caller)));
      expect(gate.isStoreDown).toBe(true);
      let unanswered = 0;
      gate.on('storeCall', ({ failed }) => (unanswered += Number(failed)));
      for (const caller of keys.slice(20)) expect((await gate.charge(caller)).ok).toBe(true);
      expect(unanswered).toBe(0);
    };
    await Promise.all(gates.map(chargeThrough));
    cluster.nodes[1].thaw();
    for (const gate of gates) {
      await until(() => !gate.isStoreDown);
      const usages = await Promise.all(keys.map((caller) => gate.usage(caller)));
      expect(usages.map((it) => it.default.used)).toEqual(keys.map((_, i) => (i < 20 ? 2 : 1)));
    }
  });
});

describeRedis('a Redis server with little memory', () => {
  const LIFETIME = { per: 'lifetime', limit: 10, storeTimeoutMs: 20_000 };
  const KEPT = { keep: '90d', storeTimeoutMs: 20_000 };

  test('keeps spent credits and overrides when a cache fills it', async () => {
    const { admin } = await startServer([
      '--maxmemory',
      '4mb',
      '--maxmemory-policy',
      'volatile-lru',
    ]);
    const gate = gateOn(admin, randomUUID(), { ...LIFETIME, overrides: true });
    later(() => gate.close());
    for (const key of ['caller', 'earlier']) await gate.charge({ key }, { cost: 10 });
    const estimated = await gate.charge({ key: 'streaming' }, { cost: 8 });
    await gate.override('default', 'banned', { block: true });
    // An earlier release gave such a count a TTL, and a spent one is only ever refused.
    await admin.expire((await admin.keys('*:earlier'))[0], 1e9);
    expect((await gate.charge({ key: 'earlier' })).ok).toBe(false);

    const value = 'x'.repeat(20_000);
    for (let i = 0; i < 1000; i++) await admin.set(`cache:${i}`, value, 'EX', 600);
    expect(await admin.info('stats')).toMatch(/evicted_keys:[1-9]/);
    for (const key of await admin.keys('quotagate:v1:*')) {
      if (!key.includes(':calls:')) expect([key, await admin.pttl(key)]).toEqual([key, -1]);
    }
    for (const key of ['caller', 'earlier']) {
      expect((await gate.charge({ key })).refusal.status).toBe(402);
    }
    expect(await gate.overrides()).toHaveLength(1);

    // Receipts have a TTL, and which keys are evicted is a matter of chance.
    await admin.del(await admin.keys('*:calls:*'));
    await estimated.settle({ default: 3 });
    expect((await gate.usage({ key: 'streaming' })).default.used).toBe(3);
  });

  test('gives one warning, and only if billed counts are at risk', async () => {
    const { admin } = await startServer(['--appendonly', 'yes']);
    const emitWarning = jest.spyOn(process, 'emitWarning').mockImplementation(() => {});
    const warnings = async (maxMemory, policy, options) => {
      await admin.config('SET', 'maxmemory', maxMemory, 'maxmemory-policy', policy);
      emitWarning.mockClear();
      const gate = gateOn(admin, randomUUID(), options);
      for (let i = 0; i < 3; i++) await gate.charge({});
      return emitWarning.mock.calls.map(([, { code }]: any) => code);
    };
    expect(await warnings('1gb', 'volatile-lru', KEPT)).toEqual(['QUOTAGATE_STORE_EVICTS']);
    expect(await warnings('1gb', 'allkeys-lfu', LIFETIME)).toEqual(['QUOTAGATE_STORE_EVICTS']);
    expect(await warnings('1gb', 'volatile-lru', LIFETIME)).toEqual([]);
    expect(await warnings('1gb', 'allkeys-lru', { storeTimeoutMs: 20_000 })).toEqual([]);
    expect(await warnings('1gb', 'noeviction', KEPT)).toEqual([]);
    expect(await warnings('0', 'allkeys-lru', KEPT)).toEqual([]);
  });

  test('being full from the start is an outage, not a mistake in the set-up', async () => {
    const { admin } = await startServer(['--maxmemory', '1']);
    const gate = gateOn(admin);
    expect((await gate.charge({})).ok).toBe(true);
    await admin.config('SET', 'maxmemory', '0');
    await gate.close();
    expect(await storedCount(admin, gate)).toBe(1);
  });
});

describeRedis('a Redis server that may crash', () => {
  const CREDITS = { per: 'lifetime', limit: 10, storeTimeoutMs: 20_000 };

  async function warningsOf(client, options) {
    const emitWarning = jest.spyOn(process, 'emitWarning').mockImplementation(() => {});
    emitWarning.mockClear();
    const gate = gateOn(client, randomUUID(), options);
    for (let i = 0; i < 3; i++) await gate.charge({});
    return emitWarning.mock.calls.map(([text, { code }]: any) => `${code} ${text}`);
  }

  test('gives one warning if it has billed counts, no append-only file and no replica', async () => {
    const { admin, port } = await startServer();
    const warning = expect.stringMatching(/^QUOTAGATE_STORE_NOT_DURABLE .*appendonly/);
    expect(await warningsOf(admin, CREDITS)).toEqual([warning]);
    expect(await warningsOf(admin, { keep: '90d', storeTimeoutMs: 20_000 })).toEqual([warning]);
    expect(await warningsOf(admin, { storeTimeoutMs: 20_000 })).toEqual([]);
    await startServer(['--replicaof', host, `${port}`]);
    await until(async () => /connected_slaves:1/.test(await admin.info('replication')));
    expect(await warningsOf(admin, CREDITS)).toEqual([]);
  });

  test('with the setting that the warning names, keeps spent credits through kill -9', async () => {
    const server = await startServer(['--appendonly', 'yes']);
    expect(await warningsOf(server.admin, CREDITS)).toEqual([]);
    const gate = gateOn(server.admin, randomUUID(), CREDITS);
    await gate.charge({}, { cost: 10 });
    await server.kill();
    await server.start();
    expect(await storedCount(server.admin, gate)).toBe(10);
  });
});
