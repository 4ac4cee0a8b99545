import { setTimeout as sleep } from 'node:timers/promises';
import express from 'express';
import fc from 'fast-check';
import { quotagate, refund } from 'quotagate';
import { mapStore } from '../../docs/examples/map-store';
import {
  byKey,
  catchWarnings,
  clockAt,
  later,
  send,
  serve,
  statuses,
  tally,
  until,
} from '../support/http';
import { unreliableStore } from '../support/unreliable-store';

async function start(options = {}, more = {}) {
  const warnings = catchWarnings();
  const store = Object.assign(unreliableStore(mapStore()), more);
  const clock = clockAt();
  const gate = quotagate({
    name: 'api',
    store,
    limit: 10,
    per: 'day',
    key: byKey,
    storeTimeoutMs: 30,
    now: clock.now,
    ...options,
  });
  const api = await serve(express, gate, (req, res, next) =>
    req.url === '/free' ? refund(req).then(() => send(res, 200, {})) : next(),
  );
  await gate.usage({ headers: {} }); // A first connection would be given longer.
  const recover = async () => {
    store.mend();
    await until(() => !gate.isStoreDown);
    return (await gate.usage({ headers: {} })).default.used;
  };
  return { api, gate, store, clock, warnings, recover };
}

test('only the first request of an outage tries the store, and there is one warning', async () => {
  const { api, store, warnings, recover } = await start();
  store.mode = 'silent';
  expect(await statuses(4, () => api.get('/'))).toEqual([200, 200, 200, 200]);
  expect([store.charges, warnings]).toEqual([1, [expect.stringContaining('no answer in 30 ms')]]);
  expect(await recover()).toBe(4);
  store.mode = 'throws';
  await api.get('/').expect(200).expect('X-Quota-Used', '5');
  expect(warnings).toHaveLength(2);
});

test('a charge that may have arrived is never made again', async () => {
  const { api, store, recover } = await start();
  store.mode = 'loses replies';
  await statuses(3, () => api.get('/'));
  expect(await recover()).toBe(3);
});

test('a store that answers only reads is still down, and is sent nothing to lose', async () => {
  const { api, gate, store, recover } = await start();
  const calls = jest.spyOn(store, 'charge');
  store.mode = 'read-only';
  await statuses(4, () => api.get('/'));
  await until(() => calls.mock.calls.length >= 3);
  expect([gate.isStoreDown, await recover()]).toEqual([true, 3]);
});

test('refunds made during an outage reach the store too', async () => {
  const { api, store, recover } = await start();
  await api.get('/');
  store.mode = 'silent';
  await statuses(4, (i) => api.get(['/free', '/', '/free', '/'][i]));
  expect(await recover()).toBe(3);
});

test('usage of a window that is long over is not sent', async () => {
  const { api, store, clock, recover } = await start({ per: 'minute' });
  store.mode = 'throws';
  await statuses(3, () => api.get('/'));
  clock.advance(120_000);
  expect([await recover(), store.charges]).toEqual([0, 1]);
});

test('past maxLocalKeys, new callers are served and limited, and known ones go on', async () => {
  const { api, gate, store, recover } = await start({ maxLocalKeys: 2, limit: 3 });
  const full = jest.fn();
  gate.on('storeFull', full);
  store.mode = 'throws';
  expect(await statuses(10, (i) => api.get('/').set('X-Key', 'aabccccabb'[i]))).toEqual([
    200, 200, 200, 200, 200, 200, 429, 200, 200, 200,
  ]);
  expect(full).toHaveBeenCalledTimes(1);
  await recover();
  expect((await gate.usage({ headers: { 'x-key': 'b' } })).default.used).toBe(3);
});

