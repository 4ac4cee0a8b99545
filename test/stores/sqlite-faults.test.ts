// What other programs, and the app itself, can do to a store's database.
import { execFile, spawnSync } from 'node:child_process';
import { renameSync, rmSync, statSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';
import { DatabaseSync } from '@photostructure/sqlite';
import { quotagate } from 'quotagate';
import { sqliteStore } from 'quotagate/sqlite';
import { newCounter, NOW_MS } from '../support/counters';
import { later, until } from '../support/http';
import { connect } from '../support/shared';
import { startSqlite } from '../support/stores';

const OWN_MOUNTS = ['--map-root-user', '--mount'];
const canMount =
  spawnSync('unshare', [...OWN_MOUNTS, 'mount', '-t', 'tmpfs', 'tmpfs', tmpdir()]).status === 0;

function newFile() {
  const { port, stop } = startSqlite();
  later(stop);
  return port;
}

/** `causes` has the message of each outage. */
function gateOn(store) {
  const limits = { quota: { limit: 100, per: 'day', key: () => 'caller' } } as const;
  const gate = quotagate({ name: 'api', store, limits, now: () => NOW_MS });
  const causes = [];
  gate.on('storeDown', ({ error }) => causes.push(error.message));
  later(() => gate.close({ timeoutMs: 1 }).catch(() => {}));
  return { gate, causes };
}

/** Moves `performance.now()` on, in place of a wait. */
function skipMs(ms) {
  const now = performance.now.bind(performance);
  jest.spyOn(performance, 'now').mockImplementation(() => now() + ms);
}

const countIn = (database) => database.prepare('SELECT count FROM quotagate_counters').get().count;

describe.each(['sqlite', 'libsql'])('through %s', (kind) => {
  (canMount ? test : test.skip).each([
    ['a reader makes the log outgrow the disk', 'reader', /nearly full.*read transaction/],
    ['another file fills the disk', 'file', /full/],
  ])('when %s, the outage ends by itself with no usage lost', async (_what, culprit, cause) => {
    const program = [process.execPath, require.resolve('./sqlite-full-disk.js')];
    const args = [...OWN_MOUNTS, ...program, kind, dirname(newFile()), culprit];
    const seen = JSON.parse((await promisify(execFile)('unshare', args)).stdout);
    expect(seen).toEqual({ cause: expect.stringMatching(cause), total: 1000 });
  });

  test.each([
    ['the file is deleted', (file) => rmSync(file), /usage\.db' was deleted/],
    ['its log is deleted', (file) => rmSync(`${file}-wal`), /usage\.db-wal' was deleted/],
    ['its folder is deleted', (file) => rmSync(dirname(file), { recursive: true }), /was deleted/],
  ])('if %s, an outage names the cause', async (_what, spoil, cause) => {
    const file = newFile();
    const { gate, causes } = gateOn((await connect(kind, file)).store);
    await gate.charge({});
    spoil(file);
    skipMs(1000);
    expect((await gate.charge({})).ok).toBe(true);
    expect(causes).toEqual([expect.stringMatching(cause)]);
  });

  test('a backup that is moved over the file is an outage, and is whole after a restart', async () => {
    const file = newFile();
    const first = await connect(kind, file);
    const { gate, causes } = gateOn(first.store);
    await gate.charge({}, { cost: 5 });
    first.client.exec(`VACUUM INTO '${file}.backup'`);
    await gate.charge({}, { cost: 20 });
    renameSync(`${file}.backup`, file);
    skipMs(1000);
    await gate.charge({});
    expect(causes).toEqual([expect.stringMatching(/usage\.db' was deleted or replaced/)]);
    await expect(gate.close({ timeoutMs: 300 })).rejects.toMatchObject({
      unwritten: [{ amount: 1 }],
    });
    await first.close();
    const { client } = await connect(kind, file);
    expect(client.prepare('PRAGMA integrity_check').get().integrity_check).toBe('ok');
    expect(countIn(client)).toBe(5);
  });

  test('a file that is moved away and back ends its outage, with nothing lost', async () => {
    const file = newFile();
    const { store, client } = await connect(kind, file);
    const { gate } = gateOn(store);
    await gate.charge({});
    renameSync(file, `${file}.away`);
    skipMs(1000);
    await gate.charge({});
    expect(gate.isStoreDown).toBe(true);
    renameSync(`${file}.away`, file);
    await until(() => !gate.isStoreDown);
    expect(countIn(client)).toBe(2);
  });

  test("a charge that is awaited inside the app's transaction is an outage that names it", async () => {
    const { store, client } = await connect(kind, newFile());
    const { gate, causes } = gateOn(store);
    await gate.charge({});
    client.exec('BEGIN');
    await gate.charge({});
    client.exec('ROLLBACK');
    expect(causes).toEqual([expect.stringMatching(/transaction or an iterator.*do not await/)]);
    await gate.close();
    expect(countIn(client)).toBe(2);
  });
});

test('a file that is replaced before the first charge is noticed too', async () => {
  const [file, other] = [newFile(), newFile()];
  const { gate, causes } = gateOn((await connect('sqlite', file)).store);
  renameSync(other, file);
  await gate.charge({});
  expect(causes).toEqual([expect.stringMatching(/was deleted or replaced/)]);
});

test('a database that the app closes, restores and opens again is used again', async () => {
  const file = newFile();
  const { store, client } = await connect('sqlite', file);
  const { gate } = gateOn(store);
  await gate.charge({}, { cost: 5 });
  client.exec(`VACUUM INTO '${file}.backup'`);
  await gate.charge({}, { cost: 20 });
  client.close();
  for (const suffix of ['-wal', '-shm']) rmSync(file + suffix, { force: true });
  renameSync(`${file}.backup`, file);
  client.open();
  skipMs(1000);
  await gate.charge({});
  await gate.close();
  expect(countIn(client)).toBe(6);
});

test("with a path, a log that grew behind another program's reader shrinks again", async () => {
  jest.spyOn(process, 'getBuiltinModule').mockReturnValue({ DatabaseSync });
  const file = newFile();
  const store = sqliteStore(file);
  later(() => store.close());
  const counters = [newCounter({ limit: Infinity })];
  await store.charge(counters, NOW_MS);
  const { client } = await connect('sqlite', file);
  client.exec('BEGIN; SELECT * FROM quotagate_counters');
  for (let i = 0; i < 3000; i++) await store.charge(counters, NOW_MS);
  expect(statSync(`${file}-wal`).size).toBeGreaterThan(12e6);
  client.exec('COMMIT');
  for (let i = 0; i < 3; i++) await store.charge(counters, NOW_MS);
  expect(statSync(`${file}-wal`).size).toBeLessThanOrEqual(8e6);
});

describe("a charge waits, and leaves the app's work alone,", () => {
  /** Has only the three methods that every driver has, as node:sqlite in Node 22.13 does. */
  async function expectWait(start, beforeExec = () => {}) {
    const { client } = await connect('sqlite', newFile());
    client.exec('CREATE TABLE orders (id INTEGER); INSERT INTO orders VALUES (1), (2)');
    const store = sqliteStore({
      exec: (sql) => (beforeExec(), client.exec(sql)),
      prepare: (sql) => client.prepare(sql),
      close() {},
    });
    const counters = [newCounter()];
    await store.charge(counters, NOW_MS);
    const end = start(client);
    const charging = store.charge(counters, NOW_MS);
    expect(await Promise.race([charging, sleep(50, 'waiting')])).toBe('waiting');
    end();
    expect((await charging).used).toEqual([2]);
    return client.prepare('SELECT sum(id) AS sum FROM orders').get().sum;
  }

  test('during a transaction that the driver does not report', async () => {
    const start = (client) => {
      client.exec('BEGIN; UPDATE orders SET id = id * 10');
      return () => client.exec('COMMIT');
    };
    expect(await expectWait(start)).toBe(30);
  });

  test('while the app iterates over a statement that writes', async () => {
    const start = (client) => {
      const rows = client.prepare('UPDATE orders SET id = id * 10 RETURNING id').iterate();
      rows.next();
      return () => [...rows];
    };
    expect(await expectWait(start)).toBe(30);
  });

  test('while the driver takes no statement, as better-sqlite3 does with an iterator open', async () => {
    let isIterating = false;
    const start = () => ((isIterating = true), () => (isIterating = false));
    const refuse = () => {
      if (isIterating) throw new TypeError('This database connection is busy executing a query');
    };
    expect(await expectWait(start, refuse)).toBe(3);
  });
});
