import { createHash } from 'node:crypto';
import express from 'express';
import { memoryStore, quotagate, uncounted } from 'quotagate';
import { redisStore } from 'quotagate/redis';
import { newCounter, NOW_MS } from '../support/counters';
import { byKey, clockAt, later, send, serve, statuses, tally } from '../support/http';
import { connect, describeStores, load, patient, startApp } from '../support/shared';

const usageAt = async ({ url }) =>
  (await fetch(`${url}/usage`, { headers: { 'X-Key': 'caller' } })).json() as any;

describeStores((kind, server) => {
  if (kind === 'libsql') return; // One SQLite driver is enough here.

  // SQLite's race is in sqlite.test.ts.
  if (kind !== 'sqlite') {
    test.each([
      // Only the Redis script and flexibleStore take one limit another way than two.
      ...(/^(ioredis|PostgreSQL)$/.test(kind)
        ? [['one limit', { tight: { limit: 1000, per: 'day' } }]]
        : []),
      [
        'a second limit',
        { wide: { limit: 9000, per: 'minute' }, tight: { limit: 1000, per: 'day' } },
      ],
    ])(
      'four processes racing 5,000 requests at %s admit exactly 1,000',
      async (_title, limits) => {
        const gate = { ...patient(), limits };
        const apps = [];
        for (let i = 0; i < 4; i++) apps.push(await startApp(kind, server().port, gate));
        expect(tally(await load(5000, 128, (i) => apps[i % 4].url))).toEqual({
          200: 1000,
          429: 4000,
        });
        const usage = await usageAt(apps[0]);
        for (const name of Object.keys(limits)) expect(usage[name].used).toBe(1000);
      },
      90_000,
    );
  }

  test('usage survives a restart and a new number, and the closed process ends by itself', async () => {
    const gate = patient();
    const before = await startApp(kind, server().port, {
      ...gate,
      limits: { daily: { limit: 10, per: 'day' } },
    });
    await load(7, 1, () => before.url);
    expect(await before.stop()).toEqual([0, null]);
    const after = await startApp(kind, server().port, {
      ...gate,
      limits: { daily: { limit: 9, per: 'day' } },
    });
    expect(await load(3, 1, () => after.url)).toEqual([200, 200, 429]);
  });

  test('wrong secrets sent to several processes at once do not pass the lockout', async () => {
    const gate = { ...patient(), limits: { any: { limit: 1, per: 'day' } } };
    const apps = [
      await startApp(kind, server().port, gate),
      await startApp(kind, server().port, gate),
    ];
    const guess = (i) => `${apps[i % 2].url}/login`;
    const seen = [...(await load(50, 50, guess)), ...(await load(6, 1, guess))];
    expect(tally(seen)).toEqual({ 401: 5, 429: 51 });
    for (const i of [0, 1]) {
      const refusal = await (await fetch(guess(i), { headers: { 'X-Key': 'caller' } })).json();
      expect(refusal).toMatchObject({ error: 'api_key_locked', details: { retry_after_sec: 900 } });
    }
  });

  test('strange keys keep their own counters', async () => {
    const long = 'k'.repeat(9999);
    const keys = [
      'a',
      'A',
      '{a}',
      '{a}b',
      '}{',
      'a:b',
      'a:',
      'a\0',
      'a\0b',
      '😀',
      '😁',
      "'; --",
      `${long}1`,
      `${long}2`,
    ];
    const { store } = await connect(kind, server().port);
    const api = await serve(
      express,
      quotagate({ ...patient(), store, limit: 1, per: 'day', key: byKey, now: clockAt().now }),
    );
    const send = (i) => api.get('/').set('X-Key', encodeURIComponent(keys[i]));
    expect(await statuses(keys.length, send)).toEqual(keys.map(() => 200));
    expect(await statuses(keys.length, send)).toEqual(keys.map(() => 429));
  });

  test('gates of different names share nothing; reset and shardBy work together', async () => {
    const { store } = await connect(kind, server().port);
    const limits = { rate: { limit: 1, per: 'hour', key: byKey, shardBy: () => 'account' } };
    const gates = [0, 1].map(() => quotagate({ ...patient(), store, limits, now: clockAt().now }));
    const [one, other] = await Promise.all(gates.map((gate) => serve(express, gate)));
    expect(await statuses(3, (i) => [one, other, one][i].get('/'))).toEqual([200, 200, 429]);
    await gates[0].reset('rate', 'anyone');
    expect(await statuses(2, (i) => [one, other][i].get('/'))).toEqual([200, 429]);
  });

  test('an overflow fails its own call, changes nothing, and spares the calls beside it', async () => {
    const { store } = await connect(kind, server().port);
    const most = store.maxCount ?? Number.MAX_SAFE_INTEGER;
    const [full, other] = [newCounter({ limit: Infinity }), newCounter({ key: 'b', shard: 'b' })];
    await store.charge([{ ...full, cost: most - 1 }], NOW_MS);
    const charges = [[other, { ...full, cost: 3 }], [{ ...other, key: 'c' }]];
    expect(await Promise.allSettled(charges.map((one) => store.charge(one, NOW_MS)))).toMatchObject(
      [
        { reason: { rejected: 'counter', message: expect.stringContaining(`would pass ${most}`) } },
        { value: { charged: true, used: [1] } },
      ],
    );
    expect(await store.read([other, full], NOW_MS)).toEqual([0, most - 1]);
  });

  if (kind !== 'PostgreSQL') {
    test.each([1, 2, 3])(
      'batches of every kind of call agree with memory (seed %i)',
      async (seed) => {
        const [{ store }, memory] = [await connect(kind, server().port), memoryStore()];
        const pick = (below) => (seed = (seed * 48_271) % 2_147_483_647) % below;
        const scale = [1, 1e6 + 7, 1e11 + 3][seed - 1];
        const limits = ['calendar', 'sliding', 'token-bucket', 'concurrent'].map((algorithm) =>
          newCounter({}, algorithm),
        );
        const counterOf = (limit, key) => {
          const unit = limit.window.algorithm === 'concurrent' ? 1 : scale;
          const [cost, most] = [
            pick(4) && unit === 1 ? 1 : pick(4) * unit,
            [3, 9, Infinity][pick(3)] * unit,
          ];
          const slotCost = limit.window.algorithm === 'concurrent' ? Math.min(1, cost) : cost;
          return {
            ...limit,
            key,
            cost: slotCost,
            limit: most,
            refill: 9 * unit,
            holder: `${pick(6)}`,
          };
        };
        for (let nowMs = NOW_MS; nowMs < NOW_MS + 60_000; nowMs += 1 + pick(4000)) {
          const calls = Array.from({ length: 1 + pick(3) * pick(8) }, () => {
            const key = `${pick(2)}`;
            const method = pick(3) ? 'charge' : ['refund', 'refund', 'read', 'reset'][pick(4)];
            const counters = limits
              .filter((_, i) => i === 0 || pick(2))
              .map((one) => counterOf(one, key));
            return async (on) => {
              const result = await on[method](counters, nowMs);
              if (method === 'refund') return result?.lost?.includes(true) ?? false;
              return method === 'charge' ? [result.charged, result.used] : result;
            };
          });
          const got = await Promise.all(calls.map((call) => call(store)));
          expect(got).toEqual(await Promise.all(calls.map((call) => call(memory))));
        }
      },
    );
  }

  test('a refund is in the store before the answer leaves', async () => {
    const { store } = await connect(kind, server().port);
    const slow = Object.create(store);
    slow.refund = (...args) =>
      new Promise((resolve) => setTimeout(resolve, 50)).then(() => store.refund(...args));
    const gate = quotagate({ ...patient(), store: slow, limit: 1, per: 'day', now: clockAt().now });
    const api = await serve(
      express,
      gate,
      gate.route({ maxBody: 1 }),
      uncounted((_req, res) => send(res, 403, {})),
    );
    expect(await statuses(4, (i) => api.post('/').send(i % 2 ? 'too long' : ''))).toEqual([
      403, 413, 403, 413,
    ]);
  });

  test('counters are stored in the documented format, and expire', async () => {
    const { store, client } = await connect(kind, server().port);
    const name = `format-${kind.replaceAll(' ', '-')}`;
    const gate = quotagate({
      ...patient(),
      name,
      store,
      limits: { daily: { limit: 9, per: 'day', key: byKey } },
      cost: 3,
      now: clockAt().now,
    });
    await (await serve(express, gate)).get('/').set('X-Key', 'acct_1');
    const id = `v1:${name}:daily:86400000:calendar:1798761600:acct_1`;
    let held;
    if (kind === 'PostgreSQL') {
      const key = `rlflx:v1:${createHash('sha256').update(id, 'utf16le').digest('hex')}`;
      const [row] = (await client.query('SELECT * FROM counters WHERE key = $1', [key])).rows;
      held = [row.points, row.expire - Date.now()];
    } else if (kind === 'postgresStore') {
      // An expiry is rounded up to a second.
      const text = `SELECT count::int, extract(epoch FROM expires_at - now()) - 1 AS left
        FROM quotagate_counters WHERE id = $1`;
      const [row] = (await client.query(text, [id])).rows;
      held = [row.count, 1000 * row.left];
    } else if (kind === 'MariaDB') {
      const [row] = await client.get([id]);
      held = [Number(row.value), row.expiresMs - Date.now()];
    } else if (/sql/.test(kind)) {
      const row = client.prepare('SELECT * FROM quotagate_counters WHERE id = ?').get(id);
      held = [row.count, row.expires_at - Date.now() - 1000];
    } else {
      const key = `quotagate:${kind.includes('Cluster') ? '{954}' : ''}${id}`;
      held = [Number(await client.get(key)), 1000 * (await client.ttl(key))];
    }
    expect([held[0], Math.ceil(held[1] / 60_000)]).toEqual([3, 12 * 60 + 1]);
  });
}, /./);