test("'deny' answers 503, 'allow' sends no numbers, and neither pretends to know the usage", async () => {
  const denying = await start({ whenStoreFails: 'deny' });
  const allowing = await start({ whenStoreFails: 'allow' });
  denying.store.mode = allowing.store.mode = 'throws';
  expect((await denying.api.get('/').expect(503).expect('Retry-After', '1')).body.error).toBe(
    'limiter_unavailable',
  );
  expect((await allowing.api.get('/').expect(200)).headers).not.toHaveProperty('x-quota-used');
  for (const { gate, recover } of [denying, allowing]) {
    await expect(gate.usage({ headers: {} })).rejects.toMatchObject({
      code: 'QUOTAGATE_STORE_DOWN',
    });
    await expect(gate.reset('default', 'a')).rejects.toMatchObject({
      code: 'QUOTAGATE_STORE_DOWN',
    });
    expect(await recover()).toBe(0);
  }
});

test('a stall of this process is not taken for an outage', async () => {
  const { gate, store } = await start({ storeTimeoutMs: 100 });
  store.mode = 'silent';
  const reading = gate.usage({ headers: {} });
  await until(() => store.parked.length === 1);
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 300);
  setTimeout(store.mend, 1);
  await reading;
  expect(gate.isStoreDown).toBe(false);
});

const caller = (key = 'anyone') => ({ headers: { 'x-key': key } });

test('a long queue is no outage: requests wait, and after 5 s get a 503 that costs nothing', async () => {
  const { api, gate, store, warnings } = await start({ storeTimeoutMs: 1000, limit: 1e6 });
  store.mode = 'silent';
  const server = setInterval(() => store.parked.shift()?.(), 100);
  later(() => clearInterval(server));
  const charges = await Promise.all(Array.from({ length: 1200 }, () => gate.charge(caller())));
  const counts = tally(charges.map(({ refusal }) => refusal?.status ?? 200));
  expect([Object.keys(counts), warnings]).toEqual([['200', '503'], []]);
  // With so many calls left in its queue, the store is sent no more.
  await api.get('/').expect(503).expect('Retry-After', '1');
  expect(store.charges).toBe(1200);
  store.mend();
  await gate.close();
  await api.get('/').expect('X-Quota-Used', `${counts[200] + 1}`);
});

test("a gate that waits behind another's calls to their store sees no outage", async () => {
  const { gate, store, warnings } = await start({ storeTimeoutMs: 200, limit: 100 });
  const other = quotagate({
    name: 'other',
    store,
    limit: 1,
    per: 'day',
    key: byKey,
    storeTimeoutMs: 200,
  });
  await other.usage(caller());
  store.mode = 'silent';
  const charges = [...Array(20).fill(gate), other].map((one) => one.charge(caller()));
  const server = setInterval(() => store.parked.shift()?.(), 25);
  await Promise.all(charges).finally(() => clearInterval(server));
  expect(warnings).toEqual([]);
});

test('a reply that a later one overtook does not reopen a limit in an outage', async () => {
  const { gate, store } = await start({ limit: 2, storeTimeoutMs: 300 });
  const { charge } = store;
  let deliver;
  store.charge = (...args) => {
    store.charge = charge;
    const reply = charge(...args);
    return new Promise((resolve) => (deliver = () => resolve(reply)));
  };
  const first = gate.charge(caller());
  await gate.charge(caller()).then(() => deliver());
  await first;
  store.mode = 'throws';
  expect((await gate.charge(caller())).ok).toBe(false);
  store.mend();
});

test('a store that is first out of reach, and then turns the app away, is an error', async () => {
  const { api, store, recover } = await start();
  store.mode = 'unreachable';
  await api.get('/').expect(200);
  store.mode = 'denies';
  await until(async () => (await api.get('/')).body.fault === 'QUOTAGATE_STORE_REJECTED');
  expect(await recover()).toBe(api.handled);
});

test.each([
  ['is broken', () => true, { rejected: 'counter' }],
  ['has expired', ({ window }, nowMs) => window.expiresMs <= nowMs, {}],
])('an outage ends although the counter that began it %s', async (_how, isRefused, fields) => {
  const { gate, store, clock, recover } = await start({ per: 'minute' });
  store.mode = 'throws';
  await gate.charge(caller('first'));
  clock.advance(600_000);
  const { charge } = store;
  store.charge = ([counter], nowMs) =>
    counter.key === 'first' && isRefused(counter, nowMs)
      ? Promise.reject(Object.assign(new Error('no'), fields))
      : charge([counter], nowMs);
  await gate.charge(caller());
  expect(await recover()).toBe(1);
});

