import * as library from 'quotagate';
import { postgresSchema } from 'quotagate/postgres';
import { collect, figures } from '../../support/full-stores';
import { later } from '../../support/http';
import { connect, describeStores } from '../../support/shared';
import { accountsGate, billingGate, KEYS, RECORDED_MS, startScenario } from './scenario';

// Written by record.js, running each release.
const RELEASES = ['0.1.0', '0.2.0', '0.3.0'];

const columnsOf = (value) =>
  Array.isArray(value) ? value : typeof value === 'number' ? [value, null] : [0, value];

/** The value is a string, a sorted set as members and scores in turn, or a hash. */
async function setInRedis(client, key, value) {
  if (typeof value === 'string') return client.set(key, value);
  if (!Array.isArray(value)) return client.hset?.(key, value) ?? client.hSet(key, value);
  for (let i = 0; i < value.length; i += 2) {
    const [member, score] = value.slice(i);
    await (client.zadd?.(key, score, member) ?? client.zAdd(key, { score: +score, value: member }));
  }
}

describeStores(
  (kind, server) =>
    describe.each(RELEASES)('stored by %s', (release) => {
      const isSqlite = kind === 'sqlite' || kind === 'libsql';
      const redis = /Cluster/.test(kind) ? 'Redis Cluster' : 'Redis';
      const title = /redis/.test(kind) ? redis : isSqlite ? 'SQLite' : kind;
      const entries = Object.entries<any>(jest.requireActual(`./${release}.json`)[title] ?? {});
      if (entries.length === 0) return; // That release had no such store.
      const isSmooth = kind !== 'PostgreSQL';

      async function load() {
        const { store, client } = await connect(kind, server().port);
        if (kind === 'PostgreSQL') await client.query('TRUNCATE counters');
        if (kind === 'postgresStore') {
          await client.query(`${postgresSchema()}; TRUNCATE quotagate_counters`);
        }
        for (const node of /redis/.test(kind) ? (server().nodes ?? [server()]) : []) {
          await (await connect('ioredis', node.port)).client.flushall();
        }
        if (isSqlite) {
          await store.read([], RECORDED_MS); // Makes the table.
          client.exec('DELETE FROM quotagate_counters');
        }
        for (const [key, value] of entries) {
          if (kind === 'PostgreSQL') {
            await client.query('INSERT INTO counters VALUES ($1, $2, $3)', [key, value, 9e12]);
          } else if (kind === 'postgresStore') {
            const insert = "INSERT INTO quotagate_counters VALUES ($1, $2, $3, now() + '10 min')";
            await client.query(insert, [key, ...columnsOf(value)]);
          } else if (isSqlite) {
            const insert = client.prepare('INSERT INTO quotagate_counters VALUES (?, ?, ?, 9e12)');
            insert.run(key, ...columnsOf(value));
          } else {
            await setInRedis(client, key, value);
            await client.expire(key, 600);
          }
        }
        return store;
      }

      async function restore(nowMs) {
        const store = await load();
        const app = await startScenario(library, store, () => nowMs, isSmooth);
        later(app.close);
        const used = async (key) => {
          const { body } = await app.get('/usage', key);
          return Object.fromEntries(
            Object.entries<any>(body).map(([name, { used }]) => [name, used]),
          );
        };
        return { ...app, used };
      }

      test('every count is read, and goes on', async () => {
        const app = await restore(RECORDED_MS);
        const all = (used, address) => ({
          daily: used,
          'per month': used,
          sharded: used,
          address,
          ...(isSmooth && { sliding: used, bucket: used }),
        });
        for (const [i, key] of KEYS.entries()) {
          expect(await app.used(key)).toEqual(all(3 * (i + 1), 30));
        }
        await app.get('/', KEYS[1]);
        expect(await app.used(KEYS[1])).toEqual(all(9, 33));
        expect([(await app.get('/ceiling')).status, (await app.get('/ceiling')).status]).toEqual([
          200, 429,
        ]);
      });

      test('its locks hold, and its failures count towards one', async () => {
        const app = await restore(RECORDED_MS + 60_000);
        expect((await app.get('/login', 'locked')).body).toMatchObject({
          error: 'api_key_locked',
          details: { retry_after_sec: 840 },
        });
        expect((await app.get('/login', 'warned')).status).toBe(401);
        expect((await app.get('/login', 'warned')).body.error).toBe('api_key_locked');
      });

      if (!isSmooth) return;
      test('its smooth limits wear off as time passes', async () => {
        // 12 were charged. Five eighths of that minute still count, and the bucket has regained none.
        expect(await (await restore(RECORDED_MS + 52_500)).used(KEYS[3])).toMatchObject({
          sliding: 7,
          bucket: 12,
        });
        expect(await (await restore(RECORDED_MS + 5 * 864_000)).used(KEYS[3])).toMatchObject({
          sliding: 0,
          bucket: 7,
        });
      });

      if (release === '0.1.0') return; // It had no metering.

      test('its bills, credits and slots are read, listed, and go on', async () => {
        let nowMs = RECORDED_MS;
        const gate = billingGate(library, await load(), () => nowMs);
        later(() => gate.close());
        for (const [i, id] of KEYS.entries()) {
          const used = 100 * (i + 1);
          expect(await figures(gate, { id })).toEqual({
            tokens: used,
            local: used,
            credits: used,
            streams: 1,
          });
        }
        await gate.charge({ id: KEYS[1] }, { cost: 5 });
        nowMs += 40 * 86_400_000;
        const at = RECORDED_MS;
        expect((await figures(gate, { id: KEYS[3] }, 'overage', { at })).tokens).toBe(250);
        // 0.2.0 recorded no hashed key until its next charge. A long one is never recorded.
        const rows = await collect(gate.list('tokens', { at, top: 9 }));
        expect(rows.map(({ key, used, overage }) => [key, used, overage])).toEqual([
          [release === '0.2.0' ? null : KEYS[3], 400, 250],
          [null, 300, 150],
          [KEYS[1], 205, 55],
          [KEYS[0], 100, 0],
        ]);
      });

      if (release === '0.2.0') return; // It had no holds and no overrides.

      async function openAccounts() {
        const clock = { ms: RECORDED_MS };
        const gate = accountsGate(library, await load(), () => clock.ms);
        later(() => gate.close());
        return { gate, clock };
      }

      test('its holds keep their room until they lapse', async () => {
        const { gate, clock } = await openAccounts();
        const caller = { id: KEYS[1] };
        const charge = (tokens) => gate.charge(caller, { cost: { tokens, calls: 0 } });
        expect(await figures(gate, caller, 'reserved')).toMatchObject({ tokens: 40, credits: 30 });
        expect((await charge(21)).refusal.error).toBe('quota_reserved');
        expect((await charge(20)).ok).toBe(true);
        clock.ms += 3_600_000;
        expect((await charge(70)).ok).toBe(true);
        expect(await figures(gate, caller)).toEqual({ tokens: 100, credits: 50, calls: 0 });
      });

      test('its periods read as they did, and new usage is judged as it occurs', async () => {
        const { gate } = await openAccounts();
        const bills = async () =>
          (await collect(gate.list('calls', { top: 9 }))).map((it) => [
            it.limit,
            it.used,
            it.overage,
          ]);
        expect(await bills()).toEqual([
          [100, 130, 30],
          [Infinity, 7, 0],
        ]);
        const cost = { tokens: 0, calls: 5 };
        await gate.charge({ id: 'downgraded', plan: 1000 }, { cost });
        await gate.charge({ id: 'unlimited', plan: 10 }, { cost });
        expect(await bills()).toEqual([
          [105, 135, 30],
          [10, 12, 2],
        ]);
      });

      test('its overrides hold, are listed, end on time, and can be lifted', async () => {
        const { gate, clock } = await openAccounts();
        const limits = () =>
          Promise.all(
            ['contract', 'partner', KEYS[2]].map(
              async (id) => (await figures(gate, { id }, 'limit')).tokens,
            ),
          );
        expect(await limits()).toEqual([5000, Infinity, 125]);
        expect((await gate.charge({ id: KEYS[3] })).refusal.error).toBe('blocked');
        const rows = (await gate.overrides()).map(({ limit, key, override }) => [
          limit,
          key,
          override,
        ]);
        expect(rows.sort()).toEqual([
          ['calls', KEYS[3], { block: true, until: '2027-01-01T13:00:30Z' }],
          ['tokens', 'contract', { limit: 5000, note: 'signed in Malmö' }],
          ['tokens', KEYS[2], { add: 25, until: '2027-01-08T12:00:30Z' }],
          ['tokens', 'partner', { limit: Infinity }],
        ]);
        await gate.override('tokens', 'partner', null);
        clock.ms += 7 * 86_400_000;
        expect(await limits()).toEqual([5000, 100, 100]);
        expect((await gate.charge({ id: KEYS[3] })).ok).toBe(true);
      });
    }),
  /Redis|PostgreSQL|SQLite/,
);
