import { randomUUID } from 'node:crypto';
import fc from 'fast-check';
import { memoryStore, quotagate } from 'quotagate';
import { mapStore } from '../../docs/examples/map-store';
import { collect, figures, gateInMemory } from '../support/full-stores';
import { clockAt, later } from '../support/http';
import { hasPostgres, hasRedis, startCluster, startPostgres, startRedis } from '../support/servers';
import { connect } from '../support/shared';
import { startSqlite } from '../support/stores';
import { startCommanded } from '../support/commanded-process';

const key = (req) => req.id;
const tokens = {
  limit: (req) => req.limit ?? 100,
  overage: Infinity,
  per: 'month',
  keep: '90d',
  key,
};
const limits = {
  tokens,
  own: { ...tokens, anchor: () => '2026-11-20T08:00:00Z', timeZone: () => 'Asia/Tokyo' },
  credits: { limit: 10_000, per: 'lifetime', key, storedAs: 'bought' },
  daily: { limit: 10_000, per: 'day', key, anonymous: 'address' },
  rate: { limit: 10_000, per: 'minute', key },
};
const COPIED = ['tokens', 'own', 'credits', 'daily'];
const KEYS = ['plain', 'auth0|123', '#1', 'k'.repeat(101)];

const sorted = (rows) => rows.map((row) => JSON.stringify(row)).sort();

/** Every kept period of every key, and the overrides. */
async function booksOf(gate, names = COPIED, keys = KEYS) {
  const rows = await Promise.all(
    names.flatMap((name) => keys.map((key) => collect(gate.list(name, { key })))),
  );
  return [rows.map(sorted), sorted(await gate.overrides())];
}

function gatesOn(stores, options: any = { limits }) {
  const clock = clockAt();
  const shared = { name: randomUUID(), now: clock.now, storeTimeoutMs: 20_000, overrides: true };
  const gates: any[] = stores.map((store) => quotagate({ ...shared, ...options, store }));
  for (const gate of gates) later(() => gate.close());
  return { gates, clock };
}

