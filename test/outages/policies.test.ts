import { setTimeout as sleep } from 'node:timers/promises';
import express from 'express';
import { memoryStore, quotagate } from 'quotagate';
import { collect, figures } from '../support/full-stores';
import { catchWarnings, clockAt, later, serve, tally, until } from '../support/http';
import { connect, describeStores, patient, startProxy } from '../support/shared';
import { open as stores } from '../support/stores';
import { unreliableStore } from '../support/unreliable-store';

const key = (req) => req.id ?? req.headers['x-key'];
const monthly = { limit: 100_000, per: 'month', keep: '40d', key };
const credits = { limit: 1000, per: 'lifetime', key };
const statusOf = ({ refusal }) => refusal?.status ?? 200;
const DOWN = { code: 'QUOTAGATE_STORE_DOWN' };

/** A gate on a store whose `mode` the test sets, and `witness`, which reads that store directly. */
async function start(limits, more = {}, time?) {
  const warnings = catchWarnings();
  const [store, clock] = [unreliableStore(), clockAt(time)];
  const options = { name: 'api', limits, now: clock.now, ...more };
  const gate: any = quotagate({ ...options, store, storeTimeoutMs: 30 });
  const witness: any = quotagate({ ...options, store: store.inner });
  later(() => (store.mend(), gate.close({ timeoutMs: 0 }).catch(() => {})));
  await gate.usage({ id: 'known' });
  const fail = async () => {
    store.mode = 'unreachable';
    await gate.usage({ id: 'known' }).catch(() => {});
  };
  const recover = () => (store.mend(), until(() => !gate.isStoreDown));
  const charge = (id, cost?) => gate.charge({ id }, { cost }).then(statusOf);
  return { gate, witness, store, clock, warnings, fail, recover, charge };
}

test('each limit follows its own policy, and a request the strictest of them', async () => {
  const limit = (whenStoreFails) => ({ limit: 1, per: 'day', key, whenStoreFails });
  const limits = { allow: limit('allow'), local: limit(undefined), deny: limit('deny') };
  const buckets = { open: ['allow'], mixed: ['allow', 'local'], shut: ['allow', 'local', 'deny'] };
  const { gate, witness, fail, recover } = await start(limits, { buckets, bucket: 'open' });
  await fail();
  const seen = [];
  for (const bucket of ['open', 'open', 'shut', 'mixed', 'mixed']) {
    seen.push(statusOf(await gate.charge({ id: 'known' }, { bucket })));
  }
  expect(seen).toEqual([200, 200, 503, 200, 429]);
  await recover();
  expect(await figures(witness, { id: 'known' })).toEqual({ allow: 0, local: 1, deny: 0 });
});

test('credits wait for the store for 5 s from the start of an outage, and then get 503 at once', async () => {
  const { gate, witness, fail, recover, charge } = await start({ credits });
  await fail();
  const waiting = [charge('a', 600), charge('a', 600)];
  await recover();
  expect(await Promise.all(waiting)).toEqual([200, 402]);
  await fail();
  expect(await charge('a')).toBe(503);
  expect(await Promise.race([charge('a'), sleep(0, 'waits')])).toBe(503);
  await expect(gate.usage({ id: 'a' })).rejects.toMatchObject(DOWN);
  await recover();
  expect((await figures(witness, { id: 'a' })).credits).toBe(600);
});

test("under 'allow', credits are not limited, but what is spent is recorded", async () => {
  const { witness, fail, recover, charge } = await start({ credits }, { whenStoreFails: 'allow' });
  await fail();
  expect([await charge('a', 900), await charge('a', 900)]).toEqual([200, 200]);
  await recover();
  expect((await figures(witness, { id: 'a' })).credits).toBe(1800);
});