test('close rejects if the store stays down, and can be called again', async () => {
  const close = jest.fn();
  const { gate, store } = await start({}, { close });
  store.mode = 'unreachable';
  for (let i = 0; i < 3; i++) await gate.charge(caller());
  await expect(gate.close({ timeoutMs: 600 })).rejects.toMatchObject({
    code: 'QUOTAGATE_USAGE_LOST',
  });
  expect(close).toHaveBeenCalledTimes(1);
  store.mend();
  await gate.close();
  expect((await gate.usage(caller())).default.used).toBe(3);
});

test('a refund of what was charged to a shared counter takes nothing from the store', async () => {
  const { gate, store, recover } = await start({ maxLocalKeys: 1 });
  const elsewhere = quotagate({
    name: 'api',
    store: store.inner,
    limit: 10,
    per: 'day',
    key: byKey,
    now: clockAt().now,
  });
  await elsewhere.charge(caller());
  store.mode = 'unreachable';
  for (const key of 'aa') await gate.charge(caller(key));
  await (await gate.charge(caller())).refund();
  expect(await recover()).toBe(1);
});

test.each(['local', 'allow', 'deny'])(
  "under '%s', what is settled in an outage is kept",
  async (whenStoreFails) => {
    const { gate, store, recover } = await start({ whenStoreFails });
    const charge = await gate.charge(caller(), { cost: 2 });
    store.mode = 'unreachable';
    for (const cost of [30, 50, 40]) await charge.settle({ default: cost });
    expect(await recover()).toBe(40);
  },
);

test('a slot that is held through an outage longer than its lease is in the store afterwards', async () => {
  catchWarnings();
  const [store, clock] = [unreliableStore(), clockAt()];
  const limits = { streams: { concurrent: 1, key: byKey } };
  const gate = quotagate({ name: 'api', store, limits, now: clock.now });
  await gate.charge(caller());
  store.mode = 'throws';
  for (let i = 0; i < 5; i++) {
    clock.advance(20_000);
    expect((await gate.charge(caller())).ok).toBe(false);
  }
  store.mend();
  await until(() => !gate.isStoreDown);
  expect((await gate.usage(caller())).streams.used).toBe(1);
  await gate.close();
  expect((await gate.usage(caller())).streams.used).toBe(0);
});

describe("with the store's clock", () => {
  const bucket = { algorithm: 'token-bucket', limit: 2, per: 'hour', key: byKey };
  const gateWith = (time, more = {}) =>
    quotagate({
      name: 'api',
      store: Object.assign(unreliableStore(), { time }),
      ...bucket,
      ...more,
    });

  test('a step of the system clock changes nothing', async () => {
    const gate = gateWith(async () => Date.UTC(2027, 0, 1) + Math.floor(performance.now()));
    await gate.charge(caller(), { cost: 2 });
    for (const stepMs of [3_600_000, -7_200_000]) {
      const steppedMs = Date.now() + stepMs;
      jest.spyOn(Date, 'now').mockReturnValue(steppedMs);
      const { refusal } = await gate.charge(caller());
      expect(Math.ceil(refusal.retry_after_sec / 60)).toBe(30);
    }
  });

  test('requests go on if it cannot be read', async () => {
    const gate = gateWith(() => new Promise(() => {}));
    const charges = await Promise.all([1, 2, 3].map(() => gate.charge(caller())));
    expect(charges.map(({ ok }) => ok)).toEqual([true, true, false]);
  });

  test.each([{ algorithm: 'calendar' }, { now: Date.now }])(
    'a gate with %p never asks',
    async (more) => {
      const time = jest.fn();
      await gateWith(time, more).charge(caller());
      expect(time).not.toHaveBeenCalled();
    },
  );
});

