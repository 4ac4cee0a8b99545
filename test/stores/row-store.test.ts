// What rowStore adds to the rules that it shares with the SQL stores, and the docs' backend for it.
import express from 'express';
import { counterId, quotagate } from 'quotagate';
import { rowStore } from 'quotagate/row-store';
import { newCounter, NOW_MS } from '../support/counters';
import { collect } from '../support/full-stores';
import { clockAt, later, listen, until } from '../support/http';
import { mapBackend } from '../support/map-backend';
import { runRecipe } from '../support/recipes';
import { connect, describeStores, patient, startProxy } from '../support/shared';
import { unreliableBackend } from '../support/unreliable-backend';

const storeOn = (backend): any => rowStore(backend);

function gateOn(backend, limit?) {
  const limits = { calls: { limit: 5, per: 'day', key: (req) => req.id, ...limit } };
  const gate: any = quotagate({
    ...patient(),
    store: rowStore(backend),
    limits,
    now: clockAt().now,
  });
  later(() => gate.close());
  return gate;
}

/** Gives a function that moves `performance.now()` on. */
function monotonicClock() {
  const real = performance.now.bind(performance);
  let aheadMs = 0;
  const spy = jest.spyOn(performance, 'now').mockImplementation(() => real() + aheadMs);
  later(() => spy.mockRestore());
  return (ms) => (aheadMs += ms);
}

test("the guide's backend counts and lists", async () => {
  const app = express();
  const store = await runRecipe('custom-store.md', 'rowStore', { app }, 'store');
  const api = await listen(app.use((_req, res) => res.end()));
  await api.get('/').expect(200).expect('X-Quota-Used', '1');
  const pages = await collect(store.list({ prefixes: ['v1:api:'], least: 0 }, NOW_MS));
  expect(pages.flat()).toMatchObject([{ count: 1 }]);
});

describe('a wrong backend', () => {
  test.each([undefined, {}, { ...mapBackend(), scan: 1 }])('throws at set-up: %p', (backend) => {
    expect(() => storeOn(backend)).toThrow(/backend has no (get|scan) method/);
  });

  test.each([
    ['names a column differently', (row) => ({ ...row, expiresMs: undefined })],
    ['gives bytes', (row) => ({ ...row, id: Buffer.from(row.id) })],
    ['gives null for a missing row', () => null],
  ])('is an error, and no fresh count, if it %s', async (_fault, change) => {
    const good = mapBackend();
    const counter = newCounter({ limit: 1 });
    await storeOn(good).charge([counter], NOW_MS);
    const store = storeOn({ ...good, get: async (ids) => (await good.get(ids)).map(change) });
    await expect(store.charge([counter], NOW_MS)).rejects.toMatchObject({
      rejected: 'access',
      message: expect.stringContaining("rowStore's get must give a list of"),
    });
  });

  test('fails a listing if it sorts by language', async () => {
    const good = mapBackend();
    const scan = async (...range: [string, string, number]) =>
      (await good.scan(...range)).sort((a, b) => a.id.localeCompare(b.id));
    const gate = gateOn({ ...good, scan });
    for (const id of ['a', 'B']) await gate.charge({ id });
    await expect(collect(gate.list('calls'))).rejects.toThrow(/scan must give .* in byte order/);
  });

  test('is named if its commit gives nothing', async () => {
    const store = storeOn({ ...mapBackend(), commit: async () => {} });
    await expect(store.charge([newCounter()], NOW_MS)).rejects.toThrow(
      /true or false, not undefined/,
    );
  });
});

