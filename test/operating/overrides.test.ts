import express from 'express';
import { memoryStore } from 'quotagate';
import { mapStore } from '../../docs/examples/map-store';
import { unreliableStore } from '../support/unreliable-store';
import { collect, describeFullStores, figures, gateInMemory } from '../support/full-stores';
import { serve, statuses, until } from '../support/http';

const key = (req) => req.id ?? req.headers['x-key'];
const limits = {
  rate: { limit: 2, per: 'minute', key },
  tokens: { limit: 100, per: 'month', keep: '40d', key },
};
const options = { limits, overrides: true };
const KEYS = ['50%', 'a_b', 'a*', 'x:y', 'Zoë 界', 'k'.repeat(150), '__proto__'];

describeFullStores((open) => {
  test('overrides hold at once here, before the first charge of a new process, and soon in a running one', async () => {
    const { gate, another } = await open(options);
    const running = await another();
    await running.charge({ id: 'someone' });
    for (const [i, id] of KEYS.entries()) {
      await gate.override('rate', id, { limit: 10 + i, note: id });
    }
    await gate.override('tokens', 'banned', { block: true });
    const limitsIn = (one) =>
      Promise.all(KEYS.map(async (id) => (await figures(one, { id }, 'limit')).rate));
    const expected = KEYS.map((_, i) => 10 + i);
    expect(await limitsIn(gate)).toEqual(expected);
    expect((await (await another()).charge({ id: 'banned' })).refusal.error).toBe('blocked');
    await until(async () => !(await running.charge({ id: 'banned' }, { cost: 0 })).ok);
    expect(await limitsIn(running)).toEqual(expected);
    await running.override('rate', KEYS[0], null);
    await running.erase('tokens', 'banned');
    expect(
      (await gate.overrides()).map(({ key, override }) => [key, override.note]).sort(),
    ).toEqual(
      KEYS.slice(1)
        .map((id) => [id, id])
        .sort(),
    );
  });

  test('each part has its own end and note, and is set and lifted by itself', async () => {
    const { gate, clock, another } = await open(options);
    const limitOf = async () => (await figures(await another(), { id: 'a' }, 'limit')).tokens;
    await gate.override('tokens', 'a', { limit: 5000, note: 'contract' });
    await gate.override('tokens', 'a', { block: true, for: '2d' });
    await gate.override('tokens', 'a', { add: 50, for: '1d', note: 'goodwill' });
    const rows = await (await another()).overrides();
    expect(rows.map(({ override }) => override)).toEqual([
      { limit: 5000, note: 'contract' },
      { add: 50, until: '2027-01-02T12:00:00Z', note: 'goodwill' },
      { block: true, until: '2027-01-03T12:00:00Z' },
    ]);
    expect((await gate.charge({ id: 'a' })).refusal.until).toBe('2027-01-03T12:00:00Z');
    await gate.override('tokens', 'a', { block: null });
    expect([(await gate.charge({ id: 'a' })).ok, await limitOf()]).toEqual([true, 5050]);
    await gate.override('tokens', 'a', null);
    expect(await limitOf()).toBe(100);
    for (const row of rows) await gate.override(row.limit, row.key, row.override);
    expect(await gate.overrides()).toEqual(rows);
    clock.set('2027-01-04T00:00:00Z');
    expect([await gate.overrides(), await limitOf()]).toEqual([[rows[0]], 5000]);
  });

  test('processes that set different parts at once lose none', async () => {
    const { another } = await open(options);
    const gates = [await another(), await another(), await another()];
    const parts = [{ limit: 7 }, { add: 1 }, { block: true }];
    const ids = ['a', 'b', 'c', 'd', 'e'];
    await Promise.all(
      gates.flatMap((gate, i) => ids.map((id) => gate.override('rate', id, parts[i]))),
    );
    for (const gate of gates) expect(await gate.overrides()).toHaveLength(15);
  });

  test('of two changes to what both operators saw, one is made', async () => {
    const { gate, another } = await open(options);
    await gate.override('rate', 'a', { add: 1, for: '1d', note: 'first' }, { expected: [] });
    const expected = (await gate.overrides()).map(({ override }) => override);
    const outcomes = await Promise.all(
      [gate, await another()].map((it, i) =>
        it.override('rate', 'a', { add: 2 + i }, { expected }).catch(({ code }) => code),
      ),
    );
    expect(outcomes.toSorted()).toEqual(['QUOTAGATE_CONFLICT', true]);
    const add = 2 + outcomes.indexOf(true);
    expect(await gate.overrides()).toEqual([{ limit: 'rate', key: 'a', override: { add } }]);
  });

  test('an addition is part of the allowance that the period remembers', async () => {
    const { gate, clock } = await open(options);
    const { usage } = await gate.charge({ id: 'a' }, { cost: { tokens: 100 } });
    await gate.override('tokens', 'a', { add: 50, until: usage.tokens.reset });
    expect((await gate.charge({ id: 'a' }, { cost: { tokens: 50 } })).ok).toBe(true);
    clock.set('2027-02-01T00:00:00Z');
    expect([await figures(gate, { id: 'a' }, 'limit'), await gate.overrides()]).toEqual([
      { rate: 2, tokens: 100 },
      [],
    ]);
    expect(await collect(gate.list('tokens', { at: '2027-01-15T00:00:00Z' }))).toMatchObject([
      { used: 150, limit: 150, overage: 0 },
    ]);
  });
});

