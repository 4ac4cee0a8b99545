import { memoryStore } from 'quotagate';
import { mapStore } from '../../docs/examples/map-store';
import { collect, describeFullStores, figures, gateInMemory } from '../support/full-stores';

const key = (req) => req.id;
const KEYS = [
  'acct_1',
  'acct',
  'auth0|123',
  '50%',
  'a_b',
  'a*',
  'x:acct',
  '#1',
  '~2',
  'Zoë 界',
  '\ud800\0',
];
const LONG = 'k'.repeat(101);
const quota = { limit: 100, per: 'month', key };
const kept = { ...quota, keep: '100d' };
const pairs = async (rows) => (await collect(rows)).map(({ key, used }) => [key, used]);
const sorted = async (rows) => (await pairs(rows)).sort((a, b) => a[1] - b[1]);

/** The nth key spends n. */
async function spend(gate, more = {}, keys = KEYS) {
  for (const [i, id] of keys.entries()) await gate.charge({ id, ...more }, { cost: i + 1 });
  return keys.map((id, i) => [id, i + 1]);
}

describeFullStores((open, kind) => {
  const limits: [string, object][] = [
    ['a plain quota', quota],
    ['a billed one', kept],
    ['credits', { ...quota, per: 'lifetime' }],
    [
      'one with an anchor and a zone',
      { ...kept, anchor: () => '2026-10-31T09:30:00Z', timeZone: () => 'Asia/Tokyo' },
    ],
    ['one with an anchor alone', { ...quota, anchor: () => '2026-10-15T09:30:00Z' }],
    ['a sharded one', { ...kept, shardBy: () => 'one' }],
  ];
  // Each listing of a cluster asks who holds every hash tag, which is slow.
  const chosen = kind.includes('Cluster') ? [limits[0], limits.at(-1)] : limits;
  test.each(chosen)(
    '%s gives each key back as it was given, to another process too',
    async (_name, limit) => {
      const { gate, another } = await open({ limits: { limit, other: quota } });
      const expected = await spend(gate);
      const other = await another();
      expect(await sorted(other.list('limit'))).toEqual(expected);
      expect(await pairs(other.list('limit', { top: 3 }))).toEqual(expected.slice(-3).reverse());
      expect(await sorted(other.list('limit', { prefix: 'a_' }))).toEqual([['a_b', 5]]);
      expect(await pairs(other.list('limit', { prefix: 'acct', top: 1 }))).toEqual([['acct', 2]]);
      for (const [id, used] of expected) {
        expect(await pairs(other.list('limit', { key: id }))).toEqual([[id, used]]);
      }
      for (const id of KEYS.slice(1)) await other.erase('limit', id);
      expect(await pairs(gate.list('limit'))).toEqual([['acct_1', 1]]);
      expect(await sorted(gate.list('other'))).toEqual(expected);
    },
  );

  test('a key that is stored only as a hash has none, unless it is asked for', async () => {
    const { gate } = await open({ limits: { kept, rate: { ...quota, per: 'minute' } } });
    await spend(gate, {}, [LONG, 'a|b']);
    const hash = expect.stringMatching(/^[0-9a-f]{64}$/);
    const [long] = await collect(gate.list('kept', { top: 2 })).then((rows) => rows.slice(1));
    expect(long).toMatchObject({ key: null, hash, used: 1 });
    expect(await pairs(gate.list('kept', { key: LONG }))).toEqual([[LONG, 1]]);
    expect(await sorted(gate.list('rate'))).toEqual([
      [null, 1],
      [kind === 'memory' ? 'a|b' : null, 2],
    ]);
    expect(await pairs(gate.list('rate', { key: 'a|b' }))).toEqual([['a|b', 2]]);
    await gate.erase('kept', LONG);
    expect(await pairs(gate.list('kept'))).toEqual([['a|b', 2]]);
  });

  test("each caller is listed for their own period, and a key's periods come newest first", async () => {
    const limits = { tokens: { ...kept, anchor: (req) => req.since, timeZone: (req) => req.zone } };
    const { gate, clock } = await open({ limits });
    const early = { id: 'early', since: '2026-11-05T00:00:00Z', zone: 'UTC' };
    const late = { id: 'auth0|late', since: '2026-11-20T08:00:00Z', zone: 'America/Los_Angeles' };
    for (const [i, day] of ['01-01', '01-10', '01-25', '02-10'].entries()) {
      clock.set(`2027-${day}T00:00:00Z`);
      for (const caller of [early, late]) await gate.charge(caller, { cost: 2 ** i });
    }
    const bounds = { limit: 100, overage: 0 };
    expect(await collect(gate.list('tokens', { at: '2027-01-15T00:00:00Z', top: 5 }))).toEqual([
      {
        key: 'early',
        used: 6,
        start: '2027-01-05T00:00:00Z',
        reset: '2027-02-05T00:00:00Z',
        ...bounds,
      },
      {
        key: late.id,
        used: 3,
        start: '2026-12-20T08:00:00Z',
        reset: '2027-01-20T08:00:00Z',
        ...bounds,
      },
    ]);
    expect((await pairs(gate.list('tokens', { key: 'early' }))).flat()).toEqual([
      'early',
      8,
      'early',
      6,
      'early',
      1,
    ]);
    await gate.reset('tokens', late.id);
    expect(await pairs(gate.list('tokens', { key: late.id }))).toEqual([[late.id, 3]]);
    await gate.erase('tokens', early);
    expect(await pairs(gate.list('tokens', { key: 'early' }))).toEqual([]);
    await expect(
      collect(gate.list('tokens', { at: '2026-10-01T00:00:00Z' })),
    ).rejects.toMatchObject({
      code: 'QUOTAGATE_NOT_KEPT',
    });
  });

  test('smooth limits and slots are listed as they stand now', async () => {
    const limits = {
      sliding: { limit: 99, per: 'minute', algorithm: 'sliding', key },
      bucket: { limit: 60, per: 'hour', algorithm: 'token-bucket', key },
      slots: { concurrent: 5, lease: '1h', key },
    };
    const { gate, clock } = await open({ limits });
    for (const id of ['gone', 'back']) await gate.charge({ id }, { cost: 40 });
    clock.advance(90_000);
    await gate.charge({ id: 'back' }, { cost: 5 });
    const usage = {
      gone: await figures(gate, { id: 'gone' }),
      back: await figures(gate, { id: 'back' }),
    };
    for (const name of Object.keys(limits)) {
      expect(await pairs(gate.list(name, { top: 9 }))).toEqual([
        ['back', usage.back[name]],
        ['gone', usage.gone[name]],
      ]);
      await gate.erase(name, 'back');
      expect(await pairs(gate.list(name))).toEqual([['gone', usage.gone[name]]]);
    }
  });

  test('the top of thousands of keys is exact', async () => {
    const { gate } = await open({ ...quota, limit: 1e6 });
    const costOf = (i) => ((i * 7919) % 3000) + 1;
    await Promise.all(
      Array.from({ length: 3000 }, (_, i) => gate.charge({ id: i }, { cost: costOf(i) })),
    );
    const top = await collect(gate.list('default', { top: 20 }));
    expect(top.map(({ used }) => used)).toEqual(Array.from({ length: 20 }, (_, i) => 3000 - i));
    expect(top.map(({ key }) => costOf(Number(key)))).toEqual(top.map(({ used }) => used));
    expect(await collect(gate.list('default'))).toHaveLength(3000);
  });
});

