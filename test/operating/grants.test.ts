import { memoryStore } from 'quotagate';
import { collect, describeFullStores, figures, gateInMemory } from '../support/full-stores';

const key = (req) => req.id;
const packs = { grants: (req) => req.packs, key };
const repeats = { once: (req) => req.job, key };
const PACKS = [
  { id: 'spring: 10%', amount: 100, expires: '2027-03-01T00:00:00Z' },
  { id: 7, amount: 100 },
];
const rowsOf = async (gate, options?) =>
  (await collect(gate.list('packs', options)))
    .map((it) => [it.key, it.grant, it.used, it.limit])
    .sort();

describeFullStores((open) => {
  test.each(['acct:1', 'auth0|1'])(
    'the grants of %s are listed, adjusted and reset',
    async (id) => {
      const { gate, clock } = await open({ limits: { packs } });
      const events = [];
      gate.on('adjusted', ({ grant, amount }) => events.push([grant, amount]));
      const caller = { id, packs: PACKS };
      await gate.charge(caller, { cost: 130 });
      await gate.charge({ ...caller, id: 'other' });
      const other = ['other', PACKS[0].id, 1, 100];
      expect(await rowsOf(gate)).toEqual([[id, '7', 30, 100], [id, PACKS[0].id, 100, 100], other]);
      clock.set('2027-03-01T00:00:00Z');
      const row = await gate.adjust('packs', id, 20, { grant: 7 });
      expect(row).toEqual({ key: id, grant: '7', used: 50, limit: 100, overage: 0 });
      await expect(gate.adjust('packs', caller, 5, { grant: 8 })).rejects.toThrow(
        "one of the caller's grants",
      );
      await gate.adjust('packs', caller, -10, { grant: PACKS[0].id });
      expect(await figures(gate, caller, 'remaining')).toEqual({ packs: 50 });
      expect((await rowsOf(gate, { key: id })).map((it) => it[2])).toEqual([50, 90]);
      await gate.reset('packs', id);
      expect(await rowsOf(gate)).toEqual([other]);
      expect(events).toEqual([
        ['7', 20],
        [PACKS[0].id, -10],
        [undefined, -140],
      ]);
    },
  );

  test.each(['acct:1', 'auth0|1'])(
    'the grants of %s are copied, and erased with its ids',
    async (id) => {
      const { gate } = await open({ limits: { packs, repeats } });
      const store = memoryStore();
      const old = gateInMemory({ name: gate.gateName, store, limits: { packs } }).gate;
      const caller = { id, packs: PACKS, job: 'job 1' };
      await old.charge(caller, { cost: 130 });
      await gate.copyFrom(store);
      await old.adjust('packs', id, -5, { grant: 7 });
      await gate.copyFrom(store);
      expect(await rowsOf(gate)).toEqual(await rowsOf(old));
      expect((await gate.charge(caller)).usage.packs.remaining).toBe(74);
      expect((await gate.charge(caller)).ok).toBe(false);
      for (const name of ['packs', 'repeats']) await gate.erase(name, id);
      expect((await gate.charge(caller)).usage.packs.remaining).toBe(199);
    },
  );
});

test('grants and once take only what has a meaning for them', async () => {
  const credits = { limit: 5, per: 'lifetime', key };
  const { gate } = gateInMemory({ overrides: true, limits: { packs, repeats, credits } });
  const caller = { id: 'a', packs: PACKS, job: 'job 1' };
  await expect(gate.adjust('packs', 'a', 5)).rejects.toThrow(/grant must be a grant's id/);
  await expect(gate.adjust('credits', 'a', 5, { grant: 7 })).rejects.toThrow(/has no grants/);
  await expect(gate.adjust('repeats', 'a', 1)).rejects.toThrow(/has none to adjust/);
  await expect(collect(gate.list('repeats'))).rejects.toThrow(/no usage to list/);
  await expect(gate.reset('repeats', 'a')).rejects.toThrow(/a caller that has the id/);
  for (const name of ['packs', 'repeats']) {
    await expect(gate.override(name, 'a', { add: 5 })).rejects.toThrow(/takes only block/);
    expect(() => gate.ceiling({ name: 'roof', ...{ packs, repeats }[name] })).toThrow(
      /cannot have/,
    );
  }
  await gate.charge(caller);
  await gate.reset('repeats', caller);
  expect((await gate.charge(caller)).ok).toBe(true);
  await gate.override('packs', 'a', { block: true, for: '1d' });
  expect((await gate.charge({ ...caller, job: 'job 2' })).refusal.error).toBe('blocked');
});