(hasRedis && hasPostgres ? describe : describe.skip)('between servers', () => {
  const starts = {
    sqlite: startSqlite,
    postgresStore: startPostgres,
    ioredis: startRedis,
    'ioredis on Cluster': startCluster,
  };
  const servers: any = {};
  beforeAll(() =>
    Promise.all(
      Object.entries(starts).map(async ([kind, start]) => (servers[kind] = await start())),
    ),
  );
  afterAll(() => Promise.all(Object.values<any>(servers).map((server) => server.stop())));
  const storesOf = (...kinds) =>
    Promise.all(
      kinds.map(async (kind) =>
        kind === 'memory' ? memoryStore() : (await connect(kind, servers[kind].port)).store,
      ),
    );

  test.each([
    ['sqlite', 'postgresStore'],
    ['postgresStore', 'ioredis on Cluster'],
    ['ioredis on Cluster', 'ioredis'],
    ['ioredis', 'sqlite'],
    ['memory', 'ioredis'],
  ])('from %s to %s, the books are equal, and follow later changes', async (...kinds) => {
    const stores = await storesOf(...kinds);
    const { gates, clock } = gatesOn(stores);
    const [old, gate] = gates;
    const spend = (cost, limit?) =>
      Promise.all(KEYS.map((id) => old.charge({ id, limit }, { cost })));
    await old.override('credits', KEYS[1], { add: 5, note: 'kept' });
    await spend(150);
    await spend(20, 1000);
    clock.set('2027-02-01T00:00:00Z');
    await spend(60);
    await old.override('tokens', 'banned', { block: true });
    expect(await gate.copyFrom(stores[0])).toEqual({ counts: 24, overrides: 2 });
    expect(await booksOf(gate)).toEqual(await booksOf(old));
    const named = (await collect(gate.list('daily'))).map(({ key }) => key);
    expect(named).toEqual(expect.arrayContaining(KEYS.slice(0, 3)));
    for (const id of KEYS) {
      expect(await figures(gate, { id })).toEqual({ ...(await figures(old, { id })), rate: 0 });
    }
    expect(await gate.copyFrom(stores[0])).toEqual({ counts: 0, overrides: 0 });

    await spend(70);
    for (const name of COPIED) await old.erase(name, KEYS[3]);
    for (const name of COPIED) await old.reset(name, KEYS[1]);
    await old.charge({ id: KEYS[1], limit: 10 }, { cost: 40 });
    await old.adjust('tokens', KEYS[2], -30, { at: '2027-01-15T00:00:00Z' });
    await old.override('tokens', 'banned', null);
    expect(await gate.copyFrom(stores[0])).toEqual({ counts: 19, overrides: 1 });
    expect(await booksOf(gate)).toEqual(await booksOf(old));
  });

  test.each([
    ['sqlite', 'postgresStore'],
    ['postgresStore', 'ioredis'],
    ['ioredis', 'ioredis on Cluster'],
  ])('usage in both %s and %s is overage where the sum passes the limit', async (...kinds) => {
    const stores = await storesOf(...kinds);
    const amounts = {
      limit: { free: 50, capped: 80, pro: 100, max: 1000 },
      overage: { free: 0, capped: 30, pro: Infinity, max: Infinity },
    };
    const plans = { plans: Object.keys(amounts.limit), plan: (req) => req.plan };
    const [old, gate] = gatesOn(stores, { ...plans, ...tokens, ...amounts }).gates;
    // The plan and the further cost in the old store, the same in the new one, and the overage.
    const cases = [
      ['pro', 80, 'pro', 80, 70],
      ['pro', 110, 'pro', 110, 130],
      ['free', 40, 'free', 40, 0],
      ['capped', 90, 'capped', 70, 30],
      ['pro', 80, 'max', 500, 0],
    ] as const;
    for (const [id, [plan]] of cases.entries()) await old.charge({ id, plan }, { cost: 10 });
    await gate.copyFrom(stores[0]);
    for (const [id, [oldPlan, oldCost, plan, cost]] of cases.entries()) {
      await old.charge({ id, plan: oldPlan }, { cost: oldCost });
      await gate.charge({ id, plan }, { cost });
    }
    await gate.copyFrom(stores[0]);
    for (const [key, [, oldCost, , cost, overage]] of cases.entries()) {
      const rows = await collect(gate.list('default', { key }));
      expect(rows).toMatchObject([{ used: 10 + oldCost + cost, overage }]);
    }
  });

  test('counts with shardBy leave a cluster, and are refused by one', async () => {
    const stores = await storesOf('ioredis on Cluster', 'postgresStore');
    const options = { limits: { tokens: { ...tokens, shardBy: () => 'org' } } };
    const [old, gate] = gatesOn(stores, options).gates;
    await old.charge({ id: 'a' }, { cost: 150 });
    await gate.copyFrom(stores[0]);
    await old.adjust('tokens', 'a', -20);
    await gate.copyFrom(stores[0]);
    expect(await figures(gate, { id: 'a' }, 'overage')).toEqual({ tokens: 30 });
    const [onCluster] = gatesOn(stores, options).gates;
    await expect(onCluster.copyFrom(stores[1])).rejects.toThrow(/'tokens' has shardBy/);
  });

  test('erase leaves nothing of a key that was copied', async () => {
    const stores = await storesOf('sqlite', 'ioredis');
    const [old, gate] = gatesOn(stores).gates;
    for (const id of ['forget-me', 'forget|me']) await old.charge({ id }, { cost: 150 });
    await gate.copyFrom(stores[0]);
    const { client } = await connect('ioredis', servers.ioredis.port);
    const stored = () => client.keys(`*:${gate.gateName}:[^/]*`);
    expect((await stored()).length).toBeGreaterThan(16);
    for (const name of COPIED) {
      for (const id of ['forget-me', 'forget|me']) await gate.erase(name, id);
    }
    expect(await stored()).toEqual([]);
  });

  test('two processes under traffic move twice, through a kill -9, and end exact', async () => {
    const kinds = ['sqlite', 'postgresStore', 'ioredis'];
    const ports = Object.fromEntries(kinds.map((kind) => [kind, servers[kind].port]));
    const name = randomUUID();
    function start() {
      const app = startCommanded(require.resolve('./moving-process.js'), [
        name,
        JSON.stringify(ports),
      ]);
      later(() => app.child.kill('SIGKILL'));
      return app;
    }
    const apps = [start(), start()];
    await Promise.all(apps.map((app) => app.ask('use', kinds[0])));
    for (const [from, to] of [kinds.slice(0, 2), kinds.slice(1)]) {
      const doomed = start();
      const ended = new Promise((resolve) =>
        doomed.child.on('exit', (_code, signal) => resolve(signal)),
      );
      void doomed.ask('copy', { from, to, dieAfter: 300 });
      expect(await ended).toBe('SIGKILL');
      await apps[0].ask('copy', { from, to });
      for (const app of apps) await app.ask('use', to);
      expect((await apps[1].ask('copy', { from, to })).counts).toBeGreaterThan(0);
    }
    const expected = {};
    for (const app of apps) {
      for (const [id, used] of Object.entries<number>(await app.ask('stop'))) {
        expected[id] = (expected[id] ?? 0) + used;
      }
    }
    const { tokens, credits } = await apps[0].ask('books');
    expect(credits).toEqual(expected);
    expect(Object.keys(expected)).toHaveLength(600);
    // Each key was past its limit of 10 before the first copy began, so the rest is overage.
    const overages = Object.entries<number>(expected).map(([id, used]) => [id, [used, used - 10]]);
    expect(tokens).toEqual(Object.fromEntries(overages));
  }, 120_000);
});

