import { randomUUID } from 'node:crypto';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { spawn } from 'node:child_process';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { quotagate } from 'quotagate';
import { redisStore } from 'quotagate/redis';
import { NOW_MS } from '../support/counters';
import { collect } from '../support/full-stores';
import { later, until } from '../support/http';
import { redisServer, startRedis } from '../support/servers';
import { describeRedis } from '../support/shared';
import { connected, host, ioredis, library, nodeRedis } from './redis-clients';

const CUSTOMERS = 5000;

describeRedis('Redis Sentinel, with two replicas', () => {
  const stops = [];
  let primary;
  let sentinels;

  beforeAll(async () => {
    primary = await startRedis(['--appendonly', 'yes', '--repl-diskless-sync-delay', '0']);
    stops.push(primary.stop);
    for (let i = 0; i < 2; i++) {
      stops.push((await startRedis(['--replicaof', host, `${primary.port}`])).stop);
    }
    const { Redis } = library('ioredis');
    const admin = new Redis(primary.port, host);
    await until(async () => (await admin.info('replication')).split('state=online').length === 3);
    admin.disconnect();

    // Sentinel needs a configuration file, as its first argument. It takes an unused server's port.
    const unused = await redisServer();
    const dir = mkdtempSync(join(tmpdir(), 'quotagate-'));
    const settings = `port ${unused.port}\nbind ${host}\nsentinel monitor main ${host} ${primary.port} 1`;
    writeFileSync(join(dir, 'sentinel.conf'), settings);
    const child = spawn('redis-server', ['sentinel.conf', '--sentinel'], { cwd: dir });
    stops.push(unused.stop, () => (child.kill('SIGKILL'), rmSync(dir, { recursive: true })));
    sentinels = [{ host, port: unused.port }];
    const sentinel = new Redis(unused.port, host, { maxRetriesPerRequest: null });
    sentinel.on('error', () => {});
    await until(async () => {
      const replicas = await sentinel.call('SENTINEL', 'REPLICAS', 'main');
      return replicas.filter((it) => it[it.indexOf('flags') + 1] === 'slave').length === 2;
    });
    sentinel.disconnect();
  }, 60_000);
  afterAll(() => Promise.all(stops.map((stop) => stop())));

  function clientOf(name) {
    if (name === 'ioredis') return ioredis(new (library(name).Redis)({ name: 'main', sentinels }));
    const options = { name: 'main', sentinelRootNodes: sentinels, replicaPoolSize: 1 };
    return nodeRedis(library(name).createSentinel(options));
  }

  test.each(['redis', 'redis5', 'ioredis'])('%s lists and erases every key', async (name) => {
    const gate = quotagate({
      name: randomUUID(),
      store: redisStore(await connected(clientOf(name))),
      limits: { monthly: { limit: 10, per: 'month', key: (req: any) => req.id } },
      now: () => NOW_MS,
      storeTimeoutMs: 20_000,
    });
    later(() => gate.close());
    const ids = Array.from({ length: CUSTOMERS }, (_, i) => `c${i}`);
    await Promise.all(ids.map((id) => gate.charge({ id })));
    const listed = async () => (await collect(gate.list('monthly'))).map(({ key }) => key).sort();
    expect(await listed()).toEqual(ids.toSorted());
    for (const id of ids.slice(0, 20)) await gate.erase('monthly', id);
    expect(await listed()).toEqual(ids.slice(20).sort());
  });
});
