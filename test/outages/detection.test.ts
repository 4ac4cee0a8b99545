import { once } from 'node:events';
import { connect as connectSocket, createServer } from 'node:net';
import express from 'express';
import { quotagate } from 'quotagate';
import { clockAt, later, serve, until } from '../support/http';
import { connect, describeStores, patient } from '../support/shared';
import { open } from '../support/stores';
import { apiOn } from './api';

const as = (api, key = 'caller') => api.get('/').set('X-Key', key);

/** Two processes of one API. The first has spent the caller's limit, and the second is new. */
async function spentElsewhere(kind, port, store) {
  const first = await apiOn((await connect(kind, port)).store, kind, port, {
    ...patient(),
    limit: 3,
  });
  await first.hit(3, 1);
  return apiOn(store, kind, port, { name: first.options.name, limit: 3 });
}

function openUnconnected(kind, port, options?) {
  const opened = open[kind](port, options);
  later(opened.close);
  return opened;
}

describeStores((kind, server) => {
  test('150 ms away, a new process refuses a spent caller from its first request', async () => {
    const proxy = createServer((inner) => {
      const outer = connectSocket(server().port, '127.0.0.1');
      for (const [from, to] of [
        [inner, outer],
        [outer, inner],
      ]) {
        from.on('error', () => {}).on('close', () => to.destroy());
        from.on('data', (data) => setTimeout(() => to.write(data), 75));
      }
    }).listen(0, '127.0.0.1');
    await once(proxy, 'listening');
    later(() => proxy.close());
    const { store } = openUnconnected(kind, (proxy.address() as any).port);
    const api = await spentElsewhere(kind, server().port, store);
    expect([await api.hit(8, 8), api.events]).toEqual([{ 429: 8 }, []]);
  });

  test('an outage ends with the pause, although handlers block the process', async () => {
    const { store } = await connect(kind, server().port);
    const gate = quotagate({
      name: patient().name,
      store,
      limit: 1e6,
      per: 'day',
      now: clockAt().now,
    });
    const events = [];
    gate.on('storeDown', () => events.push('down')).on('storeUp', () => events.push('up'));
    const api = await serve(express, gate, (_req, _res, next) => {
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 300);
      next();
    });
    await as(api);
    server().freeze();
    await as(api).expect(200).then(server().thaw, server().thaw);
    const caller = async () => {
      while (events.length < 2 && api.handled < 30) await as(api).expect(200);
    };
    await Promise.all([caller(), caller()]);
    await as(api).expect('X-Quota-Used', `${api.handled + 1}`);
    expect(events).toEqual(['down', 'up']);
  });

  test('a wrong password is an error that names it, until it is right', async () => {
    const { client: admin } = await connect('ioredis', server().port);
    const username = patient().name;
    await admin.acl('SETUSER', username, 'on', '>old', '~*', '+@all');
    const { store } = openUnconnected(kind, server().port, { username, password: 'new' });
    const api = await apiOn(store, kind, server().port);
    for (let i = 0; i < 3; i++) {
      expect((await as(api).expect(500)).body).toEqual({
        fault: 'QUOTAGATE_STORE_REJECTED',
        message: expect.stringContaining('WRONGPASS'),
      });
    }
    await admin.acl('SETUSER', username, '>new');
    await until(async () => (await as(api)).status === 200);
    expect([api.handled, api.events]).toEqual([1, []]);
    await api.expectStored(1);
  });

  test('a missing permission is an error at first, and an outage that loses nothing later', async () => {
    const { client: admin } = await connect('ioredis', server().port);
    const username = patient().name;
    await admin.acl('SETUSER', username, 'on', '>secret', '~*', '+@all', '-set');
    const { store } = await connect(kind, server().port, { username, password: 'secret' });
    const api = await apiOn(store, kind, server().port, { limit: 5 });
    expect((await as(api).expect(500)).body.fault).toBe('QUOTAGATE_STORE_REJECTED');
    await admin.acl('SETUSER', username, '+set');
    await as(api).expect(200);
    await admin.acl('SETUSER', username, '-set');
    expect(await api.hit(6, 1)).toEqual({ 200: 4, 429: 2 });
    await admin.acl('SETUSER', username, '+set');
    await api.expectStored(5);
    expect(api.events).toEqual(['down', 'up']);
  });

  test("a counter that cannot be read fails its own caller's requests only", async () => {
    const { store } = await connect(kind, server().port);
    const { client: admin } = await connect('ioredis', server().port);
    const api = await apiOn(store, kind, server().port, patient());
    await as(api);
    await admin.set((await admin.keys(`*${api.options.name}*:caller`))[0], 'text');
    expect((await as(api).expect(500)).body.fault).toBe('QUOTAGATE_COUNTER_REJECTED');
    await as(api, 'other').expect(200);
    expect(api.events).toEqual([]);
  });
}, /^Redis$/);
