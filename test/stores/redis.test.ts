import { randomUUID } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { Redis } from 'ioredis';
import { memoryStore, quotagate } from 'quotagate';
import { redisStore } from 'quotagate/redis';
import { checkStore } from 'quotagate/testing';
import { newCounter, NOW_MS } from '../support/counters';
import { later, tally, until } from '../support/http';
import { startCluster, startRedis } from '../support/servers';
import { connect, describeRedis, patient, startProxy } from '../support/shared';
import { CLIENTS, clusterClient, host, library, nodeRedis, plainClient } from './redis-clients';

/** Racing charges of every algorithm, over enough keys to reach every node. */
async function expectExact(client) {
  await client.connecting;
  const store = redisStore(client);
  const limits = ['calendar', 'sliding', 'token-bucket', 'concurrent'].map((algorithm) =>
    newCounter({ limit: 3, refill: 3 }, algorithm),
  );
  const charges = Array.from({ length: 150 }, (_, i) => {
    const key = `caller-${i % 30}`;
    return store.charge(
      limits.map((limit) => ({ ...limit, key, shard: key, holder: `${i}` })),
      NOW_MS,
    );
  });
  expect(tally((await Promise.all(charges)).map(({ charged }) => charged))).toEqual({
    true: 90,
    false: 60,
  });
  for (const limit of [1, 2 ** 52, Number.MAX_SAFE_INTEGER]) {
    const alone = [newCounter({ cost: limit, limit })];
    expect(await store.charge(alone, NOW_MS)).toMatchObject({ charged: true, used: [limit] });
    expect(await store.charge(alone, NOW_MS)).toEqual({ charged: false, used: [limit] });
  }
  expect(Math.abs((await store.time()) - Date.now())).toBeLessThan(10_000);
}

const gateOn = (store, name = randomUUID()) =>
  quotagate({
    name,
    store,
    limit: 5,
    per: 'day',
    key: (req: any) => req.key ?? 'caller',
    now: () => NOW_MS,
  });

const rejectedFor = (cause) => ({
  code: 'QUOTAGATE_STORE_REJECTED',
  message: expect.stringMatching(cause),
});

