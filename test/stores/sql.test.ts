// What the PostgreSQL and SQLite stores share: how holds, period records and overrides lie in rows.
import { randomUUID } from 'node:crypto';
import { counterId, memoryStore } from 'quotagate';
import { newCounter, NOW_MS } from '../support/counters';
import { connect, describeStores } from '../support/shared';

const LEASE_MS = 30_000;
const PERIOD = { limit: 1000, startMs: NOW_MS, endMs: NOW_MS + 60_000 };

function windowOf(gate, limit, algorithm = 'calendar') {
  const id = `v1:${gate}:${limit}:60000:${algorithm}`;
  const starts = /calendar|sliding/.test(algorithm) ? [':60', ':0'] : ['', ''];
  const { window } = newCounter({}, algorithm);
  return { ...window, id: id + starts[0], previousId: id + starts[1], expiresMs: NOW_MS + 1e8 };
}

function holdOf(gate, limit, holder?, weight = 0) {
  const window = { ...windowOf(gate, `${limit}/holds`, 'concurrent'), endMs: NOW_MS + LEASE_MS };
  return { window, holder, weight };
}

async function listed(store, query) {
  const rows = [];
  for await (const page of store.list({ least: 0, ...query }, NOW_MS)) rows.push(...page);
  return rows;
}