describe('a commit whose outcome is unknown', () => {
  test.each(['loses replies', 'arrives late', 'unreachable'])(
    'counts once after a retry, with other calls between: %s',
    async (mode) => {
      const link = unreliableBackend(mapBackend());
      const [store, counter] = [storeOn(link), newCounter()];
      for (let round = 1; round <= 2; round++) {
        link.mode = mode;
        const first = await store.charge([counter], NOW_MS).catch((error) => error);
        link.mend();
        await store.charge([{ ...counter, cost: 10 }], NOW_MS);
        expect(await (first.retry?.() ?? first)).toMatchObject({ charged: true });
        expect(await store.read([counter], NOW_MS)).toEqual([11 * round]);
      }
    },
  );

  test('is given up after 5 s of silence, and can no longer count when it does arrive', async () => {
    jest.useFakeTimers({ doNotFake: ['setImmediate', 'queueMicrotask', 'nextTick'] });
    later(() => jest.useRealTimers());
    const good = mapBackend();
    let stuck;
    const commit = (changes) =>
      stuck ? good.commit(changes) : new Promise(() => (stuck = changes));
    const [store, counter] = [storeOn({ ...good, commit }), newCounter()];
    const charge = store.charge([counter], NOW_MS);
    while (!stuck) await new Promise(setImmediate);
    jest.advanceTimersByTime(5000);
    expect(await charge).toMatchObject({ used: [1] });
    expect(await good.commit(stuck)).toBe(false);
  });

  test('is not sent again once its receipt may have expired', async () => {
    const advance = monotonicClock();
    const backend = mapBackend();
    const [store, counter] = [storeOn(backend), newCounter()];
    const failing = jest.spyOn(backend, 'commit').mockRejectedValue(new Error('no reply'));
    const error = await store.charge([counter], NOW_MS).catch((thrown) => thrown);
    failing.mockRestore();
    advance(25 * 3_600_000);
    const again = await error.retry().catch((thrown) => thrown);
    expect([again.message, again.retry]).toEqual([expect.stringMatching(/expired/), undefined]);
    expect(await store.read([counter], NOW_MS)).toEqual([0]);
  });
});

test("a refund of a charge that the database has lost takes nobody else's usage", async () => {
  const rows = new Map();
  const [store, counter] = [storeOn(mapBackend(rows)), newCounter({ cost: 5 })];
  const kept = await store.charge([counter], NOW_MS);
  const replica = new Map(rows);
  const lost = await store.charge([counter], NOW_MS);
  replica.forEach((row, id) => rows.set(id, row));
  await store.charge([counter], NOW_MS);
  const refund = ({ receipts: [receipt] }) => store.refund([{ ...counter, receipt }], NOW_MS);
  expect([(await refund(lost)).lost, (await refund(kept)).lost]).toEqual([[true], [false]]);
  expect(await store.read([counter], NOW_MS)).toEqual([5]);
});

describe('a charge that another process overtakes', () => {
  const { window } = newCounter({}, 'concurrent');
  const counter = newCounter({ limit: 10 });
  const holding = (cost, holder?, weight = 0) => [
    { ...counter, cost, hold: { window, holder, weight } },
  ];

  test('sees its hold, even if the database drops each row as soon as it may', async () => {
    const rows = new Map();
    const good = mapBackend(rows);
    let overtake;
    async function commit(changes) {
      await (overtake ??= storeOn(good).charge(holding(0, 'rival', 6), NOW_MS));
      for (const { id, expiresMs } of rows.values()) if (expiresMs <= Date.now()) rows.delete(id);
      return good.commit(changes);
    }
    const result = await storeOn({ ...good, commit }).charge(holding(6), NOW_MS);
    expect(result).toMatchObject({ charged: false, reserved: [6] });
  });

  test('sees its hold, even if get reads its rows at different moments', async () => {
    const good = mapBackend();
    let overtake;
    async function get(ids) {
      const others = await good.get(ids.filter((id) => id !== counterId(counter)));
      if (!ids.includes(counterId(counter))) return others;
      await (overtake ??= storeOn(good).charge(holding(0, 'rival', 6), NOW_MS));
      return [...others, ...(await good.get([counterId(counter)]))];
    }
    const result = await storeOn({ ...good, get }).charge(holding(6), NOW_MS);
    expect(result).toMatchObject({ charged: false, reserved: [6] });
  });

  test('every time gets a 503 in the end, and starts no outage', async () => {
    const advance = monotonicClock();
    const gate = gateOn({ ...mapBackend(), commit: async () => (advance(1000), false) });
    expect((await gate.charge({ id: 'a' })).refusal).toMatchObject({ status: 503 });
    expect(gate.isStoreDown).toBe(false);
  });
});

