import * as library from 'quotagate';
import { later } from '../../support/http';
import { connect, describeStores } from '../../support/shared';
import { KEYS, RECORDED_MS, startScenario } from './scenario';

// Written by record.js, running version 0.1.0.
const recorded = jest.requireActual('./v1.json');

describeStores((kind, server) => {
  if (kind === 'postgresStore') return; // That version had no such store.
  const isRedis = kind !== 'PostgreSQL';

  async function restore(nowMs) {
    const { store, client } = await connect(kind, server().port);
    const title = !isRedis ? 'PostgreSQL' : server().nodes ? 'Redis Cluster' : 'Redis';
    if (!isRedis) await client.query('TRUNCATE counters');
    for (const node of isRedis ? (server().nodes ?? [server()]) : []) {
      await (await connect('ioredis', node.port)).client.flushall();
    }
    for (const [key, value] of Object.entries(recorded[title])) {
      if (isRedis) await client.set(key, value).then(() => client.expire(key, 600));
      else await client.query('INSERT INTO counters VALUES ($1, $2, $3)', [key, value, 9e12]);
    }
    const app = await startScenario(library, store, () => nowMs, isRedis);
    later(app.close);
    const used = async (key) => {
      const { body } = await app.get('/usage', key);
      return Object.fromEntries(Object.entries<any>(body).map(([name, { used }]) => [name, used]));
    };
    return { ...app, used };
  }

  test('every count that version 0.1.0 stored is read, and goes on', async () => {
    const app = await restore(RECORDED_MS);
    const all = (used, address) => ({
      daily: used,
      'per month': used,
      sharded: used,
      address,
      ...(isRedis && { sliding: used, bucket: used }),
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

  if (!isRedis) return;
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
});
