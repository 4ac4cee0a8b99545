import { memoryStore } from 'quotagate';
import { mapStore } from '../../docs/examples/map-store';
import { unreliableStore } from '../support/unreliable-store';
import { collect, describeFullStores, figures, gateInMemory } from '../support/full-stores';
import { until } from '../support/http';

const key = (req) => req.id;
const tokens = { limit: 100, overage: Infinity, per: 'month', keep: '100d', key };
const byPlan = {
  plans: ['free', 'pro'],
  plan: (req) => req.plan,
  limits: { tokens: { ...tokens, limit: { free: 10, pro: 100 }, overage: { free: 0, pro: 1000 } } },
};
const JANUARY = { start: '2027-01-01T00:00:00Z', reset: '2027-02-01T00:00:00Z' };
const at = '2027-01-15T00:00:00Z';
const books = ({ used, limit, overage }) => [used, limit, overage];

function eventsOf(gate) {
  const events = [];
  gate.on('adjusted', (event) => events.push(event));
  return events;
}

describeFullStores((open) => {
  test('a waiver comes off overage first, stops at 0, and is an event', async () => {
    const { gate, clock } = await open({ limits: { tokens } });
    const events = eventsOf(gate);
    await gate.charge({ id: 'auth0|a' }, { cost: 150 });
    clock.set('2027-02-03T00:00:00Z');
    await gate.charge({ id: 'auth0|a' }, { cost: 7 });
    const row = { key: 'auth0|a', used: 120, limit: 100, overage: 20, ...JANUARY };
    expect(await gate.adjust('tokens', 'auth0|a', -30, { at, note: 'dispute' })).toEqual(row);
    expect(await collect(gate.list('tokens', { at }))).toEqual([row]);
    expect(books(await gate.adjust('tokens', { id: 'auth0|a' }, -30, { at }))).toEqual([
      90, 100, 0,
    ]);
    expect(books(await gate.adjust('tokens', 'auth0|a', -500, { at }))).toEqual([0, 100, 0]);
    await gate.adjust('tokens', 'auth0|a', -1, { at });
    await gate.reset('tokens', 'auth0|a', { note: 'fresh start' });
    const about = { limit: 'tokens', key: 'auth0|a' };
    expect(events).toEqual([
      { ...about, ...JANUARY, amount: -30, note: 'dispute' },
      { ...about, ...JANUARY, amount: -30 },
      { ...about, ...JANUARY, amount: -90 },
      { ...about, amount: -7, note: 'fresh start' },
    ]);
  });

  test('a period can be named by its row', async () => {
    const { gate, clock } = await open({ limits: { tokens } });
    await gate.charge({ id: 'a' }, { cost: 50 });
    clock.set('2027-02-03T00:00:00Z');
    const [row] = await collect(gate.list('tokens', { at }));
    expect(await gate.adjust('tokens', 'a', -5, { at: row })).toEqual({ ...row, used: 45 });
    for (const other of [{ reset: at }, { start: at }]) {
      const adjusting = gate.adjust('tokens', 'a', -5, { at: { ...row, ...other } });
      await expect(adjusting).rejects.toThrow("limit 'tokens' has no such period for 'a'");
    }
  });

  test('of the calls that pass one revision, only the first is made', async () => {
    const { gate } = await open({ limits: { tokens } });
    await gate.charge({ id: 'a' }, { cost: 50 });
    const revision = await gate.revision('tokens', 'a');
    const adjust = (once) => gate.adjust('tokens', 'a', -5, { revision, once });
    const results = await Promise.all(
      ['x', 'y'].map((once) =>
        adjust(once).then(
          () => once,
          ({ code }) => code,
        ),
      ),
    );
    expect(results.filter((it) => it === 'QUOTAGATE_CONFLICT')).toHaveLength(1);
    expect(await adjust(results.sort()[1])).toMatchObject({ used: 45, repeated: true });
    expect(await gate.revision('tokens', { id: 'a' })).toBe(revision + 1);
  });

  test('added usage is overage by the limit of its own period, and never past the cap', async () => {
    const { gate, clock } = await open({ ...byPlan, overrides: true });
    const add = async (who, amount, more?) => books(await gate.adjust('tokens', who, amount, more));
    await gate.charge({ id: 'pro', plan: 'pro' }, { cost: 90 });
    await gate.charge({ id: 'free' }, { cost: 5 });
    await expect(add('pro', 20)).rejects.toThrow('pass the caller'); // The plan may have changed.
    expect(await add({ id: 'pro', plan: 'pro' }, 20)).toEqual([110, 100, 10]);
    expect(await add({ id: 'free' }, 20)).toEqual([25, 25, 0]);
    await gate.override('tokens', 'new', { add: 50 });
    expect(await add({ id: 'new', plan: 'pro' }, 2000)).toEqual([2000, 1000, 1000]);
    expect(await add({ id: 'other', plan: 'pro' }, 1)).toEqual([1, 100, 0]);
    clock.set('2027-02-03T00:00:00Z');
    expect(await add({ id: 'pro', plan: 'free' }, 5, { at })).toEqual([115, 100, 15]);
    expect(await add({ id: 'new', plan: 'pro' }, 160)).toEqual([160, 150, 10]);
    await expect(add('unknown', 500)).rejects.toThrow(/pass the caller/);
    expect(await collect(gate.list('tokens', { key: 'unknown' }))).toEqual([]);
  });

  test.each([40, -40])('an adjustment of %d happens once for each id in a day', async (amount) => {
    const { gate, clock, another } = await open({ limits: { tokens } });
    const gates = [gate, await another(), await another()];
    const events = gates.map(eventsOf);
    for (const id of ['a', 'b']) await gate.charge({ id }, { cost: 150 });
    const adjust = (on, id = 'a') => on.adjust('tokens', id, amount, { once: 'case 1' });
    expect(await gate.adjust('tokens', 'a', 0, { once: 'case 1' })).not.toHaveProperty('repeated');
    const rows = await Promise.all(gates.map((on) => adjust(on)));
    expect(rows.map(({ used }) => used)).toEqual(gates.map(() => 150 + amount));
    expect([rows.filter((it) => it.repeated).length, events.flat().length]).toEqual([2, 1]);
    expect((await gate.adjust('tokens', 'a', 0, { once: 'case 1' })).repeated).toBe(true);
    expect((await adjust(gate, 'b')).used).toBe(150 + amount);
    clock.advance(86_399_000);
    expect((await adjust(gate)).used).toBe(150 + amount);
    clock.advance(1000);
    expect((await adjust(gate)).used).toBe(150 + 2 * amount);
  });

  test('a reset or an override that is sent again changes nothing', async () => {
    const { gate, another } = await open({ limits: { tokens }, overrides: true });
    const send = async (on) => [
      await on.reset('tokens', 'a', { once: 'form 1' }),
      await on.override('tokens', 'a', { block: true }, { once: 'form 2', expected: [] }),
    ];
    await gate.charge({ id: 'a' }, { cost: 50 });
    expect(await send(gate)).toEqual([true, true]);
    await gate.override('tokens', 'a', null);
    await gate.charge({ id: 'a' }, { cost: 5 });
    expect(await send(await another())).toEqual([false, false]);
    expect([await figures(gate, { id: 'a' }), await gate.overrides()]).toEqual([{ tokens: 5 }, []]);
  });

  test('a bare key finds a period with its own anchor, zone and shard, or an earlier one', async () => {
    const { gate: before, clock, another } = await open({ limits: { tokens } });
    const own = { anchor: (req) => req.since, timeZone: () => 'Asia/Tokyo', shardBy: () => 'org' };
    const gate = await another({ limits: { tokens: { ...tokens, ...own } } });
    const caller = { id: 'auth0|a', since: '2026-12-10T00:00:00Z' };
    await before.charge(caller, { cost: 300 });
    clock.set(at);
    await gate.charge(caller, { cost: 150 });
    const adjust = (amount, more) => gate.adjust('tokens', caller.id, amount, more);
    expect(await adjust(10, { once: 'x' })).toMatchObject({ used: 160, overage: 60 });
    expect((await gate.adjust('tokens', caller, 10, { once: 'x' })).repeated).toBe(true);
    expect(await adjust(-50, { at: JANUARY.start })).toMatchObject({ overage: 150, ...JANUARY });
    expect(await figures(gate, caller)).toEqual({ tokens: 160 });
    await expect(gate.adjust('tokens', 'nobody', 5)).rejects.toThrow(/pass the caller/);
  });

  test('credits are adjusted by key, with no limit in the way', async () => {
    const credits = { limit: (req) => req.bought, per: 'lifetime', key };
    const { gate } = await open({ limits: { credits } });
    expect(await gate.adjust('credits', 'a', 70)).toMatchObject({ used: 70, overage: 0 });
    expect((await gate.charge({ id: 'a', bought: 70 })).ok).toBe(false);
    await gate.adjust('credits', 'a', -20);
    expect(await figures(gate, { id: 'a', bought: 70 }, 'remaining')).toEqual({ credits: 20 });
    await expect(gate.adjust('credits', 'a', Number.MAX_SAFE_INTEGER)).rejects.toMatchObject({
      code: 'QUOTAGATE_COUNTER_REJECTED',
    });
  });
});