test('a block is a free 403 that says when it ends, and keeps its note to itself', async () => {
  const { gate, clock } = gateInMemory(options);
  const api = await serve(express, gate);
  await gate.override('rate', 'bad', { block: true, for: '48h', note: 'secret' });
  const { body } = await api.get('/').set('X-Key', 'bad').expect(403).expect('X-Quota-Used', '0');
  expect(body).toMatchObject({ error: 'blocked', until: '2027-01-03T12:00:00Z' });
  expect(JSON.stringify(body)).not.toContain('secret');
  await api.get('/').set('X-Key', 'good').expect(200);
  clock.advance(48 * 3_600_000);
  await api.get('/').set('X-Key', 'bad').expect(200).expect('X-Quota-Used', '1');
});

test("a ceiling's override takes an address in any spelling", async () => {
  const { gate } = gateInMemory(options);
  const api = await serve(express, gate.ceiling({ name: 'flood', limit: 1, per: 'minute' }));
  await gate.override({ ceiling: 'flood' }, '::ffff:127.0.0.1', { add: 1 });
  expect(await statuses(3, () => api.get('/'))).toEqual([200, 200, 429]);
  await gate.override({ ceiling: 'flood' }, '127.0.0.1', { block: true });
  expect((await api.get('/').expect(403)).body).not.toHaveProperty('until');
});

test('each change is an event, and lifting nothing is none', async () => {
  const { gate } = gateInMemory(options);
  const events = [];
  gate.on('override', (event) => events.push(event));
  await gate.override('rate', 7, { add: 5, note: 'goodwill' });
  await gate.override('rate', { id: 7 }, { limit: Infinity, add: null, for: 1000 });
  const unlimited = { limit: Infinity, until: '2027-01-01T12:00:01Z' };
  expect([await gate.overrides(), (await figures(gate, { id: 7 }, 'limit')).rate]).toEqual([
    [{ limit: 'rate', key: '7', override: unlimited }],
    Infinity,
  ]);
  await gate.erase('rate', 7);
  await gate.override('rate', 7, null);
  expect(events).toEqual([
    { limit: 'rate', key: '7', override: { add: 5, note: 'goodwill' } },
    { limit: 'rate', key: '7', override: { ...unlimited, add: null } },
    { limit: 'rate', key: '7', override: null },
  ]);
});

test("an anonymous caller's address has one override, under its subnet", async () => {
  const tokens = { ...limits.tokens, key: (req) => req.id, anonymous: 'address' };
  const { gate } = gateInMemory({ ...options, limits: { tokens } });
  await gate.override('tokens', '2001:db8::1', { block: true });
  expect((await gate.overrides()).map(({ key }) => key)).toEqual(['2001:db8::/56']);
  expect((await gate.charge({ ip: '2001:db8::2' })).ok).toBe(false);
  await gate.override('tokens', '2001:db8::/56', null);
  expect(await gate.overrides()).toEqual([]);
});

test('on a lifetime limit, only a block may have an end', async () => {
  const { gate } = gateInMemory({ overrides: true, limit: 100, per: 'lifetime', key });
  for (const part of [{ add: 5 }, { limit: 5 }]) {
    await expect(gate.override('default', 'a', { ...part, for: '7d' })).rejects.toThrow(/grants/);
  }
  await gate.override('default', 'a', { add: 5 });
  await gate.override('default', 'a', { block: true, for: '7d' });
  expect(await gate.overrides()).toHaveLength(2);
});

test('the writer drops an override that the store has lost', async () => {
  const [primary, replica]: any[] = [memoryStore(), memoryStore()];
  let server = primary;
  const store = Object.assign(unreliableStore(), {
    writeOverride: async (...args) => server.writeOverride(...args),
    readOverrides: async (...args) => server.readOverrides(...args),
  });
  const { gate, clock } = gateInMemory({ ...options, name: 'api', store });
  await gate.override('rate', 'a', { block: true });
  expect((await gate.charge({ id: 'a' })).ok).toBe(false);
  server = replica;
  clock.advance(5000);
  expect([(await gate.charge({ id: 'a' })).ok, await gate.overrides()]).toEqual([true, []]);
});