test("a copy adds to the target's own usage and overage, from each source apart", async () => {
  const stores = [memoryStore(), memoryStore(), memoryStore()];
  const { gates } = gatesOn(stores, { limits: { tokens } });
  for (const [i, cost] of [130, 50, 105].entries()) await gates[i].charge({ id: 'a' }, { cost });
  const copyBoth = () => Promise.all([0, 0, 1].map((i) => gates[2].copyFrom(stores[i])));
  await copyBoth();
  expect(await collect(gates[2].list('tokens'))).toMatchObject([{ used: 285, overage: 185 }]);
  await gates[0].adjust('tokens', 'a', -10);
  await copyBoth();
  expect(await collect(gates[2].list('tokens'))).toMatchObject([{ used: 275, overage: 175 }]);
});

test('after any changes and copies, one more copy makes the books equal', async () => {
  const step = fc.tuple(
    fc.constantFrom('charge', 'charge', 'adjust', 'reset', 'copy'),
    fc.integer({ min: 1, max: 150 }),
    fc.constantFrom(10, 100, 200),
  );
  const property = fc.asyncProperty(
    fc.array(step, { minLength: 5, maxLength: 25 }),
    async (steps) => {
      const stores = [memoryStore(), memoryStore()];
      const [old, gate] = gatesOn(stores, { limits: { tokens } }).gates;
      for (const [kind, cost, limit] of steps) {
        if (kind === 'charge') await old.charge({ id: 'a', limit }, { cost });
        else if (kind === 'adjust') await old.adjust('tokens', 'a', -cost);
        else if (kind === 'reset') await old.reset('tokens', 'a');
        else await gate.copyFrom(stores[0]);
      }
      await gate.copyFrom(stores[0]);
      const bill = async (of) =>
        (await collect(of.list('tokens'))).map((it) => [it.used, it.overage]);
      expect(await bill(gate)).toEqual(await bill(old));
    },
  );
  await fc.assert(property, { seed: 1, numRuns: 200 });
});

test('a part of an override that was changed after the first copy stays', async () => {
  const stores = [memoryStore(), memoryStore()];
  const [old, gate] = gatesOn(stores).gates;
  await old.override('tokens', 'a', { limit: 1, add: 1, block: true });
  await gate.copyFrom(stores[0]);
  await gate.override('tokens', 'a', { limit: 2, block: null });
  await old.override('tokens', 'a', { limit: 3, add: 3 });
  await gate.copyFrom(stores[0]);
  expect((await gate.overrides()).map(({ override }) => override)).toEqual([
    { limit: 2 },
    { add: 3 },
  ]);
});

test('a sliding quota, and an anonymous caller, are copied', async () => {
  const stores = [memoryStore(), memoryStore()];
  const daily = { ...limits.daily, algorithm: 'sliding' };
  const { gates, clock } = gatesOn(stores, { limits: { daily } });
  const caller = { ip: '2001:db8::1' };
  await gates[0].charge(caller, { cost: 100 });
  clock.advance(86_400_000);
  const { refund } = await gates[0].charge(caller, { cost: 7 });
  await gates[1].copyFrom(stores[0]);
  expect(await figures(gates[1], caller)).toEqual({ daily: 56 });
  await refund();
  await gates[1].copyFrom(stores[0]);
  expect(await figures(gates[1], caller)).toEqual({ daily: 49 });
});

test('overrides are copied by a gate that has them off', async () => {
  const stores = [memoryStore(), memoryStore()];
  const [old, next] = gatesOn(stores, { name: 'api', limits: { tokens } }).gates;
  await old.override('tokens', 'a', { block: true });
  const [, script] = gatesOn(stores, { name: 'api', limits: { tokens }, overrides: false }).gates;
  expect(await script.copyFrom(stores[0])).toEqual({ counts: 0, overrides: 1 });
  expect(await next.overrides()).toEqual(await old.overrides());
});

test('a copy that would count twice, or cannot be made, is refused', async () => {
  const stores = [memoryStore(), memoryStore(), memoryStore({ maxKeys: 1 })];
  const [old, gate, small] = gatesOn(stores, { limits: { tokens } }).gates;
  for (const id of ['a', 'b']) await old.charge({ id }, { cost: 5 });
  await gate.copyFrom(stores[0]);
  await expect(old.copyFrom(stores[1])).rejects.toThrow(/would count usage twice/);
  await expect(old.copyFrom(stores[0])).rejects.toThrow(/the gate's own/);
  await expect(old.copyFrom(undefined)).rejects.toThrow(/must be a store/);
  await expect(old.copyFrom(mapStore())).rejects.toThrow(/copyFrom's argument needs a store/);
  await expect(old.copyFrom(stores[1], { onProgress: 1 })).rejects.toThrow(/must be a function/);
  await expect(small.copyFrom(stores[0])).rejects.toThrow(/maxKeys/);
  await expect(gateInMemory({ limits }).gate.copyFrom(stores[0])).rejects.toThrow(/needs the name/);
  expect(await figures(old, { id: 'a' })).toEqual({ tokens: 5 });
});