describe('a store in partitions', () => {
  const limits = {
    rate: { limit: 5, per: 'day', key: () => 'a' },
    quota: { limit: 2, per: 'day', key: () => 'b' },
  };
  const options = { limits, limit: undefined, per: undefined, key: undefined };
  const used = async (gate) =>
    Object.values<any>(await gate.usage(caller())).map((one) => one.used);

  test.each([
    ['local', [true, true, false], [2, 2]],
    ['allow', [true, true, false], [0, 2]],
    ['deny', [false, false, false], [0, 0]],
  ])("under '%s' stays exact in the one that is up", async (whenStoreFails, admitted, stored) => {
    const { gate, store } = await start(
      { ...options, whenStoreFails },
      { partitionOf: ({ key }) => key },
    );
    store.mode = ({ key }) => (key === 'a' ? 'silent' : 'up');
    await (await gate.charge(caller())).refund();
    const charges = [
      await gate.charge(caller()),
      await gate.charge(caller()),
      await gate.charge(caller()),
    ];
    expect(charges.map(({ ok }) => ok)).toEqual(admitted);
    store.mend();
    await until(() => !gate.isStoreDown);
    await gate.close();
    expect(await used(gate)).toEqual(stored);
  });
});

test('through any run of failures, the store ends with exactly what was admitted', async () => {
  const mode = fc.constantFrom('up', 'up', 'silent', 'unreachable', 'keeps replies', 'denies');
  const step = fc.oneof(
    {
      weight: 6,
      arbitrary: fc.record({
        key: fc.constantFrom('a', 'b'),
        cost: fc.integer({ min: 1, max: 4 }),
      }),
    },
    { weight: 2, arbitrary: fc.record({ changeOf: fc.nat(), cost: fc.nat(6) }) },
    { weight: 2, arbitrary: fc.record({ modes: fc.record({ a: mode, b: mode, all: mode }) }) },
    { weight: 3, arbitrary: fc.record({ waitMs: fc.nat(200) }) },
  );
  const limits = {
    each: { limit: 25, per: 'day', key: byKey, algorithm: 'sliding' },
    all: { limit: 45, per: 'day', key: () => 'all' },
    slots: { concurrent: 8, key: byKey },
  };
  catchWarnings();

  function change(charge, cost) {
    if (charge.cost === 0) return;
    charge.cost = cost;
    return cost === 0 ? charge.made.refund() : charge.made.settle({ each: cost, all: cost });
  }

  async function run(steps, i) {
    const store = unreliableStore();
    if (i % 2) store.partitionOf = ({ key }) => key;
    const gate = quotagate({ name: 'api', store, limits, storeTimeoutMs: 30, now: clockAt().now });
    const charges = [];
    const charge = (key, cost) =>
      charges.push(
        gate
          .charge(caller(key), { cost })
          .then((made) => ({ made, key, cost: made.ok ? cost : 0 })),
      );
    for (const key of 'ab') await charges[charge(key, 1) - 1];
    const changes = [];
    for (const { key, cost, changeOf, modes, waitMs } of steps) {
      if (key) charge(key, cost);
      else if (modes) {
        store.mend();
        store.mode = (counter) => modes[counter.key];
      } else if (changeOf === undefined) await sleep(waitMs);
      else {
        changes.push(charges[changeOf % charges.length].then((one) => change(one, cost)));
      }
    }
    store.mend();
    const kept = await Promise.all(charges);
    await Promise.all(changes);
    await until(() => !gate.isStoreDown);
    await gate.close();
    const sum = (keys) =>
      kept.reduce((total, one) => total + (keys.includes(one.key) ? one.cost : 0), 0);
    const [a, b] = [await gate.usage(caller('a')), await gate.usage(caller('b'))];
    expect([i, a.each.used, b.each.used, a.all.used]).toEqual([i, sum('a'), sum('b'), sum('ab')]);
    expect([i, a.slots.used, b.slots.used]).toEqual([i, 0, 0]);
  }
  const runs = fc.sample(fc.array(step, { minLength: 50, maxLength: 60 }), {
    seed: 11,
    numRuns: 60,
  });
  await Promise.all(runs.map(run));
});