/** The first write to the count meets the store in `mode`. */
async function failingAt(mode) {
  const store = unreliableStore();
  const { gate } = gateInMemory({ name: 'api', store, limits: { tokens } });
  await gate.charge({ id: 'a' }, { cost: 150 });
  let hasFailed = false;
  for (const method of ['charge', 'refund', 'reset']) {
    const call = store[method];
    store[method] = (counters, nowMs) => {
      const fails = !hasFailed && counters[0].key === 'a';
      hasFailed ||= fails;
      store.mode = fails ? mode : 'up';
      const reply = call(counters, nowMs);
      store.mode = 'up';
      return reply;
    };
  }
  return { gate, store, events: eventsOf(gate) };
}

describe.each(['read-only', 'loses replies', 'unreachable', 'keeps replies'])(
  'when a write meets a store that is %p',
  (mode) => {
    test.each([40, -40])('a second try with the same id adjusts by %d once', async (amount) => {
      const { gate } = await failingAt(mode);
      const adjust = () => gate.adjust('tokens', 'a', amount, { once: 'x' });
      await expect(adjust()).rejects.toMatchObject({ mayTakeEffect: true });
      for (let i = 0; i < 2; i++) expect((await adjust()).used).toBe(150 + amount);
    });
  },
);

test.each(['silent', 'keeps replies'])('a late reset (%s) is an event', async (mode) => {
  const { gate, store, events } = await failingAt(mode);
  await expect(gate.reset('tokens', 'a')).rejects.toThrow(/may still take effect/);
  expect(events).toEqual([]);
  store.mend();
  await until(() => events.length > 0);
  expect([events[0].amount, await figures(gate, { id: 'a' })]).toEqual([-150, { tokens: 0 }]);
});