test.each([
  [100_000, 10_000, 503],
  [500, 100, 503],
  [60, 60, 429],
])(
  'of a quota of %i whose usage is unknown, %i are admitted, and then comes a %i',
  async (limit, share, status) => {
    const { gate, witness, fail, recover } = await start(
      { monthly: { ...monthly, limit } },
      { cost: (req) => +req.query.n },
    );
    const api = await serve(express, gate);
    const get = (n, id = 'new') => api.get(`/?n=${n}`).set('X-Key', id);
    await fail();
    const admitted = await get(share).expect(200);
    const refused = await get(1).expect(status);
    for (const { headers, body } of [admitted, refused]) {
      expect([headers['x-quota-used'], body.used, body.usage?.monthly]).toEqual([
        undefined,
        undefined,
        undefined,
      ]);
    }
    await expect(gate.usage({ id: 'new' })).rejects.toMatchObject(DOWN);
    await get(limit, 'known').expect(200).expect('X-Quota-Used', `${limit}`);
    await recover();
    expect((await figures(witness, { id: 'new' })).monthly).toBe(share);
    await fail();
    expect((await figures(gate, { id: 'new' })).monthly).toBe(share);
  },
);

test('a period that begins in an outage is known to be empty', async () => {
  const { gate, clock, fail, charge } = await start({ monthly });
  await fail();
  clock.set('2027-02-01T00:00:00Z');
  expect([await charge('new', 90_000), (await figures(gate, { id: 'new' })).monthly]).toEqual([
    200, 90_000,
  ]);
});

describe('a full outage table', () => {
  const rate = { limit: 9, per: 'second', key };
  const buckets = { rate: ['rate'], daily: ['daily'], billed: ['monthly'] };
  const limits = { rate, daily: { limit: 99, per: 'day', key }, monthly };
  async function startFull(bucket, time?) {
    const app = await start(limits, { buckets, bucket: 'billed', maxLocalKeys: 50 }, time);
    await app.fail();
    for (let i = 0; i < 200; i++) await app.gate.charge({ id: i }, { bucket });
    return app;
  }

  test.each(['rate', 'daily'])(
    'gives the room of the %s limit to billed usage, across the end of a month',
    async (bucket) => {
      const { witness, clock, recover, charge } = await startFull(bucket, '2027-01-31T23:59:59Z');
      const at = clock.ms;
      for (let i = 0; i < 20; i++) await charge(`early${i}`, 10);
      clock.advance(1000);
      expect(await charge('known', 5000)).toBe(200);
      await recover();
      expect(await collect(witness.list('monthly', { at }))).toHaveLength(20);
      expect((await figures(witness, { id: 'known' })).monthly).toBe(5000);
    },
  );

  test('gives the room of windows that are over to the next ones', async () => {
    const { gate, witness, clock, recover } = await startFull('daily');
    clock.advance(86_400_000);
    await gate.charge({ id: 'next' }, { bucket: 'daily' });
    await recover();
    expect((await figures(witness, { id: 'next' })).daily).toBe(1);
  });

  test('answers 503 in place of serving billed usage unrecorded', async () => {
    const { gate, witness, recover, charge } = await startFull('billed');
    expect([await charge(0), await charge('more')]).toEqual([200, 503]);
    expect(statusOf(await gate.charge({ id: 'more' }, { reserve: { monthly: 5 } }))).toBe(503);
    await recover();
    expect(tally((await collect(witness.list('monthly'))).map(({ used }) => used))).toEqual({
      1: 49,
      2: 1,
    });
  });
});

test('a full memory store refuses a billed caller in place of sharing a counter', async () => {
  catchWarnings();
  const gate: any = quotagate({ limits: { monthly }, store: memoryStore({ maxKeys: 1 }) } as any);
  expect([
    statusOf(await gate.charge({ id: 'a' })),
    statusOf(await gate.charge({ id: 'b' })),
  ]).toEqual([200, 503]);
});

test("a chain spends its 'local' limits, and the store splits what was settled past them", async () => {
  const limits = { monthly: { ...monthly, limit: 300, spillTo: 'credits' }, credits };
  const { gate, witness, fail, recover, charge } = await start(limits);
  await fail();
  const held = await gate.charge({ id: 'known' }, { reserve: { monthly: 200 } });
  expect([held.ok, await charge('known', 100), Object.keys(held.usage)]).toEqual([
    true,
    200,
    ['monthly'],
  ]);
  await held.settle({ monthly: 450 });
  const waiting = charge('known', 7);
  await recover();
  expect([await waiting, await figures(witness, { id: 'known' })]).toEqual([
    200,
    { monthly: 300, credits: 257 },
  ]);
  await held.settle({ monthly: 150 });
  expect(await figures(witness, { id: 'known' })).toEqual({ monthly: 250, credits: 7 });
});