test('a zone that is the same for all places each period', async () => {
  const { gate, clock } = gateInMemory({ ...quota, per: 'day', timeZone: 'Pacific/Auckland' });
  await gate.charge({ id: 'a' });
  const row = { key: 'a', used: 1, limit: 100, overage: 0 };
  expect(await collect(gate.list('default'))).toEqual([
    { ...row, start: '2027-01-01T11:00:00Z', reset: '2027-01-02T11:00:00Z' },
  ]);
  clock.set('2027-01-02T11:00:00Z');
  expect(await collect(gate.list('default'))).toEqual([]);
});

test('callers without a key, and ceilings, are listed and erased by address', async () => {
  const { gate } = gateInMemory({ ...quota, anonymous: 'address' });
  gate.ceiling({ name: 'flood', limit: 9, per: 'minute' });
  await gate.charge({ ip: '2001:db8::1' });
  expect(await collect(gate.list('default'))).toMatchObject([
    { key: '2001:db8::/56', anonymous: true },
  ]);
  expect(await collect(gate.list({ ceiling: 'flood' }))).toEqual([]);
  await gate.erase('default', '2001:db8::2');
  expect(await collect(gate.list('default'))).toEqual([]);
});

test('erase reaches what a limit stored under earlier settings', async () => {
  const options = { name: 'api', store: memoryStore() };
  const gates = [kept, { ...kept, per: 'day' }, { ...kept, anchor: () => 0 }].map(
    (limit) => gateInMemory({ ...options, ...limit }).gate,
  );
  for (const gate of gates) await spend(gate, {}, ['a', 'b']);
  await gates[0].erase('default', 'a');
  for (const gate of gates) expect(await pairs(gate.list('default'))).toEqual([['b', 2]]);
});

test.each([
  ['missing', {}, /the limit must be one of/],
  ['default', { top: 0 }, /top must be a whole number from 1/],
  ['default', { prefix: 1 }, /prefix must be a string/],
  ['default', { key: '' }, /the key must be/],
  ['default', { at: 'May' }, /at must be/],
  ['default', { at: '2026-12-01T00:00:00Z' }, /'default' does not keep/],
  ['default', { limit: 5 }, /unknown name 'limit'/],
])('list(%p, %p) rejects', async (name, options, fix) => {
  await expect(collect(gateInMemory(quota).gate.list(name, options))).rejects.toThrow(fix);
});

test('a store that cannot list says so', async () => {
  const { gate } = gateInMemory({ ...quota, name: 'api', store: mapStore() });
  await expect(collect(gate.list('default'))).rejects.toThrow(
    /gate.list needs a store that has every feature/,
  );
  await expect(gate.erase('default', 'a')).rejects.toThrow(
    /gate.erase needs a store that has every feature/,
  );
});