describeRedis('one Redis server', () => {
  let server, admin;
  beforeAll(async () => {
    server = await startRedis([]);
    admin = new Redis(server.port, host);
  });
  afterAll(() => (admin?.disconnect(), server?.stop()));

  const clientOf = (name, options = {}) => plainClient(name, server.port, options);

  test.each<any>([
    ...CLIENTS.map((name) => [name, {}]),
    ['ioredis5', { enableAutoPipelining: true, stringNumbers: true, lazyConnect: true }],
    ['redis4', { legacyMode: true }],
    ['redis5', { RESP: 3 }],
    ['redis', { commandOptions: { typeMapping: { 36: Buffer, 58: String } } }],
  ])('%s with %p counts exactly', (name, options) => expectExact(clientOf(name, options)));

  test.each(['redis5', 'redis'])('a pool of %s counts exactly', (name) =>
    expectExact(nodeRedis(library(name).createClientPool({ socket: { port: server.port, host } }))),
  );

  test('look-alikes of a client throw at set-up', () => {
    for (const client of [library('redis').createClient().legacy(), admin.pipeline()]) {
      expect(() => redisStore(client)).toThrow(/ioredis or node-redis/);
    }
  });

  async function requirePassword() {
    await admin.config('SET', 'requirepass', 'secret');
    later(() => admin.config('SET', 'requirepass', ''));
  }

  test.each(CLIENTS)(
    'a wrong password through %s is an error that names it, until it is right',
    async (name) => {
      await requirePassword();
      const username = randomUUID();
      await admin.acl('SETUSER', username, 'on', '>old', '~*', '+@all');
      const gate = gateOn(redisStore(clientOf(name, { username, password: 'new' })));
      for (let i = 0; i < 3; i++) {
        await expect(gate.charge({})).rejects.toMatchObject(rejectedFor(/WRONGPASS|NOAUTH/));
      }
      await admin.acl('SETUSER', username, '>new');
      await until(() =>
        gate.usage({}).then(
          () => true,
          () => false,
        ),
      );
      expect((await gate.charge({})).usage.default.used).toBe(1);
    },
  );

  test.each(CLIENTS)('a missing password through %s is an error that names it', async (name) => {
    await requirePassword();
    await expect(gateOn(redisStore(clientOf(name))).charge({})).rejects.toMatchObject(
      rejectedFor(/NOAUTH/),
    );
  });

  describe('the documented ACL', () => {
    const page = readFileSync('docs/redis.md', 'utf8');
    const rules = /^ACL SETUSER \w+ on >\w+ (.*)$/m.exec(page)[1].split(' ');
    const extras = [...new Set(page.match(/^\|.*/gm).join().match(/\+\w+/g))].filter(
      (rule) => !/cluster|asking|readonly|select/.test(rule),
    );
    async function storeUnder(...more) {
      const username = randomUUID();
      await admin.acl('SETUSER', username, 'on', '>secret', ...rules, ...more);
      return { username, store: redisStore(clientOf('ioredis', { username, password: 'secret' })) };
    }

    test('allows all that the store does', async () => {
      const { store } = await storeUnder(...extras);
      expect(await checkStore(store)).toEqual(await checkStore(memoryStore()));
      expect(await store.time()).toBeGreaterThan(0);
    });

    test('needs no more for billed limits, chains, settles and resets', async () => {
      const key = () => 'caller';
      const gate = quotagate({
        ...patient(),
        store: (await storeUnder()).store,
        limits: {
          tokens: { limit: 5, per: 'month', keep: '90d', unit: 'tokens', key, spillTo: 'credits' },
          credits: { limit: 10, per: 'lifetime', unit: 'tokens', key },
        },
      });
      await (await gate.charge({}, { cost: { tokens: 9 } })).settle({ tokens: 7 });
      await gate.reset('tokens', 'caller');
      expect(await gate.usage({})).toMatchObject({ tokens: { used: 0 }, credits: { used: 2 } });
    });

    test.each(extras)('without %s, its feature is an error that names it', async (rule) => {
      const { store }: any = await storeUnder(...extras.filter((it) => it !== rule));
      const gate = randomUUID();
      const hold = { window: newCounter({}, 'concurrent').window, holder: 'a', weight: 1 };
      const write = (text) =>
        store.writeOverride(gate, { id: 'a', text, untilMs: Infinity }, NOW_MS);
      const uses = [
        () => store.charge([newCounter({ hold })], NOW_MS),
        () => write('1').then(() => write(undefined)),
        () => store.readOverrides(gate, undefined, NOW_MS),
        async () => {
          for await (const page of store.list({ prefixes: [gate], least: 0 })) {
            expect(page).toEqual([]);
          }
        },
      ];
      const outcomes = await Promise.allSettled(uses.map((use) => use()));
      const errors = outcomes.flatMap((it: any) => it.reason ?? []);
      expect(errors.length).toBeGreaterThan(0);
      for (const { rejected, message } of errors) {
        expect(['access', 'counter']).toContain(rejected);
        expect(message.toLowerCase()).toContain(rule.slice(1));
      }
      expect((await store.charge([newCounter()], NOW_MS)).charged).toBe(true);
    });

    const needed = rules.filter((rule) => rule.startsWith('+') && !/incr|time|info/.test(rule));
    test.each([...needed.map((rule) => rule.replace('+', '-')), 'resetkeys'])(
      'with %s, the first charge is an error',
      async (rule) => {
        const { store } = await storeUnder(rule);
        await expect(gateOn(store).charge({})).rejects.toMatchObject(
          rejectedFor(/NOPERM|can't run this command/),
        );
      },
    );

    test('without INCR, nothing is lost', async () => {
      await expectExact(
        clientOf('ioredis', { username: (await storeUnder('-incr')).username, password: 'secret' }),
      );
    });

    test.each(['-set', '-pttl'])(
      '%s, taken away later, leaves no charge half made',
      async (rule) => {
        const { store, username } = await storeUnder();
        const [old, fresh] = [newCounter({ cost: 2 }), newCounter()];
        await store.charge([old], NOW_MS);
        await admin.acl('SETUSER', username, rule);
        for (const counters of [[old], [old, fresh]]) {
          await expect(store.charge(counters, NOW_MS)).rejects.toMatchObject({
            rejected: 'access',
          });
        }
        await admin.acl('SETUSER', username, rule.replace('-', '+'));
        expect((await store.charge([old, fresh], NOW_MS)).used).toEqual([4, 1]);
      },
    );
  });

  test.each([1, 2])(
    'a call of %i counters whose reply is lost counts once, charged or refused',
    async (count) => {
      let toLose = 0;
      const port = await startProxy(
        server.port,
        (_bytes, direction) => direction === 'reply' && toLose > 0 && toLose--,
      );
      for (const kind of ['ioredis', 'node-redis']) {
        const { store } = await connect(kind, port);
        const counters = Array.from({ length: count }, () => newCounter({ limit: 2 }));
        await store.charge(counters, NOW_MS);
        for (const charged of [true, false]) {
          toLose = 1;
          const result = await store.charge(counters, NOW_MS).catch((error) => error.retry());
          expect([toLose, result]).toMatchObject([0, { charged, used: counters.map(() => 2) }]);
        }
      }
    },
  );

  test('a server that has no scripts yet answers each call in one round trip', async () => {
    await admin.script('FLUSH');
    await admin.config('RESETSTAT');
    await expectExact(clientOf('ioredis'));
    expect(await admin.info('errorstats')).not.toMatch(/NOSCRIPT/);
  });

  test("a lone caller's receipt is given a new life each minute, and outlasts the day", async () => {
    const clock = jest.spyOn(performance, 'now').mockReturnValue(0);
    const prefix = `${randomUUID()}:`;
    const [store, counters] = [redisStore(admin, { prefix }), [newCounter()]];
    await store.charge(counters, NOW_MS);
    const [receipt] = await admin.keys(`${prefix}v1:calls:*`);
    await admin.pexpire(receipt, 86_400_000);
    clock.mockReturnValue(60_000);
    for (const used of [2, 3]) expect((await store.charge(counters, NOW_MS)).used).toEqual([used]);
    expect(await admin.pttl(receipt)).toBeGreaterThan(86_430_000);
  });

  test('a key that holds something else fails its own calls only, until it is reset', async () => {
    const store: any = redisStore(admin);
    for (const algorithm of ['calendar', 'sliding', 'token-bucket', 'concurrent']) {
      const [bad, good] = [newCounter({ refill: 1, holder: 'a' }, algorithm), newCounter()];
      await admin.set(`quotagate:${bad.window.id}:caller`, 'nonsense');
      await expect(store.charge([bad], NOW_MS)).rejects.toMatchObject({ rejected: 'counter' });
      expect(
        await Promise.allSettled([store.charge([good, bad], NOW_MS), store.charge([good], NOW_MS)]),
      ).toMatchObject([
        { reason: { rejected: 'counter', message: expect.stringContaining(bad.window.id) } },
        { value: { used: [1] } },
      ]);
      await store.reset([bad], NOW_MS);
      expect((await store.charge([bad], NOW_MS)).charged).toBe(true);
    }
  });
});

describeRedis('Redis Cluster', () => {
  let cluster;
  beforeAll(async () => void (cluster = await startCluster()));
  afterAll(() => cluster?.stop());
  const adminsOf = () =>
    Promise.all(cluster.nodes.map(async ({ port }) => (await connect('ioredis', port)).client));

  const clientOf = (name, options = {}, login = {}) =>
    clusterClient(name, cluster.port, options, login);

  test.each<any>([
    ...['redis4', 'redis5', 'redis'].map((name) => [name, {}]),
    ...['ioredis5', 'ioredis', 'iovalkey'].flatMap((name) => [
      [name, {}],
      [name, { enableAutoPipelining: true, keyPrefix: 'app:' }],
    ]),
  ])('%s with %p counts exactly, and goes straight to the right node', async (name, options) => {
    const admins = await adminsOf();
    for (const admin of admins) await admin.config('RESETSTAT');
    await expectExact(clientOf(name, options));
    for (const admin of admins) expect(await admin.info('errorstats')).not.toMatch(/MOVED/);
  });

  test.each(['ioredis5', 'ioredis', 'iovalkey'])(
    'a wrong password through %s is an error that names it',
    async (name) => {
      const store = redisStore(clientOf(name, {}, { username: 'nobody', password: 'wrong' }));
      await expect(gateOn(store).charge({})).rejects.toMatchObject(rejectedFor(/WRONGPASS/));
    },
  );

  test.each(['ioredis on Cluster', 'node-redis on Cluster'])(
    'through %s, a migrating slot leaves the others exact, and loses nothing',
    async (kind) => {
      const name = randomUUID();
      const [spender, gate] = [
        await connect(kind, cluster.port),
        await connect(kind, cluster.port),
      ].map(({ store }) => gateOn(store, name).on('storeDown', () => {}));
      const others = Array.from({ length: 10 }, (_, i) => ({ key: `other-${i}` }));
      for (const caller of others) await spender.charge(caller, { cost: 5 });
      await gate.charge({ key: kind });

      const admins: any = await adminsOf();
      const keysOn = await Promise.all(admins.map((admin) => admin.keys(`*${name}*~*`)));
      const from = keysOn.findIndex((keys: any) => keys.length > 0);
      const [source, target] = [admins[from], admins[(from + 1) % 3]];
      const slot = await source.cluster('KEYSLOT', keysOn[from][0]);
      const move = (keys) =>
        source.migrate(host, target.options.port, '', 0, 5000, 'KEYS', ...keys);
      await target.cluster('SETSLOT', slot, 'IMPORTING', await source.cluster('MYID'));
      await source.cluster('SETSLOT', slot, 'MIGRATING', await target.cluster('MYID'));
      await move(keysOn[from]);

      const listing = async () => {
        const used = [];
        for await (const row of spender.list('default')) used.push(row.used);
        return used.sort();
      };
      await expect(listing()).rejects.toMatchObject({
        cause: { message: expect.stringContaining('list again') },
      });
      expect((await gate.charge({ key: kind })).ok).toBe(true);
      for (const caller of others) expect((await gate.charge(caller)).ok).toBe(false);

      await move(await source.cluster('GETKEYSINSLOT', slot, 100));
      const id = await target.cluster('MYID');
      for (const admin of new Set([target, ...admins])) {
        await admin.cluster('SETSLOT', slot, 'NODE', id);
      }
      await until(() => !gate.isStoreDown);
      await gate.close();
      expect((await spender.usage({ key: kind })).default.used).toBe(2);
      expect(await listing()).toEqual([2, ...others.map(() => 5)]);
    },
  );
});
