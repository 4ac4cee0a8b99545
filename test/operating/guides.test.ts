import { memoryStore } from 'quotagate';
import { collect, figures, gateInMemory } from '../support/full-stores';
import { runRecipe } from '../support/recipes';

const key = (req) => req.id;
const tokens = { limit: 100_000, overage: Infinity, per: 'month', keep: '400d', key };
const credits = { limit: 1000, per: 'lifetime', key };

/** On 2 February. Both accounts have spent in January and in February. */
async function runGuide(heading, result?) {
  const { gate, clock } = gateInMemory({ overrides: true, limits: { tokens, credits } });
  gate.ceiling({ name: 'flood', limit: 9, per: 'minute' });
  const spend = (id, tokens) => gate.charge({ id }, { cost: { tokens, credits: 10 } });
  for (const id of ['acct_1', 'acct_2']) await spend(id, 150_000);
  clock.set('2027-02-02T00:00:00Z');
  for (const id of ['acct_1', 'acct_2']) await spend(id, 60_000);
  const logged = [];
  const scope = {
    gate,
    console: { log: (it) => logged.push(it) },
    Date: { parse: Date.parse, now: clock.now },
  };
  return { gate, logged, result: await runRecipe('overrides.md', heading, scope, result) };
}

test('listing usage', async () => {
  const { logged } = await runGuide('Listing usage');
  expect(logged.map(({ used }) => used / 1000)).toEqual([150, 150, 60, 60]);
});

test('overrides', async () => {
  expect((await runGuide('Overrides')).logged).toEqual([
    [{ limit: 'tokens', key: 'acct_1', override: { limit: 50_000, note: 'contract' } }],
  ]);
});

test('settling a dispute', async () => {
  expect((await runGuide('Settling a dispute')).logged).toEqual([20_000]);
});

test('merging two accounts, with a failure between its two steps', async () => {
  const { gate, result: mergeUsage } = await runGuide('Merging two accounts', 'mergeUsage');
  const { adjust } = gate;
  jest.spyOn(gate, 'adjust').mockImplementationOnce(adjust).mockRejectedValueOnce(new Error('cut'));
  await expect(mergeUsage('acct_2', { id: 'acct_1' })).rejects.toThrow('cut');
  await mergeUsage('acct_2', { id: 'acct_1' });
  expect(await figures(gate, { id: 'acct_1' })).toEqual({ tokens: 120_000, credits: 40 });
  expect(await figures(gate, { id: 'acct_2' })).toEqual({ tokens: 0, credits: 0 });
  expect(await collect(gate.list('tokens', { key: 'acct_2' }))).toMatchObject([{ used: 150_000 }]);
});

test('merging moves every running period and every grant, to an anchored account with no usage', async () => {
  const [store, key] = [memoryStore(), (req) => req.id];
  const packs = [
    { id: 'p', amount: 5 },
    { id: 'q', amount: 50 },
  ];
  const gateBy = (per) => {
    const tokens = { limit: 100, overage: Infinity, per, keep: '90d', anchor: (req) => req.since };
    return gateInMemory({
      name: 'api',
      store,
      key,
      limits: { tokens, credits: { grants: () => packs } },
    });
  };
  const [from, to] = [
    { id: 'a', since: '2026-11-20T00:00:00Z' },
    { id: 'b', since: '2026-10-05T00:00:00Z' },
  ];
  await gateBy('year').gate.charge(from, { cost: { tokens: 300, credits: 8 } });
  const { gate, clock } = gateBy('month');
  await gate.charge(from, { cost: { tokens: 7, credits: 0 } });
  const scope = { gate, Date: { now: clock.now, parse: Date.parse } };
  const mergeUsage = await runRecipe('overrides.md', 'Merging two accounts', scope, 'mergeUsage');
  await mergeUsage('a', to);
  expect(await figures(gate, to)).toEqual({ tokens: 307, credits: 8 });
  for (const limit of ['tokens', 'credits']) {
    expect(await collect(gate.list(limit, { key: 'a' }))).toEqual([]);
  }
});

test('resetting and erasing', async () => {
  const { gate } = await runGuide('Resetting and erasing');
  expect(await collect(gate.list('tokens'))).toEqual([]);
  const ended = gate.list('tokens', { endedAfter: '2027-01-01T00:00:00Z' });
  expect(await collect(ended)).toMatchObject([{ key: 'acct_1' }]);
});

/** Runs a guide that opens stores itself. It is given these two in their place. */
function runMove(heading, old, next?, scope = {}) {
  const stores = { sqliteStore: () => old, postgresStore: () => next };
  const require = (name) => (name === 'quotagate' ? jest.requireActual(name) : stores);
  return runRecipe('moving.md', heading, { ...scope, require }, 'gate');
}

test('renaming a limit', async () => {
  const store = memoryStore();
  const { gate: old } = gateInMemory({ name: 'api', store, limits: { bought: credits } });
  await old.charge({ id: 'a' }, { cost: 7 });
  const gate = await runMove('Renaming a limit', store);
  expect(await figures(gate, { account: { id: 'a' } })).toEqual({ credits: 7 });
});

test('changing the store', async () => {
  const [store, next] = [memoryStore(), memoryStore()];
  const { gate: old } = gateInMemory({ name: 'api', store, overrides: true, limits: { credits } });
  const log = jest.fn();
  await old.override('credits', 'a', { add: 5 });
  for (const remaining of [998, 991]) {
    await old.charge({ id: 'a' }, { cost: 7 });
    const gate = await runMove('Changing the store', store, next, { console: { log } });
    expect(await figures(gate, { account: { id: 'a' } }, 'remaining')).toEqual({
      credits: remaining,
    });
    await gate.close();
  }
  expect(log).toHaveBeenLastCalledWith('Changed 1 counts and 0 overrides');
});
