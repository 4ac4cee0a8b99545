// Chains, holds, period records, listing and overrides, on each way that Redis can be set up.
import { createHash, randomUUID } from 'node:crypto';
import fc from 'fast-check';
import { memoryStore } from 'quotagate';
import { redisStore } from 'quotagate/redis';
import { newCounter, NOW_MS } from '../support/counters';
import { later } from '../support/http';
import { startCluster, startRedis } from '../support/servers';
import { describeRedis } from '../support/shared';
import { CLIENTS, clusterClient, connected, plainClient } from './redis-clients';

const DAY_MS = 86_400_000;

function windowOf(gate, limit, algorithm = 'calendar') {
  const isWindowless = algorithm === 'token-bucket' || algorithm === 'concurrent';
  const lengthMs = algorithm === 'concurrent' ? 30_000 : DAY_MS;
  const id = (start) =>
    `v1:${gate}:${limit}:${lengthMs}:${algorithm}${isWindowless ? '' : `:${start}`}`;
  return {
    id: id(1),
    previousId: id(0),
    algorithm,
    startMs: NOW_MS,
    endMs: NOW_MS + lengthMs,
    nextEndMs: NOW_MS + 2 * lengthMs,
    expiresMs: NOW_MS + 3 * DAY_MS,
  };
}

const counterOf = (window, key, fields = {}) => newCounter({ window, key, shard: key, ...fields });
const periodOf = (limit, key?) => ({ limit, startMs: NOW_MS, endMs: NOW_MS + DAY_MS, key });

async function listed(store, prefixes, more = {}) {
  const rows = [];
  for await (const page of store.list({ prefixes, least: 0, ...more }, NOW_MS)) rows.push(...page);
  return rows;
}

const step = fc.record({
  kind: fc.constantFrom('charge', 'charge', 'charge', 'settle', 'refund', 'inspect', 'reset'),
  key: fc.constantFrom('a', 'b|ü'),
  holder: fc.constantFrom(undefined, 'h1', 'h2', 'h3'),
  entry: fc.constantFrom('allowance', 'allowance', 'promo', 'credits'),
  cap: fc.constantFrom(0, 3, Infinity),
  cost: fc.nat(6),
  weight: fc.nat(8),
  limit: fc.constantFrom(4, 10, 25),
  other: fc.constantFrom(undefined, 'calendar', 'sliding', 'token-bucket', 'concurrent'),
  laterMs: fc.constantFrom(0, 0, 0, 11_000, 30_000),
});

/** A chain of three limits, and perhaps one more limit that stands alone. */
function countersOf(gate, { kind, key, holder, entry, cap, cost, weight, limit, other }) {
  const billed = (name, algorithm, isEntry, fields) =>
    counterOf(windowOf(gate, name, algorithm), key, {
      cost: isEntry || kind === 'refund' ? cost : 0,
      limit,
      refill: limit,
      period: { ...periodOf(limit === 25 ? Infinity : limit - 2), cap },
      hold: {
        window: windowOf(gate, `${name}/holds`, 'concurrent'),
        holder: kind === 'inspect' ? undefined : holder,
        weight: isEntry && holder ? weight : 0,
      },
      ...fields,
    });
  const last = kind === 'settle' ? { limit: Infinity } : {};
  const counters = [
    billed('allowance', 'calendar', entry === 'allowance', { spills: true }),
    billed('promo', 'calendar', entry === 'promo', { spills: true, limit: 3 }),
    billed('credits', 'calendar', entry === 'credits', last),
  ];
  if (other === 'concurrent') {
    const slot = { limit: 2, holder: holder ?? 'h0' };
    counters.unshift(counterOf(windowOf(gate, 'slots', other), key, slot));
  } else if (other) counters.push(billed(other, other, true, last));
  return counters;
}

async function perform(store, kind, counters, nowMs) {
  const result = await store[kind === 'settle' ? 'charge' : kind](counters, nowMs);
  if (kind === 'refund' || kind === 'reset') return undefined;
  const { charged, used, reserved, added } = result;
  // Each store chooses its own stamps.
  const periods = result.periods?.map((it) => it && { ...it, stamp: it.stamp > 0 });
  return { used, reserved, periods, ...(kind !== 'inspect' && { charged, added }) };
}

const SET_UPS: any = [
  ['one server', () => startRedis(), plainClient],
  ['a cluster behind one address', () => startCluster(1), plainClient],
  ['a cluster', () => startCluster(), clusterClient],
];