test('a write that is not confirmed says so, keeps others out, and is an event when it arrives', async () => {
  const store = unreliableStore();
  let isCut = true;
  store.readOverrides = async (...args) => store.inner.readOverrides(...args);
  store.writeOverride = async (gate, change, nowMs) => {
    if (isCut && change.text.includes('limit')) throw new Error('connection lost');
    return store.inner.writeOverride(gate, change, nowMs);
  };
  const [one, other] = [1, 2].map(() => gateInMemory({ ...options, name: 'api', store }).gate);
  const events = [];
  one.on('override', ({ override }) => events.push(override));
  await expect(one.override('rate', 'a', { limit: 9 })).rejects.toMatchObject({
    code: 'QUOTAGATE_STORE_DOWN',
    message: expect.stringContaining('may still take effect'),
    mayTakeEffect: true,
  });
  const adding = other.override('rate', 'a', { add: 1 });
  expect(events).toEqual([]);
  isCut = false;
  await adding;
  expect([events, (await figures(other, { id: 'a' }, 'limit')).rate]).toEqual([[{ limit: 9 }], 10]);
});

test('an override that is refused in an outage never happens', async () => {
  const store = unreliableStore();
  store.readOverrides = async (...args) => store.inner.readOverrides(...args);
  store.writeOverride = async (...args) => store.inner.writeOverride(...args);
  const { gate } = gateInMemory({ ...options, name: 'api', store });
  store.mode = 'silent';
  const error = await gate.override('rate', 'a', { block: true }).catch((it) => it);
  expect([error.code, error.mayTakeEffect]).toEqual(['QUOTAGATE_STORE_DOWN', undefined]);
  store.mend();
  await gate.override('rate', 'b', { add: 1 });
  expect((await gate.overrides()).map(({ key }) => key)).toEqual(['b']);
});

test('an override can be lifted after its limit has been removed', async () => {
  const shared = { name: 'api', store: memoryStore(), overrides: true };
  await gateInMemory({ ...shared, limits }).gate.override('rate', 'a', { add: 1 });
  const { gate } = gateInMemory({ ...shared, limits: { tokens: limits.tokens } });
  await gate.override('rate', 'a', { add: null });
  expect(await gate.overrides()).toEqual([]);
  await expect(gate.override('rate', 'a', null)).rejects.toThrow(/the limit must be one of/);
});

test('a store that forbids reading overrides is an error, not a gate without them', async () => {
  const store = unreliableStore();
  const denied = Object.assign(new Error('NOPERM'), { rejected: 'access' });
  store.writeOverride = async () => true;
  store.readOverrides = () => Promise.reject(denied);
  const { gate } = gateInMemory({ ...options, name: 'api', store });
  await expect(gate.charge({ id: 'a' })).rejects.toMatchObject({
    code: 'QUOTAGATE_STORE_REJECTED',
  });
  store.readOverrides = async () => ({ version: '1', texts: [] });
  expect([await gate.overrides(), (await gate.charge({ id: 'a' })).ok]).toEqual([[], true]);
});

test('the 10,001st override is refused', async () => {
  const { gate } = gateInMemory(options);
  for (let i = 0; i < 10_000; i++) await gate.override('rate', i, { add: 1 });
  await expect(gate.override('rate', 'more', { add: 1 })).rejects.toMatchObject({
    code: 'QUOTAGATE_TOO_MANY_OVERRIDES',
  });
});

test.each([
  [{}, /needs limit, add or block/],
  [{ add: null, for: '1d' }, /needs limit, add or block/],
  [{ block: false }, /block must be true/],
  [{ limit: -1 }, /limit must be a whole number/],
  [{ add: '5' }, /add must be a whole number/],
  [{ add: 1, until: '2026-01-01T00:00:00Z' }, /until must be in the future/],
  [{ add: 1, until: 1_900_000_000 }, /not seconds/],
  [{ add: 1, for: 'month' }, /for must be/],
  [{ add: 1, for: '1d', until: '2028-01-01T00:00:00Z' }, /not both/],
  [{ add: 1, note: 'x'.repeat(201) }, /note must be text of up to 200/],
  [undefined, /the override must be an object/],
])('the override %j is refused, and changes nothing', async (override, fix) => {
  const { gate } = gateInMemory(options);
  await expect(gate.override('rate', 'a', override)).rejects.toThrow(fix);
  expect(await gate.overrides()).toEqual([]);
});

test('overrides must be turned on, with a store that can keep them', async () => {
  await expect(gateInMemory({ limits }).gate.override('rate', 'a', null)).rejects.toThrow(
    /set overrides: true/,
  );
  expect(() => gateInMemory({ ...options, name: 'api', store: mapStore() })).toThrow(
    /overrides: true needs a store that has every feature/,
  );
});