test('what an outage admits past a chain that starts with grants goes to the allowance', async () => {
  const packs = { grants: () => [], key, spillTo: 'monthly' };
  const { witness, fail, recover, charge } = await start({
    packs,
    monthly: { ...monthly, limit: 100 },
  });
  await witness.charge({ id: 'unseen' }, { cost: 100 });
  await fail();
  expect(await charge('unseen', 30)).toBe(200);
  await recover();
  expect(await figures(witness, { id: 'unseen' })).toEqual({ packs: 0, monthly: 130 });
});

test('holds go on through an outage, and the store ends with those that are still open', async () => {
  const { gate, witness, fail, recover } = await start({ monthly: { ...monthly, limit: 1000 } });
  const reserve = (one, amount) => one.charge({ id: 'known' }, { reserve: { monthly: amount } });
  await reserve(witness, 100);
  const [shrunk, ended] = [await reserve(gate, 300), await reserve(gate, 300)];
  await fail();
  expect((await reserve(gate, 301)).refusal.error).toBe('quota_reserved');
  await shrunk.settle({ monthly: 250 });
  await ended.release();
  await (await reserve(gate, 600)).release();
  await reserve(gate, 20);
  await recover();
  expect((await witness.usage({ id: 'known' })).monthly).toMatchObject({
    used: 250,
    reserved: 170,
  });
  await witness.close();
});

test('a settle of a charge whose outcome is never learnt takes nothing from other usage, and warns', async () => {
  const { gate, witness, store, warnings, recover, charge } = await start({ monthly });
  await charge('known', 30_000);
  store.mode = 'forgets';
  const charges = await Promise.all(
    Array.from({ length: 8 }, () => gate.charge({ id: 'known' }, { cost: 4000 })),
  );
  for (const one of charges.slice(4)) await one.settle({ monthly: 300 });
  await recover();
  for (const one of charges.slice(0, 4)) await one.settle({ monthly: 300 });
  await gate.close();
  expect((await figures(witness, { id: 'known' })).monthly).toBe(32_400);
  expect(warnings).toContainEqual(expect.stringMatching(/may lack.*'monthly'.*'known'/));
});

test('close names what is unwritten', async () => {
  const anchored = { ...monthly, anchor: () => 0 };
  const { gate, fail, charge } = await start({ anchored, streams: { concurrent: 5, key } });
  const before = await gate.charge({ id: 'refunded' }, { cost: 9 });
  await fail();
  await before.settle({ anchored: 2 });
  for (const id of ['auth0|1', 'plain', 'auth0|1']) await charge(id, 20);
  await expect(gate.close({ timeoutMs: 50 })).rejects.toMatchObject({
    code: 'QUOTAGATE_USAGE_LOST',
    unwritten: [
      { limit: 'anchored', key: 'refunded', amount: -7 },
      { limit: 'anchored', key: 'auth0|1', amount: 40 },
      { limit: 'anchored', key: 'plain', amount: 20 },
    ],
  });
});

test('a refusal that races a release leaves no slot behind for the outage', async () => {
  const { gate, store, fail } = await start({ streams: { concurrent: 1, key } });
  const first = await gate.charge({ id: 'a' });
  const [second] = await Promise.all([gate.charge({ id: 'a' }), first.release()]);
  await fail();
  expect([second.ok, (await gate.charge({ id: 'a' })).ok, store.mode]).toEqual([
    false,
    true,
    'unreachable',
  ]);
});

test('slots are freed when the app has replaced the global Promise', async () => {
  const native = Promise;
  later(() => void (global.Promise = native));
  global.Promise = jest.requireActual('bluebird');
  const { gate } = await start({ streams: { concurrent: 1, key } });
  const api = await serve(express, gate);
  for (let i = 0; i < 3; i++) await api.get('/').set('X-Key', 'a').expect(200);
});

