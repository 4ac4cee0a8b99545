import { collect, describeFullStores, figures, gateInMemory } from '../support/full-stores';

const credits = { limit: 100, per: 'lifetime', key: (req) => req.id };

describeFullStores((open) => {
  test('a limit that is renamed with storedAs keeps its counts and overrides', async () => {
    const { gate: old, another } = await open({ overrides: true, limits: { bought: credits } });
    await old.charge({ id: 'a' }, { cost: 100 });
    await old.override('bought', 'a', { add: 10 });
    const gate = await another({ limits: { credits: { ...credits, storedAs: 'bought' } } });
    const names = [];
    for (const event of ['override', 'adjusted']) gate.on(event, ({ limit }) => names.push(limit));
    expect(await figures(gate, { id: 'a' }, 'remaining')).toEqual({ credits: 10 });
    expect(await gate.overrides()).toEqual([{ limit: 'credits', key: 'a', override: { add: 10 } }]);
    expect(await collect(gate.list('credits'))).toMatchObject([{ key: 'a', used: 100 }]);
    await gate.override('credits', 'a', { add: 20 });
    await gate.adjust('credits', 'a', -1);
    expect(await figures(await another(), { id: 'a' }, 'remaining')).toEqual({ bought: 21 });
    await gate.erase('credits', 'a');
    expect([await figures(old, { id: 'a' }), await old.overrides()]).toEqual([{ bought: 0 }, []]);
    expect(names).toEqual(['credits', 'credits', 'credits']);
  });
});

test('two limits or ceilings cannot have one stored name', () => {
  const renamed = { ...credits, storedAs: 'bought' };
  const fix = /'credits' and '\w+' are both stored as 'bought'/;
  expect(() => gateInMemory({ limits: { credits: renamed, bought: credits } })).toThrow(fix);
  const { gate } = gateInMemory({ limits: { credits: renamed } });
  const rate = { limit: 1, per: 'minute' };
  expect(() => gate.ceiling({ ...rate, name: 'bought' })).toThrow(fix);
  expect(() => gate.ceiling({ ...rate, name: 'flood', storedAs: 'bought' })).toThrow(fix);
});
