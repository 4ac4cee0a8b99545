import { collect, describeFullStores, gateInMemory } from '../support/full-stores';

const key = (req) => req.id;
const tokens = { limit: 100, overage: Infinity, per: 'month', keep: '200d', key };
const anchored = { ...tokens, anchor: (req) => req.since };
const DAY_MS = 86_400_000;

describeFullStores((open) => {
  test('runs that meet end to end give each period once, whatever its anchor and zone', async () => {
    const limits = { tokens: { ...anchored, timeZone: (req) => req.zone } };
    const { gate, clock } = await open({ limits });
    const callers = [
      { id: 'auth0|ny', since: '2026-11-28T20:00:00-05:00', zone: 'America/New_York' },
      ...Array.from({ length: 16 }, (_, i) => ({
        id: `la${i}`,
        since: Date.parse('2026-10-27T00:00:00Z') + i * 8 * 3_600_000 + (i % 2) * 500,
        zone: 'America/Los_Angeles',
      })),
    ];
    const used = new Map<string, number>();
    const billed = [];
    let lastRun;
    for (let month = 0; month < 6; month++) {
      for (const day of month < 4 ? [10, 28] : []) {
        clock.ms = Date.UTC(2027, month, day);
        for (const caller of callers) {
          const id = `${caller.id} ${(await gate.charge(caller)).usage.tokens.reset}`;
          used.set(id, (used.get(id) ?? 0) + 1);
        }
      }
      const thisRun = (clock.ms = Date.UTC(2027, month + 1));
      billed.push(
        ...(await collect(gate.list('tokens', { endedAfter: lastRun, endedBy: thisRun }))),
      );
      lastRun = thisRun;
    }
    expect(billed.map((row) => [`${row.key} ${row.reset}`, row.used]).sort()).toEqual(
      [...used].sort(),
    );
  });

  test('a period that was stored under an earlier anchor or per is listed when it ends', async () => {
    const { gate: monthly, clock, another } = await open({ limits: { tokens } });
    const under = (limit) => another({ limits: { tokens: limit } });
    const caller = { id: 'auth0|a', since: '2026-12-20T00:00:00Z' };
    const gates = [monthly, await under(anchored), await under({ ...tokens, per: 'week' })];
    for (const [i, gate] of gates.entries()) await gate.charge(caller, { cost: 2100 + i });
    const ended = async (gate, options) =>
      (await collect(gate.list('tokens', options))).map((it) => [it.overage, it.reset]).sort();
    clock.set('2027-01-25T00:00:00Z');
    const early = [
      [2001, '2027-01-20T00:00:00Z'],
      [2002, '2027-01-04T00:00:00Z'],
    ];
    for (const gate of gates) expect(await ended(gate, { endedBy: clock.ms })).toEqual(early);
    clock.set('2027-02-01T00:00:00Z');
    for (const gate of gates) {
      expect(await ended(gate, { endedAfter: early[0][1], key: caller.id })).toEqual([
        [2000, '2027-02-01T00:00:00Z'],
      ]);
    }
    expect(await ended(gates[2], { key: caller.id })).toHaveLength(3);
  });

  test('a period with no record has the bounds that its id gives', async () => {
    const plain = { limit: 100, per: '7d', anchor: () => '2026-12-30T06:00:00Z', key };
    const { gate: before, clock, another } = await open({ limits: { tokens: plain } });
    await before.charge({ id: 'a' }, { cost: 9 });
    clock.advance(6 * DAY_MS);
    const gate = await another({ limits: { tokens } });
    expect(await collect(gate.list('tokens', { endedBy: clock.ms }))).toMatchObject([
      { key: 'a', used: 9, start: '2026-12-30T06:00:00Z', reset: '2027-01-06T06:00:00Z' },
    ]);
  });
});

test('a limit that is not billed lists no overage', async () => {
  const { gate } = gateInMemory({ limit: 10, per: 'month', key });
  await (await gate.charge({ id: 'a' })).settle({ default: 500 });
  expect(await collect(gate.list('default'))).toMatchObject([{ used: 500, overage: 0 }]);
});

test.each([
  ['tokens', { endedBy: '2027-01-02T00:00:00Z' }, /endedBy must be now or in the past/],
  ['tokens', { endedAfter: '2027-01-02T00:00:00Z' }, /no later than endedBy/],
  ['tokens', { endedAfter: '2026-01-01T00:00:00Z' }, /no longer keeps/],
  ['tokens', { endedBy: 'May' }, /endedBy must be a Date/],
  ['tokens', { endedBy: '2027-01-01T00:00:00Z', at: 0 }, /not both/],
  ['unkept', { endedBy: '2027-01-01T00:00:00Z' }, /'unkept' does not keep/],
])('list(%p, %p) rejects', async (name, options, fix) => {
  const { gate } = gateInMemory({ limits: { tokens, unkept: { ...tokens, keep: undefined } } });
  await expect(collect(gate.list(name, options))).rejects.toThrow(fix);
});
