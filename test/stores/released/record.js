// node record.js <folder of a built release>: prints what that release stores for the scenario.
const { createRequire } = require('node:module');
const path = require('node:path');
const { startCluster, startPostgres, startRedis } = require('../../support/servers');
const { open, postgresAt, startSqlite } = require('../../support/stores');
const { KEYS, RECORDED_MS, spendOnAccounts, spendOnBills, startScenario } = require('./scenario');

const release = createRequire(path.resolve(process.argv[2], 'package.json'));

/** The nth key is charged n times. Of two more keys, one is locked and one has a try left. */
async function spend(store, smooth) {
  const app = await startScenario(release('quotagate'), store, () => RECORDED_MS, smooth);
  for (const [i, key] of KEYS.entries()) for (let n = 0; n <= i; n++) await app.get('/', key);
  for (const key of ['locked', 'locked', 'locked', 'warned', 'warned']) {
    await app.get('/login', key);
  }
  for (let n = 0; n < 2; n++) await app.get('/ceiling');
  if (smooth) await spendOnBills(release('quotagate'), store);
  if (smooth) await spendOnAccounts(release('quotagate'), store);
  app.close();
}

async function recordRedis(start, kind) {
  const server = await start();
  const { client, ready, close } = open[kind](server.port);
  await ready;
  await spend(release('quotagate/redis').redisStore(client), true);
  const entries = [];
  for (const node of client.isCluster ? client.nodes('master') : [client]) {
    for (const key of await node.keys('*')) {
      if (key.includes('v1:calls:')) continue;
      const read = {
        string: () => node.get(key),
        zset: () => node.zrange(key, 0, '-1', 'WITHSCORES'),
        hash: () => node.hgetall(key),
      };
      entries.push([key, await read[await node.type(key)]()]);
    }
  }
  await close();
  await server.stop();
  return Object.fromEntries(entries.sort());
}

async function recordFlexible() {
  const server = await startPostgres();
  const { client, limiter, ready, close } = open.PostgreSQL(server.port);
  await ready;
  await spend(release('quotagate/flexible').flexibleStore(limiter), false);
  const { rows } = await client.query('SELECT key, points FROM counters ORDER BY key');
  await close();
  await server.stop();
  return Object.fromEntries(rows.map(({ key, points }) => [key, points]));
}

async function recordPostgres() {
  const server = await startPostgres();
  const { client, close } = open.postgresStore(server.port);
  const store = release('quotagate/postgres').postgresStore(postgresAt(server.port));
  await spend(store, true);
  const { rows } = await client.query(
    `SELECT id, count, state::text FROM quotagate_counters
      WHERE expires_at > now() AND id NOT LIKE 'v1:calls:%' ORDER BY id`,
  );
  await Promise.all([store.close(), close()]);
  await server.stop();
  return entriesOf(rows);
}

async function recordSqlite() {
  const file = startSqlite();
  const { client, close } = open.sqlite(file.port);
  await spend(release('quotagate/sqlite').sqliteStore(client), true);
  const rows = client.prepare('SELECT id, count, state FROM quotagate_counters ORDER BY id').all();
  await close();
  file.stop();
  return entriesOf(rows);
}

/** A row's value is its count or its state, or a list of the two if it has both. */
function entriesOf(rows) {
  const valueOf = (count, state) => (state === null ? count : count === 0 ? state : [count, state]);
  return Object.fromEntries(
    rows.map(({ id, count, state }) => [id, valueOf(Number(count), state)]),
  );
}

async function main() {
  const recorded = {
    Redis: await recordRedis(startRedis, 'ioredis'),
    'Redis Cluster': await recordRedis(startCluster, 'ioredis on Cluster'),
    PostgreSQL: await recordFlexible(),
    postgresStore: await recordPostgres(),
    SQLite: await recordSqlite(),
  };
  // The holds and slots that were left open would keep the process alive.
  process.stdout.write(JSON.stringify(recorded, null, 2), () => process.exit());
}

main();