describeStores((kind, server) => {
  if (!/^(ioredis|postgresStore)$/.test(kind)) return;
  async function open(options) {
    const { store } = await connect(kind, server().port);
    const gate: any = quotagate({ now: clockAt().now, ...options, store }).on(
      'storeDown',
      () => {},
    );
    later(() => gate.close());
    return gate;
  }

  test('a process whose clock is fast, and which starts in an outage, takes no slots from the others', async () => {
    const options = { ...patient(), concurrent: 2, key: () => 'a', now: undefined };
    const steady = await open(options);
    await steady.charge({});
    const trueNow = Date.now;
    jest.spyOn(Date, 'now').mockImplementation(() => trueNow() + 120_000);
    let isCut = true;
    const { store, close } = stores[kind](await startProxy(server().port, () => isCut));
    later(close);
    const fast = quotagate({ ...options, store, storeTimeoutMs: 2000 }).on('storeDown', () => {});
    later(() => fast.close());
    expect([(await fast.charge({})).ok, fast.isStoreDown]).toEqual([true, true]);
    isCut = false;
    await until(() => !fast.isStoreDown);
    expect([(await steady.charge({})).ok, (await fast.charge({})).ok]).toEqual([false, false]);
  });

  test('what an outage admits past all of a chain stays on the allowance, and is no debt', async () => {
    const limits = {
      monthly: { ...monthly, limit: 100, spillTo: 'credits' },
      credits: { ...credits, limit: (req) => req.bought },
    };
    const options = { name: patient().name, limits };
    const first = await open({ ...options, storeTimeoutMs: 20_000 });
    const callers = { none: 0, few: 4, held: 0, late: 4 };
    const caller = (id, bought = callers[id]) => ({ id, bought });
    for (const id in callers) await first.charge(caller(id), { cost: 100 });
    let isCut = false;
    const { store, close } = stores[kind](await startProxy(server().port, () => isCut));
    later(close);
    const gate: any = quotagate({ ...options, now: clockAt().now, store, storeTimeoutMs: 250 });
    gate.on('storeDown', () => {});
    await gate.charge(caller('other', 0));
    isCut = true;
    await gate.charge(caller('other', 0));
    for (const id of ['none', 'few', 'few']) await gate.charge(caller(id), { cost: 15 });
    const reserve = (id) => gate.charge(caller(id), { reserve: { monthly: 50 } });
    const [held, late] = [await reserve('held'), await reserve('late')];
    await held.settle({ monthly: 30 });
    isCut = false;
    await until(() => !gate.isStoreDown);
    expect((await late.settle({ monthly: 30 })).credits.used).toBe(4);
    expect(await figures(first, caller('late'))).toEqual({ monthly: 126, credits: 4 });
    await gate.close();

    const spent = [];
    for (const id in callers) spent.push(Object.values(await figures(first, caller(id))));
    expect(spent).toEqual([
      [115, 0],
      [126, 4],
      [130, 0],
      [126, 4],
    ]);
    expect((await first.charge(caller('none', 25), { cost: 25 })).ok).toBe(true);
    expect((await collect(first.list('monthly'))).filter(({ overage }) => overage)).toEqual([]);
  });

  test('a pause gives a spent customer no credits, and an outage keeps overrides and hides what it cannot know', async () => {
    const { name } = patient();
    const buckets = { credits: ['credits'], monthly: ['monthly'] };
    const options = {
      name,
      limits: { credits, monthly },
      buckets,
      bucket: 'credits',
      overrides: true,
    };
    const first = await open({ ...options, storeTimeoutMs: 20_000 });
    await first.charge({ id: 'spent' }, { cost: 1000 });
    await first.override('monthly', 'banned', { block: true });
    const gate = await open({ ...options, storeTimeoutMs: 250 });
    await gate.charge({ id: 'other' });

    server().freeze();
    later(server().thaw);
    const waiting = [gate.charge({ id: 'spent' }), gate.charge({ id: 'other' })];
    await until(() => gate.isStoreDown);
    waiting.push(gate.charge({ id: 'spent' }));
    expect(statusOf(await gate.charge({ id: 'banned' }, { bucket: 'monthly' }))).toBe(403);
    expect(await gate.overrides()).toHaveLength(1);
    for (const call of [
      gate.usage({ id: 'spent' }),
      collect(gate.list('credits')),
      gate.erase('credits', 'spent'),
      gate.override('monthly', 'banned', null),
    ].map((it) => it.catch((error) => error))) {
      expect(await call).toMatchObject(DOWN);
    }
    server().thaw();
    expect((await Promise.all(waiting)).map(statusOf)).toEqual([402, 200, 402]);
    expect((await collect(first.list('credits', { top: 5 }))).map(({ used }) => used)).toEqual([
      1000, 2,
    ]);
  });
}, /^(Redis|PostgreSQL)$/);
