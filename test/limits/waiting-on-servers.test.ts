import { setTimeout as sleep } from 'node:timers/promises';
import express from 'express';
import { quotagate } from 'quotagate';
import { startDelayingProxy } from '../support/delaying-proxy';
import { describeFullStores, figures } from '../support/full-stores';
import { later, rawRequest, serve, tally, until } from '../support/http';
import { connect, describeStores, patient } from '../support/shared';

const key = () => 'acme';
const outcomeOf = async (charging) => (await charging).refusal?.error ?? 'ok';
const many = (count, make) => Array.from({ length: count }, (_, i) => make(i));

describeStores((kind, server) => {
  if (!/^(ioredis|postgresStore)$/.test(kind)) return;

  async function openDistant(options) {
    const proxy = await startDelayingProxy(server().port, kind === 'ioredis' ? 7 : 1);
    later(proxy.stop);
    const { store } = await connect(kind, proxy.port);
    const gate = quotagate({ ...patient(), store, key, ...options }) as any;
    later(() => gate.close());
    await gate.usage({});
    return gate;
  }

  test.each([
    ['a token bucket', { algorithm: 'token-bucket', limit: 1000, per: 'second', burst: 100 }],
    ['slots', { concurrent: 100 }],
  ])('one burst amid steady traffic leaves no lasting line for %s', async (_, limit) => {
    const gate = await openDistant({ ...limit, maxWait: '2s' });
    const work = async () => {
      const charge = await gate.charge({});
      await charge.release();
      return outcomeOf(charge);
    };
    const outcomes = many(300, work);
    for (let tick = 0; tick < 120; tick++) {
      outcomes.push(...many(3, work));
      await sleep(10);
    }
    expect(tally(await Promise.all(outcomes))).toEqual({ ok: 660 });
  });
}, /^(Redis|PostgreSQL)$/);