describeStores((kind, server) => {
  if (kind === 'PostgreSQL') return;

  async function openStore() {
    const table = `t${randomUUID().slice(0, 8)}`;
    const { store, client } = await connect(kind, server().port, { table });
    const isPostgres = kind === 'postgresStore';
    const select = async (text) =>
      isPostgres ? (await client.query(text)).rows : client.prepare(text).all();
    const rows = () => select(`SELECT * FROM ${table} WHERE id NOT LIKE 'v1:calls:%' ORDER BY id`);
    const run = (text) => (isPostgres ? client.query(text) : client.exec(text));
    return { store, table, rows, run, ids: async () => (await rows()).map(({ id }) => id) };
  }

  test.each([1, 2, 3])(
    'batches of chains, holds, lapses and period records agree with memory (seed %i)',
    async (seed) => {
      const [{ store }, memory] = [await openStore(), memoryStore()];
      const pick = (below) => (seed = (seed * 48_271) % 2_147_483_647) % below;
      const callAt = (nowMs) => {
        const key = ['plain', 'auth0|é'][pick(2)];
        const method = pick(2) ? 'charge' : ['refund', 'refund', 'inspect', 'reset'][pick(4)];
        const holder = pick(4) && method !== 'inspect' ? `holder ${pick(8)}` : undefined;
        const [cost, weight] = [pick(3) * pick(9), holder ? pick(4) * 5 : 0];
        const counters = ['allowance', 'credits'].map((name, i) =>
          newCounter({
            window: windowOf('api', name),
            key,
            cost: i === 0 || method === 'refund' ? cost : 0,
            limit: [20, 30, 60][pick(3)],
            spills: i === 0,
            hold: holdOf('api', name, holder, i === 0 ? weight : 0),
            period: { ...PERIOD, limit: pick(100), key: key === 'plain' ? undefined : key },
          }),
        );
        return async (on) => {
          const result = await on[method](counters, nowMs);
          if (method === 'refund' || method === 'reset') return method;
          const { charged, used, added, reserved } = result;
          // Each store chooses its own stamps.
          const periods = result.periods?.map((it) => it && { ...it, stamp: it.stamp > 0 });
          return { charged, used, added, reserved, periods };
        };
      };
      let nowMs = NOW_MS;
      for (let batch = 0; batch < 120; batch++) {
        const calls = Array.from({ length: 1 + pick(2) * pick(8) }, () =>
          callAt((nowMs += pick(3) ? pick(50) : pick(9000))),
        );
        const got = await Promise.all(calls.map((call) => call(store)));
        expect(got).toEqual(await Promise.all(calls.map((call) => call(memory))));
      }
    },
  );

  test('a hold with no holder writes nothing, and holds that end leave no row', async () => {
    const { store, ids } = await openStore();
    const counter = newCounter({ window: windowOf('api', 'tokens') });
    const holding = (holder?, weight?) => [
      { ...counter, cost: holder ? 0 : 1, hold: holdOf('api', 'tokens', holder, weight) },
    ];
    await store.charge(holding(), NOW_MS);
    expect(await ids()).toEqual([counterId(counter)]);
    await Promise.all(
      Array.from({ length: 300 }, (_, i) => store.charge(holding(`h${i}`, 3), NOW_MS)),
    );
    expect((await store.charge(holding('last', 7), NOW_MS + 1)).reserved).toEqual([907]);
    expect((await store.charge(holding(), NOW_MS + LEASE_MS)).reserved).toEqual([7]);
    await store.refund(holding('last'), NOW_MS + LEASE_MS);
    expect(await ids()).toEqual([counterId(counter)]);
  });

  test('a reset, or a refund of everything, deletes the rows', async () => {
    const { store, ids } = await openStore();
    const sliding = newCounter({ window: windowOf('api', 'rate', 'sliding') });
    const before = { ...sliding, window: { ...sliding.window, id: sliding.window.previousId } };
    const quota = newCounter({ window: windowOf('api', 'quota'), period: PERIOD });
    await store.charge([before], NOW_MS);
    await store.charge([sliding, quota], NOW_MS);
    expect(await ids()).toHaveLength(4);
    await store.reset([sliding, quota], NOW_MS);
    expect(await ids()).toEqual([]);
    await store.charge([quota], NOW_MS);
    await store.refund([quota], NOW_MS);
    expect(await ids()).toEqual([]);
  });

  test('a period record lives as long as its count, whichever charge asked for longer', async () => {
    const { store, rows } = await openStore();
    const window = windowOf('api', 'quota');
    const charge = (lifeMs, period?) =>
      store.charge(
        [newCounter({ window: { ...window, expiresMs: NOW_MS + lifeMs }, period })],
        NOW_MS,
      );
    await charge(1e7);
    for (const [lifeMs, leftMs] of [
      [1e6, 1e7],
      [1e9, 1e9],
    ]) {
      await charge(lifeMs, PERIOD);
      const [count, record] = (await rows()).map((row) => Number(row.expires_at));
      expect(count).toBeGreaterThan(Date.now() + leftMs - 60_000);
      expect(record).toBeGreaterThanOrEqual(count);
    }
  });

  test('a list gives each counter once across pages, with its record, and nothing else', async () => {
    const { store, table, run } = await openStore();
    const window = windowOf('a%25_!period', 'quota');
    const charge = (key, cost) =>
      store.charge(
        [newCounter({ window, key, cost, limit: Infinity, period: { ...PERIOD, key } })],
        NOW_MS,
      );
    await Promise.all(Array.from({ length: 1500 }, (_, i) => charge(`k${i}`, i + 1)));
    await charge("é'%", 5000);
    const hold = holdOf('a%25_!period', 'quota', 'holder', 5);
    await store.charge([newCounter({ window, key: 'idle', cost: 0, hold })], NOW_MS);
    await store.charge([newCounter({ window: windowOf('a%25x!period', 'quota') })], NOW_MS);
    await store.writeOverride('a%_!period', { id: 'x', text: '1', untilMs: Infinity }, NOW_MS);
    await run(`DELETE FROM ${table} WHERE id = '${window.id}:k0'`);

    const prefixes = ['v1:a%25_!period:'];
    const all = await listed(store, { prefixes });
    expect([all.length, new Set(all.map(({ key }) => key)).size]).toEqual([1501, 1501]);
    expect(all.filter(({ key, period }) => key !== period.key)).toMatchObject([
      { windowId: window.id, isHashed: true, count: 5000, period: { key: "é'%" } },
    ]);
    const countsOf = async (query) =>
      (await listed(store, { prefixes, ...query })).map(({ count }) => count);
    expect(await countsOf({ least: 1499.5 })).toEqual([1500, 5000]);
    expect(await countsOf({ key: 'k0' })).toEqual([0]);
    expect(await countsOf({ key: "é'%" })).toEqual([5000]);
  });

  test('overrides stop at 10,000, and those that have ended make room', async () => {
    const { store } = await openStore();
    const write = (id, untilMs, nowMs = NOW_MS, text = `"${id}"`) =>
      store.writeOverride('api', { id, text, untilMs }, nowMs);
    const ends = (i) => (i < 2 ? NOW_MS + 1000 : Infinity);
    const written = await Promise.all(
      Array.from({ length: 10_001 }, (_, i) => write(`${i}`, ends(i))),
    );
    expect(written.indexOf(false)).toBe(10_000);
    const { version } = await store.readOverrides('api', undefined, NOW_MS);
    expect(await write('more', Infinity)).toBe(false);
    expect(await store.readOverrides('api', version, NOW_MS)).toEqual({ version });

    expect(await write('5', Infinity, NOW_MS, '"replaced"')).toBe(true);
    const later = ['a', 'b', 'c'].map((id) => write(id, Infinity, NOW_MS + 1000));
    expect(await Promise.all(later)).toEqual([true, true, false]);
    const { texts } = await store.readOverrides('api', version, NOW_MS);
    expect(texts).toHaveLength(10_000);
    expect(texts).toEqual(expect.arrayContaining(['"replaced"', '"a"', '"b"']));
    expect((await store.readOverrides('ap', undefined, NOW_MS)).texts).toEqual([]);
  });
}, /PostgreSQL|SQLite/);