describe('a process that has had its rows to itself', () => {
  async function afterCharges(count) {
    const shared = mapBackend();
    const get = jest.fn(shared.get);
    const [own, other] = [storeOn({ ...shared, get }), storeOn(shared)];
    const counter = newCounter({ limit: 50 });
    for (let i = 0; i < count; i++) await own.charge([counter], NOW_MS);
    get.mockClear();
    return { own, other, counter, get };
  }

  test('commits without reading them', async () => {
    const { own, counter, get } = await afterCharges(30);
    expect(await own.charge([counter], NOW_MS)).toMatchObject({ charged: true, used: [31] });
    expect(get).not.toHaveBeenCalled();
  });

  test('is refused when another has used the rest', async () => {
    const { own, other, counter } = await afterCharges(30);
    await other.charge([{ ...counter, cost: 20 }], NOW_MS);
    expect(await own.charge([counter], NOW_MS)).toMatchObject({ charged: false, used: [50] });
  });

  test('is admitted when another has made room', async () => {
    const { own, other, counter } = await afterCharges(50);
    await other.reset([counter], NOW_MS);
    expect(await own.charge([counter], NOW_MS)).toMatchObject({ charged: true, used: [1] });
  });

  test('adds to a count that another has begun', async () => {
    const { own, other, counter } = await afterCharges(30);
    const begun = { ...counter, key: 'begun' };
    await other.charge([{ ...begun, cost: 7 }], NOW_MS);
    expect((await own.charge([begun], NOW_MS)).used).toEqual([8]);
  });

  test('reads them again while another changes them too', async () => {
    const { own, other, counter, get } = await afterCharges(30);
    for (let used = 32; used <= 50; used += 2) {
      await other.charge([counter], NOW_MS);
      expect((await own.charge([counter], NOW_MS)).used).toEqual([used]);
    }
    // One read for each charge, and one to learn the outcome of the only commit that failed.
    expect(get).toHaveBeenCalledTimes(11);
  });
});

test('a listing joins a count to its record across the end of a page', async () => {
  const store = storeOn(mapBackend());
  const counter = newCounter();
  const window = { ...counter.window, id: `${counter.window.id}:60` };
  const charge = (key, period?) => store.charge([{ ...counter, window, key, period }], NOW_MS);
  const period = { startMs: 1, endMs: 2 };
  await charge('a'); // One row, so that each page of an even size ends on a count.
  await Promise.all(Array.from({ length: 1100 }, (_, i) => charge(`k${i}`, period)));
  const pages = await collect(store.list({ prefixes: [`${window.id}:`], least: 0 }, NOW_MS));
  const joined = pages.flat().filter((row) => row.count === 1 && row.period?.endMs === 2);
  expect([pages.length > 2, pages.flat().length, joined.length]).toEqual([true, 1101, 1100]);
});

describeStores((kind, server) => {
  test('a COMMIT whose reply is cut off counts once', async () => {
    let [commits, isCommitting] = [0, false];
    const port = await startProxy(server().port, (bytes, direction) => {
      const isReplyToCommit = isCommitting && direction === 'reply';
      isCommitting = bytes.includes('COMMIT');
      return isReplyToCommit && commits++ < 3;
    });
    const gate = gateOn((await connect(kind, port)).client);
    const admitted = [];
    for (let i = 0; i < 6; i++) admitted.push((await gate.charge({ id: 'a' })).ok);
    expect([admitted, commits]).toEqual([[true, true, true, true, true, false], 5]);
  });

  test('a process that falls silent in a commit loses its locks, and expired rows are swept', async () => {
    const { client: backend, store } = await connect(kind, server().port);
    const row = { id: 'expired', version: 'v', value: '1', expiresMs: Date.now() };
    await backend.commit([{ row, ifVersion: undefined }]);
    let commits = 0;
    const dropFirstCommit = (bytes) => bytes.includes('COMMIT') && commits++ === 0 && 'drop';
    const port = await startProxy(server().port, dropFirstCommit);
    const counter = newCounter();
    const { store: silent } = await connect(kind, port);
    const stuck = silent.charge([counter], NOW_MS);
    await until(() => commits > 0);
    await store.charge([counter], NOW_MS);
    await stuck;
    expect((await backend.get([row.id, counterId(counter)])).map(({ value }) => value)).toEqual([
      '2',
    ]);
  });

  test('usage from before and during a restart of the server is there after it', async () => {
    const gate = gateOn((await connect(kind, server().port)).client).on('storeDown', () => {});
    await gate.charge({ id: 'a' });
    await server().kill('SIGTERM');
    await gate.charge({ id: 'a' }, { cost: 2 });
    expect(gate.isStoreDown).toBe(true);
    await server().start();
    await until(() => !gate.isStoreDown);
    expect((await gate.usage({ id: 'a' })).calls.used).toBe(3);
  });
}, /MariaDB/);