describeFullStores((open) => {
  /** The only slot is taken, and a waiter for each of `callers` has been refused by the store. */
  async function lineUp(limits, callers, options = {}) {
    const all = { slots: { concurrent: 1 }, ...limits };
    const opened = await open({ key, limits: all, overrides: true, maxWait: '20s', ...options });
    const held = await opened.gate.charge({});
    const outcomes = callers.map(async (caller) => {
      const charge = await opened.gate.charge(caller);
      await charge.release();
      return outcomeOf(charge);
    });
    await opened.gate.usage({});
    return { ...opened, held, outcomes: Promise.all(outcomes) };
  }
  const daily = { daily: { limit: 2, per: 'day' } };

  test('waiters whose key is blocked are refused, without waiting for room', async () => {
    const { gate, outcomes } = await lineUp(daily, [{}, {}, {}]);
    await gate.override('daily', 'acme', { block: true });
    expect(await outcomes).toEqual(['blocked', 'blocked', 'blocked']);
    expect((await figures(gate, {})).daily).toBe(1);
  });

  test('waiters get an override that is set while they wait', async () => {
    const { gate, outcomes } = await lineUp(daily, [{}, {}, {}]);
    await gate.override('daily', 'acme', { add: 1 });
    await gate.override('slots', 'acme', { limit: 2 });
    expect(await outcomes).toEqual(['ok', 'ok', 'daily_quota_exceeded']);
  });

  test.each(['is lifted', 'ends'])(
    'waiters lose an override that %s while they wait',
    async (how) => {
      const limits = { ...daily, slots: { concurrent: 1 } };
      const { gate, clock } = await open({ key, limits, overrides: true, maxWait: '20s' });
      await gate.override('daily', 'acme', { limit: 50, for: '1s' });
      const held = await gate.charge({}, { cost: 2 });
      const waiting = gate.charge({});
      await gate.usage({});
      if (how === 'ends') clock.ms += 1000;
      else await gate.override('daily', 'acme', null);
      await held.release();
      expect(await outcomeOf(waiting)).toBe('daily_quota_exceeded');
    },
  );

  test('a grant that expires during the wait is not spent', async () => {
    const grants = jest.fn(() => [
      { id: 'soon', amount: 9, expires: '2027-01-01T12:00:01Z' },
      { id: 'late', amount: 1 },
    ]);
    const { gate, clock, held, outcomes } = await lineUp({ packs: { grants } }, [{}, {}]);
    const asked = grants.mock.calls.length;
    clock.ms += 1000;
    await held.release();
    expect(await outcomes).toEqual(['ok', 'credits_exhausted']);
    expect(grants).toHaveBeenCalledTimes(asked);
    expect((await gate.usage({})).packs.grants).toMatchObject([{ id: 'late', used: 1 }]);
  });

  test('an id is charged once, and a repeat does not wait', async () => {
    const limits = { repeats: { once: (req) => req.id }, daily: { limit: 9, per: 'day' } };
    const ids = ['a', 'a', 'b', 'c'].map((id) => ({ id }));
    const buckets = { default: ['slots', 'repeats', 'daily'], quick: ['repeats'] };
    const options = { buckets, bucket: 'default' };
    const { gate, another, held, outcomes } = await lineUp(limits, ids, options);
    await (await another()).charge({ id: 'b' }, { bucket: 'quick' });
    expect(await outcomeOf(gate.charge({ id: 'b' }))).toBe('duplicate_request');
    await held.release();
    expect(await outcomes).toEqual(['ok', 'duplicate_request', 'duplicate_request', 'ok']);
    expect((await figures(gate, {})).daily).toBe(3);
  });

  test('a line with room goes to the store together, and a charge that cannot wait may follow', async () => {
    const { gate } = await open({ key, limit: 100, per: 'minute' });
    const filling = await gate.charge({}, { cost: 100 });
    const order = [];
    const charges = many(40, (i) =>
      gate.charge({}, { cost: 1 + (i % 2), maxWait: '5m' }).then(({ ok }) => ok && order.push(i)),
    );
    await gate.usage({});
    await filling.refund();
    await charges[0];
    expect(await outcomeOf(gate.charge({}))).toBe('ok');
    expect(order).toEqual([...Array(40).keys()]);
    expect(await figures(gate, {})).toEqual({ default: 61 });
  });
});

describe('a client with a body that hangs up while it waits', () => {
  const body = (bytes) => JSON.stringify({ text: 'x'.repeat(bytes) });

  async function hangUp(text, before = [], options = {}) {
    const limits = { slots: { concurrent: 1 }, daily: { limit: 9, per: 'day' } };
    const gate = quotagate({ key, limits, maxWait: '20s', maxBody: '2mb', ...options } as any);
    later(() => gate.close());
    const held = await gate.charge({});
    const seen = { isRefused: false };
    gate.on('refused', () => (seen.isRefused = true));
    let socket;
    const api = await serve(
      express,
      (req, _res, next) => ((socket = req.socket), next()),
      ...before,
      gate,
    );
    const headers = { 'Content-Type': 'application/json', 'Content-Length': text.length };
    const raw = await rawRequest(api, 'POST /', headers);
    raw.socket.end(text);
    await until(() => socket?.destroyed || socket?.isPaused());
    return { api, held, seen, used: async () => (await figures(gate, {})).daily - 1 };
  }

  test.each([
    ['is small', body(10_000), [], {}],
    ['has been checked by a schema', body(1e6), [], { schema: { body: { type: 'object' } } }],
    ['has been parsed before the gate', body(1e6), [express.json({ limit: '2mb' })], {}],
  ])('is not charged if the body %s', async (_, text, before, options) => {
    const { api, held, seen, used } = await hangUp(text, before, options);
    await until(() => seen.isRefused);
    await held.release();
    expect([api.handled, await used()]).toEqual([0, 0]);
  });

  test('cannot be seen behind a large unread body, and is served and charged like any other', async () => {
    const { api, held, used } = await hangUp(body(1e6));
    await held.release();
    await until(() => api.handled === 1);
    expect(await used()).toBe(1);
  });
});