describeRedis.each(SET_UPS)('Redis as %s', (title: any, start: any, clientOf: any) => {
  let server;
  beforeAll(async () => void (server = await start()));
  afterAll(() => server?.stop());
  const open = async (name = 'ioredis', options = {}, prefix?): Promise<any> =>
    redisStore(await connected(clientOf(name, server.port, options)), { prefix });
  const admins = () => (server.nodes ?? [server]).map(({ port }) => plainClient('ioredis', port));
  const keysLike = async (pattern) =>
    (await Promise.all(admins().map((admin) => admin.keys(pattern)))).flat();

  test('any run of chains, holds and refunds gives what the memory store gives', async () => {
    const store = await open();
    const agree = async (turns) => {
      const [gate, model] = [randomUUID(), memoryStore()];
      let nowMs = NOW_MS;
      for (const together of turns) {
        const calls = together.map((it) => [it.kind, countersOf(gate, it), (nowMs += it.laterMs)]);
        const runOn = (on) =>
          Promise.all(calls.map(([kind, list, at]) => perform(on, kind, list, at)));
        expect(await runOn(store)).toEqual(await runOn(model));
      }
    };
    const turns = fc.array(fc.array(step, { minLength: 1, maxLength: 4 }), {
      minLength: 12,
      maxLength: 20,
    });
    await fc.assert(fc.asyncProperty(turns, agree), {
      seed: 19,
      numRuns: 15,
      endOnFailure: true,
    });
  });

  test('a chain beside a limit of another key says what each gained, or takes nothing', async () => {
    const [store, gate] = [await open(), randomUUID()];
    const counters = [
      counterOf(windowOf(gate, 'first'), 'account', { cost: 5, limit: 3, spills: true }),
      counterOf(windowOf(gate, 'second'), 'account', { cost: 0, limit: 20 }),
      counterOf(windowOf(gate, 'rate'), 'key', { limit: 1 }),
    ];
    expect(await store.charge(counters, NOW_MS)).toMatchObject({ added: [3, 2, 1] });
    expect(await store.charge(counters, NOW_MS)).toMatchObject({ charged: false, used: [3, 2, 1] });
    expect(await store.read(counters, NOW_MS)).toEqual([3, 2, 1]);
  });

  if (title !== 'one server') {
    test('a chain over two hash slots is an error that says what to do', async () => {
      const chain = [newCounter({ spills: true }), newCounter({ shard: 'other', cost: 0 })];
      await expect((await open()).charge(chain, NOW_MS)).rejects.toMatchObject({
        rejected: 'counter',
        message: expect.stringContaining('shardBy'),
      });
    });
  }

  test('ended holds, and a reset count and its record, leave no key', async () => {
    const [store, gate] = [await open(), randomUUID()];
    const hold = { window: windowOf(gate, 'holds', 'concurrent'), holder: 'crashed', weight: 5 };
    const counter = counterOf(windowOf(gate, 'tokens'), 'a', { hold, period: periodOf(9) });
    await store.charge([counter], NOW_MS);
    const next = { ...counter, cost: 0, hold: { ...hold, holder: 'next' } };
    expect((await store.charge([next], NOW_MS + 30_000)).reserved).toEqual([5]);
    await store.refund([next], NOW_MS + 30_000);
    await store.reset([{ ...counter, shard: undefined }], NOW_MS);
    expect(await keysLike(`*${gate}*`)).toEqual([]);
  });

  test.each([
    ...CLIENTS.map((name) => [name, {}]),
    ['ioredis', { keyPrefix: 'a[p]p*:' }],
    ['ioredis', { keyPrefix: '{app}:' }],
    ['ioredis', { redisOptions: { keyPrefix: 'app:' } }],
    ['ioredis', { keyPrefix: 'app:', redisOptions: { keyPrefix: 'other:' } }],
    ['ioredis5', { keyPrefix: 'app:', enableAutoPipelining: true }],
    ['redis', { keyPrefix: 'app?:', commandOptions: { typeMapping: { 36: Buffer, 58: String } } }],
  ])(
    'through %s with %p, a listing gives its own counters once, and can erase them',
    async (name: any, options) => {
      const store = await open(name, options, 'q*[\\]:');
      const gate = `${randomUUID()}*`;
      const keys = [...Array.from({ length: 40 }, (_, i) => `key:${i}`), 'auth0|%_*ü'];
      const charge = (window) =>
        Promise.all(
          keys.map((key, i) =>
            store.charge(
              [counterOf(window, key, { cost: i + 1, period: periodOf(50, key) })],
              NOW_MS,
            ),
          ),
        );
      const window = windowOf(gate, 'tokens');
      for (const it of [window, windowOf(`${gate}x`, 'tokens'), windowOf(gate, 'tokens2')]) {
        await charge(it);
      }

      const prefixes = [`v1:${gate}:tokens:`, `v1:${gate}:tokens/address:`];
      const rows = (await listed(store, prefixes)).sort((a, b) => a.count - b.count);
      const hash = createHash('sha256').update(keys[40], 'utf16le').digest('hex');
      expect(rows).toMatchObject(
        keys.map((key, i) => ({
          windowId: window.id,
          key: i < 40 ? key : `~${hash}`,
          isHashed: i === 40,
          count: i + 1,
          period: periodOf(50, key),
        })),
      );
      if (name === 'ioredis5') {
        expect(await listed(store, prefixes, { least: 40 })).toHaveLength(2);
        expect(await listed(store, prefixes, { key: keys[40] })).toEqual([rows[40]]);
        expect(await listed(store, prefixes, { key: '39' })).toContainEqual(rows[39]);
      }

      const found = rows.map((row) => counterOf(window, row.key, { ...row, shard: undefined }));
      expect(await store.read(found, NOW_MS)).toEqual(rows.map(({ count }) => count));
      await store.reset(found, NOW_MS);
      expect(await store.read(found, NOW_MS)).toEqual(rows.map(() => 0));
    },
  );

  test('a listing gives slots, buckets and a record whose count is gone, each with 0', async () => {
    const [store, gate] = [await open(), randomUUID()];
    const counters = ['concurrent', 'token-bucket', 'calendar'].map((algorithm) =>
      counterOf(windowOf(gate, 'limit', algorithm), 'a', { holder: 'h', refill: 1 }),
    );
    await store.charge([counters[0], counters[1], { ...counters[2], period: periodOf(7) }], NOW_MS);
    await store.reset([counters[2]], NOW_MS);
    const rows = await listed(store, [`v1:${gate}:`]);
    expect(
      rows.map(({ windowId, count, period }) => [windowId, count, period?.limit]).sort(),
    ).toEqual(counters.map(({ window }, i) => [window.id, 0, i === 2 ? 7 : undefined]).sort());
    expect(await listed(store, [`v1:${gate}:`], { least: 1 })).toEqual([]);
  });

  test('overrides have a version, no TTL, and leave nothing once they have ended', async () => {
    const [store, other, gate] = [await open(), await open('redis'), `{${randomUUID()}}`];
    const write = (id, text, untilMs, nowMs = NOW_MS) =>
      store.writeOverride(gate, { id, text, untilMs }, nowMs);
    const none = await other.readOverrides(gate, undefined, NOW_MS);
    expect(none.texts).toEqual([]);
    expect([await write('a', '"a"', Infinity), await write('b', '"b"', NOW_MS + 5)]).toEqual([
      true,
      true,
    ]);
    const { version, texts } = await other.readOverrides(gate, none.version, NOW_MS);
    expect(texts.sort()).toEqual(['"a"', '"b"']);
    expect(await other.readOverrides(gate, version, NOW_MS)).toEqual({ version });
    for (const admin of admins()) {
      for (const key of await admin.keys('*v1:overrides:*')) expect(await admin.pttl(key)).toBe(-1);
    }
    await write('a', undefined, 0, NOW_MS + 5);
    expect((await other.readOverrides(gate, version, NOW_MS)).texts).toEqual([]);
  });

  if (title === 'a cluster behind one address') {
    test.each(['ioredis', 'redis'])(
      '%s shares its counters with a Cluster client',
      async (name) => {
        const counters = [newCounter(), newCounter({ key: 'other', shard: 'other' })];
        const asCluster = redisStore(clusterClient('ioredis', server.port));
        await asCluster.charge(counters, NOW_MS);
        expect((await (await open(name)).charge(counters, NOW_MS)).used).toEqual([2, 2]);
        expect(await asCluster.read(counters, NOW_MS)).toEqual([2, 2]);
      },
    );

    test("counts that are stored under the client's own hash tag get no other tag", async () => {
      const counter = newCounter();
      await admins()[0].set(`{app}quotagate:${counter.window.id}:caller`, 7);
      const store = await open('ioredis', { keyPrefix: '{app}' });
      expect((await store.charge([counter], NOW_MS)).used).toEqual([8]);
    });
  }

  if (title === 'a cluster') {
    test('a plain client to one node of several is an error that says what to do', async () => {
      const store = redisStore(plainClient('ioredis', server.port));
      const counters = Array.from({ length: 20 }, (_, i) => newCounter({ shard: `${i}` }));
      await expect(store.charge(counters, NOW_MS)).rejects.toMatchObject({
        rejected: 'access',
        message: expect.stringContaining('Cluster client'),
      });
    });

    test.each<any>([...CLIENTS.map((name) => [name, {}]), ['ioredis', { keyPrefix: '{app}' }]])(
      '%s with %p knows the server of each partition',
      async (name, options) => {
        const [store, window] = [await open(name, options), windowOf(randomUUID(), 'limit')];
        const counters = Array.from({ length: 12 }, (_, i) => counterOf(window, `key-${i}`));
        await store.charge(counters, NOW_MS);
        const servers = {};
        for (const admin of admins()) {
          for (const key of await admin.keys(`*${window.id}*`)) {
            servers[key.split(':').at(-1)] = `127.0.0.1:${admin.options.port}`;
          }
        }
        expect(counters.map((it) => store.serverOf(store.partitionOf(it)))).toEqual(
          counters.map(({ key }) => servers[key]),
        );
      },
    );
  }

  if (title !== 'one server') return;

  test('a record lives as long as its count, also when a later charge lengthens that', async () => {
    const [store, admin] = [await open(), admins()[0]];
    const counter = newCounter({ period: periodOf(5) });
    const window = { ...counter.window, expiresMs: NOW_MS + DAY_MS };
    const record = `quotagate:${window.id}:caller!period`;
    await store.charge([counter], NOW_MS);
    expect(await admin.pttl(record)).toBeGreaterThan(120_000);
    await store.charge([{ ...counter, window }], NOW_MS);
    await store.charge([{ ...counter, period: periodOf(6) }], NOW_MS);
    expect(JSON.parse(await admin.get(record))).toEqual([6, NOW_MS, NOW_MS + DAY_MS]);
    expect(await admin.pttl(record)).toBeGreaterThan(DAY_MS - 60_000);
  });

  test('a listing gives each key once when SCAN repeats keys', async () => {
    const client = plainClient('ioredis', server.port);
    const scan = client.scan.bind(client);
    let before = [];
    client.scan = async (...args) => {
      const [cursor, keys] = await scan(...args);
      const repeated = [...before, ...keys, ...keys];
      before = keys;
      return [cursor, repeated];
    };
    const { id } = windowOf(randomUUID(), 'limit');
    await client.mset(Array.from({ length: 3000 }, (_, i) => [`quotagate:${id}:${i}`, 1]).flat());
    expect(await listed(redisStore(client), [`${id}:`])).toHaveLength(3000);
  });

  test('a listing during which the server restarts is an error', async () => {
    const own = await startRedis([]);
    later(own.stop);
    const pages = redisStore(plainClient('ioredis', own.port)).list(
      { prefixes: ['v1:'], least: 0 },
      NOW_MS,
    );
    const readAll = async () => {
      let isRestarted = false;
      for await (const page of pages) {
        if (page.length === 0 && !isRestarted) await own.kill().then(own.start);
        isRestarted = true;
      }
    };
    await expect(readAll()).rejects.toThrow('list again');
  });

  test('overrides past the cap are refused, but ended ones take no room', async () => {
    const [store, gate] = [await open(), randomUUID()];
    const write = (id, nowMs, untilMs = Infinity) =>
      store.writeOverride(gate, { id, text: '1', untilMs }, nowMs);
    await write('short', NOW_MS, NOW_MS + 10);
    await Promise.all(Array.from({ length: 9999 }, (_, i) => write(`${i}`, NOW_MS)));
    expect([await write('new', NOW_MS), await write('7', NOW_MS)]).toEqual([false, true]);
    expect(await write('new', NOW_MS + 10)).toBe(true);
    expect((await store.readOverrides(gate, undefined, NOW_MS)).texts).toHaveLength(10_000);
  });

  test("the scripts work where '%d' takes whole numbers only, as in Lua 5.4", async () => {
    const client = plainClient('ioredis', server.port);
    const strict = `local string = { format = function(form, ...)
      local at = 0
      for kind in form:gmatch('%%[%d.]*(%a)') do
        at = at + 1
        assert(kind ~= 'd' or select(at, ...) % 1 == 0, 'number has no integer representation')
      end
      return string.format(form, ...)
    end }\n`;
    const run = client.eval.bind(client);
    client.eval = (source, ...rest) => run(strict + source, ...rest);
    client.evalsha = () => Promise.reject(new Error('NOSCRIPT'));
    const [store, gate] = [redisStore(client), randomUUID()];
    expect(Math.abs((await store.time()) - Date.now())).toBeLessThan(10_000);
    for (const other of ['sliding', 'token-bucket', 'concurrent']) {
      const asked = { kind: 'charge', key: 'a', holder: 'h', cost: 1, weight: 1, limit: 7, other };
      const counters = countersOf(gate, asked);
      expect((await store.charge(counters, NOW_MS + 7)).charged).toBe(true);
      const cost = other === 'token-bucket' ? 1 / 3 : 1;
      await store.refund([{ ...counters[3], cost }], NOW_MS + 11);
    }
  });
});
