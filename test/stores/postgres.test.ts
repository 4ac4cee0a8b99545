import { execSync } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:net';
import { Client, Pool, types } from 'pg';
import { counterId, quotagate } from 'quotagate';
import { postgresSchema, postgresStore } from 'quotagate/postgres';
import { checkStore } from 'quotagate/testing';
import { newCounter, NOW_MS } from '../support/counters';
import { later, tally, until } from '../support/http';
import { startPgBouncer, startPostgres } from '../support/servers';
import {
  connect,
  describePgBouncer,
  describePostgres,
  load,
  startApp,
  startProxy,
} from '../support/shared';
import { FULL_CHECKS, postgresAt } from '../support/stores';

const newTable = () => `t${randomUUID().slice(0, 8)}`;
const getJson = async (url): Promise<any> =>
  (await fetch(url, { headers: { 'X-Key': 'caller' } })).json();

test.each([
  [undefined, {}, /connection string or pg's settings, not undefined/],
  ['', {}, /not an empty string/],
  [new Pool(), {}, /pass the pool's settings/],
  [{ connectionString: undefined }, {}, /connectionString is empty or undefined/],
  ['postgres://app:se#cret@db/api', {}, /write them as %23/],
  ['postgres://app:123#secret@db/api', {}, /write them as %23/],
  ['postgres://app:12/secret@db/api', {}, /write them as %23/],
  [{ connectionString: 'postgres://app:?secret@db/api' }, {}, /write them as %23/],
  ['host=db password=secret', {}, /must be a URL/],
  ['postgres://app:secret@db:port/api', {}, /Invalid URL/],
  ['postgres://app:secret@db/api?sslrootcert=missing.pem', {}, /ENOENT.*missing\.pem/],
  ['postgres://db', { table: 'a; DROP TABLE b' }, /table must be a name/],
  ['postgres://db', { tabel: 'a' }, /unknown name 'tabel'/],
])('wrong arguments throw at set-up: %#', (connection, options: any, reason) => {
  expect(() => postgresStore(connection, options)).toThrow(reason);
  expect(() => postgresStore(connection, options)).not.toThrow(/cret/);
});

test.each([
  'postgresql://app:p%23ss@db:5432/api?sslmode=disable',
  'postgres://db:5432/api?user=app@example.com',
  'postgres://app:pass@/api?host=/run/postgresql',
  '/run/postgresql api',
  { connectionString: undefined, host: 'db' },
])('%p is accepted', (connection) => {
  expect(postgresStore(connection)).toHaveProperty('charge');
});

describePostgres('postgresStore', () => {
  let server, admin;
  beforeAll(async () => {
    server = await startPostgres({ durable: true });
    admin = new Pool(postgresAt(server.port)).on('error', () => {});
  });
  afterAll(async () => {
    await admin?.end();
    await server?.stop();
  });

  const valueOf = async (text, values?) =>
    (await admin.query({ text, values, rowMode: 'array' })).rows[0]?.[0];
  const sessions = (where) => valueOf(`SELECT count(*)::int FROM pg_stat_activity WHERE ${where}`);

  function openStore(settings = {}, options?) {
    const store = postgresStore({ ...postgresAt(server.port), ...settings }, options);
    later(() => store.close());
    return store;
  }

  async function raceFourProcesses(kind, port) {
    const limits = { rate: { limit: 100_000, per: 'minute' }, quota: { limit: 200, per: 'month' } };
    const gate = { name: randomUUID(), limits };
    // In turn, because rate-limiter-flexible can fail if two processes create its table at once.
    const apps = [];
    for (let i = 0; i < 4; i++) apps.push(await startApp(kind, port, gate));
    const urlOf = (i) => apps[i % 4].url;
    const [caller, ...others] = await Promise.all([
      load(1000, 200, urlOf),
      ...Array.from({ length: 20 }, (_, i) => load(50, 10, urlOf, `other-${i}`)),
    ]);
    expect([tally(caller), tally(others.flat())]).toEqual([{ 200: 200, 429: 800 }, { 200: 1000 }]);
    expect(await getJson(`${apps[0].url}/usage`)).toMatchObject({
      rate: { used: 200 },
      quota: { used: 200 },
    });
    for (const { url } of apps) expect(await getJson(`${url}/outages`)).toEqual([]);
    await Promise.all(apps.map((app) => app.stop()));
    expect(await valueOf('SELECT sum(deadlocks)::int FROM pg_stat_database')).toBe(0);
  }

  test.each(['postgresStore', 'PostgreSQL'])(
    'four processes on 400 connections admit exactly 200 through %s, on default options',
    (kind) => raceFourProcesses(kind, server.port),
    90_000,
  );

  /** Its session has just been given the row's lock when the process stops. */
  async function freezeInsideTransaction(port) {
    const gate = { name: randomUUID(), limits: { quota: { limit: 10, per: 'day' } } };
    const [frozen, other] = await Promise.all(
      [0, 1].map(() => startApp('postgresStore', port, gate)),
    );
    await load(2, 1, (i) => [frozen, other][i].url);
    const blocker = new Client(postgresAt(server.port));
    later(() => blocker.end());
    await blocker.connect();
    await blocker.query(
      `BEGIN; SELECT FROM quotagate_counters WHERE id LIKE '%${gate.name}%' FOR UPDATE`,
    );
    const caught = load(1, 1, () => frozen.url);
    await until(() => sessions(`wait_event_type = 'Lock'`));
    frozen.child.kill('SIGSTOP');
    await blocker.query('COMMIT');
    await until(() => sessions(`state = 'idle in transaction'`));

    expect(await load(3, 1, () => other.url)).toEqual([200, 200, 200]);
    expect(await getJson(`${other.url}/outages`)).toEqual([]);
    frozen.child.kill('SIGCONT');
    expect(await caught).toEqual([200]);
    await until(async () => (await getJson(`${other.url}/usage`)).quota.used >= 6);
    await frozen.stop();
    expect((await getJson(`${other.url}/usage`)).quota.used).toBe(6);
  }

  test('a process frozen inside a transaction holds nobody up, and counts once when it wakes', () =>
    freezeInsideTransaction(server.port));

  test('a row that stays locked for longer than the timeout is a queue, and no outage', async () => {
    const name = randomUUID();
    const gate = quotagate({
      name,
      store: openStore(),
      limit: 5,
      per: 'day',
      key: () => 'caller',
      now: () => NOW_MS,
    });
    await gate.charge({});
    const blocking = admin.query(`BEGIN;
      UPDATE quotagate_counters SET count = 5 WHERE id LIKE '%${name}%';
      SELECT pg_sleep(2.8); COMMIT`);
    await until(() => sessions(`wait_event = 'PgSleep'`));
    expect((await gate.charge({})).refusal?.status).toBe(429);
    await blocking;
  });

  describePgBouncer('through PgBouncer in transaction mode', () => {
    let bouncer;
    beforeAll(async () => void (bouncer = await startPgBouncer(server)));
    afterAll(() => bouncer?.stop());

    test('it passes checkStore', async () => {
      const options = { table: newTable() };
      expect(
        await checkStore(() => openStore({ port: bouncer.port, idleTimeoutMillis: 200 }, options)),
      ).toHaveLength(FULL_CHECKS);
    });

    test(
      'four processes on 400 connections admit exactly 200',
      () => raceFourProcesses('postgresStore', bouncer.port),
      90_000,
    );

    test('a frozen process holds nobody up', () => freezeInsideTransaction(bouncer.port));

    test.each([{ user: 'nobody' }, { database: 'nothing' }])(
      '%p is named as a rejection',
      async (settings) => {
        await expect(
          openStore({ port: bouncer.port, ...settings }).charge([newCounter()], NOW_MS),
        ).rejects.toMatchObject({ rejected: 'access' });
      },
    );
  });

  test('stores that take the same rows in opposite orders never deadlock', async () => {
    const counters = Array.from({ length: 40 }, () => newCounter());
    const table = newTable();
    const charge = async (_, i) => {
      const store = openStore({}, { table });
      for (let n = 0; n < 25; n++) {
        await store.charge(i % 2 ? counters : [...counters].reverse(), NOW_MS);
      }
      await store.close();
    };
    await Promise.all(Array.from({ length: 6 }, charge));
    expect(await openStore({}, { table }).read(counters, NOW_MS)).toEqual(counters.map(() => 150));
    expect(await valueOf('SELECT sum(deadlocks)::int FROM pg_stat_database')).toBe(0);
  });

  describe.each([
    ['COMMIT', 'request'],
    ['the reply to COMMIT', 'reply'],
  ])('with %s lost', (_what, lostDirection) => {
    async function lossyStore() {
      const link = { toLose: 0, isDown: false, staysDown: false };
      const port = await startProxy(server.port, (bytes, direction) => {
        const isLost = link.toLose > 0 && direction === lostDirection && bytes.includes('COMMIT\0');
        if (isLost) Object.assign(link, { toLose: link.toLose - 1, isDown: link.staysDown });
        return isLost || link.isDown;
      });
      return { link, store: openStore({ port }) };
    }

    test('the charge is answered, and counts once', async () => {
      const { link, store } = await lossyStore();
      const counters = [newCounter({ limit: 2 })];
      await store.charge(counters, NOW_MS);
      link.toLose = 1;
      expect(await store.charge(counters, NOW_MS)).toMatchObject({ charged: true, used: [2] });
      expect([link.toLose, await store.read(counters, NOW_MS)]).toEqual([0, [2]]);
    });

    test('and the server out of reach, retries count once, whatever came between', async () => {
      const { link, store } = await lossyStore();
      const counters = [newCounter()];
      Object.assign(link, { toLose: 1, staysDown: true });
      const errors = await Promise.all(
        [0, 1].map(() => (store.charge(counters, NOW_MS) as any).catch((error) => error)),
      );
      await expect(errors[0].retry()).rejects.toHaveProperty('retry');
      link.isDown = false;
      await store.charge(counters, NOW_MS);
      for (const error of [...errors, ...errors]) expect((await error.retry()).charged).toBe(true);
      expect(await store.read(counters, NOW_MS)).toEqual([3]);
    });
  });

  test('after a crash under load, the stored count is what was admitted', async () => {
    const gate = { name: randomUUID(), limits: { quota: { limit: 1e6, per: 'day' } } };
    const apps = await Promise.all([0, 1].map(() => startApp('postgresStore', server.port, gate)));
    const stored = () =>
      valueOf(`SELECT count::int FROM quotagate_counters WHERE id LIKE '%${gate.name}%'`).catch(
        () => 0,
      );
    let sent = 0;
    const running = load(3000, 32, (i) => apps[(sent = i) % 2].url);
    await until(() => sent > 500);
    await server.crash();
    await until(() => sent > 1500).finally(() => server.start());
    expect(tally(await running)).toEqual({ 200: 3000 });
    await until(async () => (await stored()) >= 3000);
    await Promise.all(apps.map((app) => app.stop()));
    expect(await stored()).toBe(3000);
  }, 90_000);

  test('stores that start together make one table, and make it again if it is dropped', async () => {
    const [table, counters] = [newTable(), [newCounter()]];
    const stores = Array.from({ length: 8 }, () => openStore({}, { table }));
    await Promise.all(stores.map((store) => store.charge(counters, NOW_MS)));
    expect(await stores[0].read(counters, NOW_MS)).toEqual([8]);
    await admin.query(`DROP TABLE ${table}`);
    expect((await stores[0].charge(counters, NOW_MS)).used).toEqual([1]);
  });

  test("with the exported SQL, the app's role needs only the documented grants", async () => {
    const options = { table: 'billing.Counters' };
    await admin.query(
      `CREATE ROLE app LOGIN PASSWORD 'secret'; CREATE SCHEMA billing; GRANT USAGE ON SCHEMA billing TO app`,
    );
    const store = postgresStore(`postgres://app:secret@127.0.0.1:${server.port}/postgres`, options);
    later(() => store.close());
    const counters = [newCounter()];
    const denied = { rejected: 'access', message: expect.stringMatching(/permission denied/) };
    await expect(store.charge(counters, NOW_MS)).rejects.toMatchObject(denied);
    await admin.query(postgresSchema(options));
    for (const right of ['SELECT', 'INSERT', 'UPDATE', 'DELETE']) {
      await expect(store.charge(counters, NOW_MS)).rejects.toMatchObject(denied);
      await admin.query(`GRANT ${right} ON billing."Counters" TO app`);
    }
    expect(await store.charge(counters, NOW_MS)).toMatchObject({ charged: true, used: [1] });
  });

  test('default privileges give other roles nothing, and explicit grants last', async () => {
    await admin.query(`CREATE ROLE anon; CREATE ROLE "Signed in"; CREATE SCHEMA open;
      GRANT USAGE ON SCHEMA open TO PUBLIC;
      ALTER DEFAULT PRIVILEGES IN SCHEMA open GRANT ALL ON TABLES TO anon, "Signed in", PUBLIC`);
    await openStore({}, { table: 'open.by_store' }).charge([newCounter()], NOW_MS);
    await admin.query(postgresSchema({ table: 'open.by_schema' }));
    const deleteAs = (role, table) => admin.query(`SET LOCAL ROLE ${role}; DELETE FROM ${table}`);
    for (const table of ['open.by_store', 'open.by_schema']) {
      for (const role of ['anon', '"Signed in"']) {
        await expect(deleteAs(role, table)).rejects.toMatchObject({ code: '42501' });
      }
      await admin.query(`GRANT DELETE ON ${table} TO anon; ${postgresSchema({ table })}`);
      await deleteAs('anon', table);
    }
  });

  test('a role that may create tables needs nothing more', async () => {
    await admin.query(`CREATE ROLE maker LOGIN PASSWORD 'p#/?'; CREATE SCHEMA maker AUTHORIZATION maker;
      ALTER DEFAULT PRIVILEGES FOR ROLE maker GRANT ALL ON TABLES TO PUBLIC`);
    const url = `postgres://maker:p%23%2F%3F@127.0.0.1:${server.port}/postgres`;
    const store = postgresStore(url, { table: newTable() });
    later(() => store.close());
    expect((await store.charge([newCounter()], NOW_MS)).used).toEqual([1]);
  });

  test('a server that hangs up or stays silent at login is an outage, and no rejection', async () => {
    const hangsUp = await startProxy(server.port, (_bytes, direction) => direction === 'reply');
    const hangsUpLater = await startProxy(server.port, (bytes) =>
      bytes.includes('SCRAM-SHA-256\0\0\0\0'),
    );
    const silent = createServer((socket) => socket.resume()).listen(0, '127.0.0.1');
    later(() => void silent.close());
    await once(silent, 'listening');
    for (const settings of [
      { port: hangsUp },
      { port: hangsUpLater, user: 'nobody', password: 'any' },
      { port: (silent.address() as any).port, connectionTimeoutMillis: 50 },
    ]) {
      await expect(openStore(settings).charge([newCounter()], NOW_MS)).rejects.toHaveProperty(
        'retry',
      );
    }
  });

  test.each([
    [{ user: 'nobody', password: 'wrong' }, /password authentication failed/],
    [{ user: 'nobody' }, /password must be a string/],
    [{ database: 'nothing' }, /does not exist/],
    [{ ssl: true }, /does not support SSL/],
  ])('%p is an error to the app that names the cause', async (settings, cause) => {
    const store = openStore(settings);
    const gate = quotagate({ name: 'api', store, limit: 1, per: 'day', key: () => 'caller' });
    await expect(gate.charge({})).rejects.toMatchObject({
      code: 'QUOTAGATE_STORE_REJECTED',
      message: expect.stringMatching(cause),
    });
  });

  test('a certificate that is not trusted is named as a rejection', async () => {
    const files = '-keyout server.key -out server.crt';
    execSync(
      `openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=other ${files} && chown --reference=. server.*`,
      { cwd: await valueOf('SHOW data_directory'), stdio: 'ignore' },
    );
    const setTls = async (value) => {
      await admin.query(`ALTER SYSTEM SET ssl = ${value}`);
      await admin.query('SELECT pg_reload_conf()');
      await until(async () => (await valueOf('SHOW ssl')) === value);
    };
    await setTls('on');
    later(() => setTls('off'));
    await expect(openStore({ ssl: true }).charge([newCounter()], NOW_MS)).rejects.toMatchObject({
      rejected: 'access',
      message: expect.stringMatching(/certificate/),
    });
    const trusting = openStore({ ssl: { rejectUnauthorized: false } });
    expect((await trusting.charge([newCounter()], NOW_MS)).used).toEqual([1]);
  });

  test("another's table of that name is left alone", async () => {
    const table = newTable();
    await admin.query(`CREATE TABLE ${table} AS SELECT 'a' AS id, now() AS expires_at`);
    await expect(openStore({}, { table }).charge([newCounter()], NOW_MS)).rejects.toMatchObject({
      rejected: 'access',
    });
    expect(await valueOf(`SELECT count(*)::int FROM ${table}`)).toBe(1);
  });

  test('expired rows are deleted, a thousand at a time, and live ones kept', async () => {
    const table = newTable();
    await admin.query(`${postgresSchema({ table })}
      INSERT INTO ${table} SELECT n, 1, NULL, now() + CASE WHEN n > 2500 THEN interval '1 day' ELSE '-1 s' END
      FROM generate_series(1, 2600) AS n`);
    const deleted = [];
    const port = await startProxy(
      server.port,
      (bytes) => void deleted.push(...(/DELETE ([1-9]\d*)\0/.exec(bytes)?.slice(1) ?? [])),
    );
    await openStore({ port }, { table }).charge([newCounter()], NOW_MS);
    await until(() => deleted.length === 3);
    expect(deleted).toEqual(['1000', '1000', '500']);
    expect(await valueOf(`SELECT count(*)::int FROM ${table} WHERE id ~ '^[0-9]'`)).toBe(100);
  });

  test('rows are as documented, and any text in a name stays text', async () => {
    const store = openStore();
    const holder = `'"\\{},\0\ud800`;
    const slot = newCounter({ holder }, 'concurrent');
    slot.window.id += `'); --"\\,`;
    const bucket = newCounter({ cost: 2, refill: 60 }, 'token-bucket');
    await store.charge([slot, bucket], NOW_MS);
    const stateOf = (counter) =>
      valueOf('SELECT state FROM quotagate_counters WHERE id = $1', [counterId(counter)]);
    expect(await stateOf(slot)).toEqual({ [holder]: NOW_MS + 60_000 });
    expect(await stateOf(bucket)).toEqual([120_000, 60, NOW_MS]);
  });

  test("the app's own type parsers change nothing", async () => {
    const before = types.getTypeParser(types.builtins.INT8);
    types.setTypeParser(types.builtins.INT8, () => 'mangled');
    later(() => types.setTypeParser(types.builtins.INT8, before));
    expect(
      (await openStore().charge([newCounter({ cost: 5e9, limit: 6e9 })], NOW_MS)).used,
    ).toEqual([5e9]);
  });

  test('close finishes what was asked and ends the connections; a later call opens them', async () => {
    const store = openStore({ application_name: 'closing' });
    const counters = [newCounter()];
    const charging = store.charge(counters, NOW_MS);
    await store.close();
    expect((await charging).charged).toBe(true);
    await until(async () => (await sessions(`application_name = 'closing'`)) === 0);
    expect(await store.read(counters, NOW_MS)).toEqual([1]);
  });

  describe('flexibleStore', () => {
    test('racing costs that together overflow 32 bits are refused, as by any limit', async () => {
      const stores = await Promise.all(
        [0, 1].map(async () => (await connect('PostgreSQL', server.port)).store),
      );
      const counters = [newCounter({ cost: 6e8, limit: 2e9 })];
      const results = await Promise.all(
        Array.from({ length: 20 }, (_, i) => stores[i % 2].charge(counters, NOW_MS)),
      );
      expect(tally(results.map(({ charged }) => charged))).toEqual({ true: 3, false: 17 });
      expect([stores[0].maxCount, await stores[0].read(counters, NOW_MS)]).toEqual([
        2 ** 31 - 1,
        [18e8],
      ]);
    });

    test("a new process refuses a spent caller while the app's slow queries fill the pool", async () => {
      const limits = {
        rate: { limit: 100, per: 'minute', key: () => 'caller' },
        quota: { limit: 1, per: 'day', key: () => 'caller' },
      } as const;
      const options = { name: randomUUID(), limits, now: () => NOW_MS };
      await quotagate({
        ...options,
        store: (await connect('PostgreSQL', server.port)).store,
      }).charge({});
      const { store, client } = await connect('PostgreSQL', server.port);
      let isBusy = true;
      const slowQueries = Array.from({ length: 25 }, async () => {
        while (isBusy) await client.query('SELECT pg_sleep(0.4)');
      });
      const { refusal } = await quotagate({ ...options, store })
        .charge({})
        .finally(() => (isBusy = false));
      await Promise.all(slowQueries);
      expect(refusal?.status).toBe(429);
    });
  });
});