describeStores((kind, server) => {
  async function watch() {
    const { client } = await connect('ioredis', server().port);
    await client.call('CONFIG', 'RESETSTAT');
    return async () =>
      [...(await client.info('commandstats')).matchAll(/cmdstat_eval(?:sha)?:calls=(\d+)/g)].reduce(
        (sum, [, calls]) => sum + Number(calls),
        0,
      );
  }

  test('requests of one turn share bounded script calls', async () => {
    const { store } = await connect(kind, server().port);
    const limits = Object.fromEntries(
      ['a', 'b', 'c', 'd'].map((name) => [name, { limit: 100, per: 'day' }]),
    );
    const held = [];
    const together = (_req, _res, next) => held.push(next) === 128 && held.forEach((go) => go());
    const api = await serve(
      express,
      together,
      quotagate({ ...patient(), store, limits, now: clockAt().now }),
    );
    await store.time(); // The first call also checks the app's permissions.
    const scriptCalls = await watch();
    expect(tally(await load(128, 128, () => api.url))).toEqual({ 200: 100, 429: 28 });
    expect(await scriptCalls()).toBe(2);
  });

  test("every key expires, has the client's and the store's prefix, and one receipt is reused", async () => {
    const { client } = await connect(kind, server().port, { keyPrefix: 'app:' });
    const { client: admin } = await connect('ioredis', server().port);
    await admin.flushall();
    const limits = Object.fromEntries(
      ['calendar', 'sliding', 'token-bucket'].map((algorithm) => [
        algorithm,
        { limit: 99, per: 'hour', algorithm },
      ]),
    );
    const store = redisStore(client, { prefix: 'limits:' });
    const api = await serve(
      express,
      quotagate({ ...patient(), name: 'api', store, limits, now: clockAt().now }),
    );
    await statuses(20, () => api.get('/'));
    const [receipt, ...keys] = (await admin.keys('*')).sort().reverse();
    expect(
      await Promise.all(
        keys.map(async (key) => [
          key,
          await admin.get(key),
          Math.ceil((await admin.ttl(key)) / 60),
        ]),
      ),
    ).toEqual([
      [
        'app:limits:v1:api:token-bucket:3600000:token-bucket:127.0.0.1',
        '72000000 99 1798804800000',
        14,
      ],
      ['app:limits:v1:api:sliding:3600000:sliding:1798804800:127.0.0.1', '20', 121],
      ['app:limits:v1:api:calendar:3600000:calendar:1798804800:127.0.0.1', '20', 61],
    ]);
    expect(receipt).toMatch(/^app:limits:v1:calls:\w{24}:0$/);
    expect(Math.ceil((await admin.ttl(receipt)) / 60)).toBe(24 * 60);
  });

  test('counts keep all their digits', async () => {
    const { store } = await connect(kind, server().port);
    const gate = quotagate({
      ...patient(),
      store,
      limit: Number.MAX_SAFE_INTEGER,
      cost: 3_002_399_751_580_330,
      per: 'day',
      now: clockAt().now,
    });
    const api = await serve(express, gate);
    expect(await statuses(4, () => api.get('/'))).toEqual([200, 200, 200, 429]);
    await api.get('/').expect('X-Quota-Used', '9007199254740990');
  });

  test('wrong arguments throw', async () => {
    const { client, close } = await connect(kind, server().port);
    later(close);
    expect(() => redisStore(client, { prefix: '{app}:' })).toThrow(/braces/);
    expect(() => redisStore('redis://localhost')).toThrow(/ioredis or node-redis/);
  });
}, /^Redis$/);
