import express from 'express';
import { quotagate, refund } from 'quotagate';
import { mapStore } from '../../docs/examples/map-store';
import { byKey, catchWarnings, clockAt, send, serve, statuses, until } from '../support/http';

/** A custom asynchronous store whose `mode` a test changes. */
function unreliableStore() {
  const inner = mapStore();
  const store: any = { mode: 'up', charges: 0, parked: [] };
  for (const method of Object.keys(inner)) {
    store[method] = (...args) => {
      if (method === 'charge' && args[0][0].cost > 0) store.charges++;
      if (store.mode === 'read-only' && method !== 'read') return Promise.reject(new Error('no'));
      if (store.mode === 'throws') throw new Error('thrown');
      if (store.mode === 'silent') {
        return new Promise((resolve) => store.parked.push(() => resolve(inner[method](...args))));
      }
      const result = inner[method](...args);
      return store.mode === 'loses replies'
        ? Promise.reject(new Error('lost'))
        : Promise.resolve(result);
    };
  }
  store.mend = () => {
    store.mode = 'up';
    for (const resume of store.parked.splice(0)) resume();
  };
  return store;
}

async function start(options = {}) {
  const warnings = catchWarnings();
  const store = unreliableStore();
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