test('a store with only the four methods can be reset once, and adjusted without an id', async () => {
  const { gate } = gateInMemory({ name: 'api', store: mapStore(), limit: 9, per: 'day', key });
  await gate.adjust('default', 'a', 5);
  expect((await gate.adjust('default', 'a', -2)).used).toBe(3);
  await expect(gate.adjust('default', 'a', 1, { once: 'x' })).rejects.toThrow(/once needs a store/);
  expect(await gate.reset('default', 'a', { once: 'x' })).toBe(true);
  await gate.charge({ id: 'a' });
  expect(await gate.reset('default', 'a', { once: 'x' })).toBe(false);
  expect(await figures(gate, { id: 'a' })).toEqual({ default: 1 });
});

test.each([
  ['tokens', 1.5, {}, /the amount must be a whole number/],
  ['tokens', '5', {}, /the amount must be a whole number/],
  ['tokens', 5, { at: '2027-03-01T00:00:00Z' }, /at must be now or in the past/],
  ['tokens', 5, { at: '2026-01-01T00:00:00Z' }, /no longer keeps/],
  ['tokens', 5, { once: '' }, /once must be text/],
  ['tokens', 5, { note: 7 }, /note must be text/],
  ['tokens', 5, { reason: 'x' }, /unknown name 'reason'/],
  ['smooth', 5, {}, /has none to adjust/],
  ['missing', 5, {}, /the limit must be one of/],
])('adjust(%p, key, %p, %p) rejects, and changes nothing', async (name, amount, options, fix) => {
  const smooth = { limit: 9, per: 'day', algorithm: 'sliding', key };
  const { gate } = gateInMemory({ store: memoryStore(), limits: { tokens, smooth } });
  await expect(gate.adjust(name, 'a', amount, options)).rejects.toThrow(fix);
  expect(await figures(gate, { id: 'a' })).toEqual({ tokens: 0, smooth: 0 });
});
