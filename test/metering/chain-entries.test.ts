import express from 'express';
import { settle } from 'quotagate';
import { describeFullStores, figures, gateInMemory } from '../support/full-stores';
import { listen } from '../support/http';

const options = {
  key: () => 'acme',
  limits: {
    allowance: { limit: 10, per: 'month', unit: 'credits', spillTo: 'bought' },
    bought: { limit: 100, per: 'lifetime', unit: 'credits' },
  },
};
const spent = async (gate) => Object.values(await figures(gate, {}));

describeFullStores((open) => {
  test('a cost enters the chain at the limit that it names', async () => {
    const { gate } = await open(options);
    const charge = (cost) => gate.charge({}, { cost });
    expect((await charge({ allowance: 0, bought: 400 })).refusal.status).toBe(402);
    await charge({ bought: 94 });
    expect(await spent(gate)).toEqual([0, 94]);
    expect((await charge({ bought: 7 })).refusal).toMatchObject({ status: 402, cost: 7 });
    expect((await charge({ allowance: 1, bought: 7 })).refusal.status).toBe(402);
    expect((await charge({ allowance: 12, bought: 5 })).ok).toBe(false);
    await charge({ allowance: 12, bought: 4 });
    expect(await spent(gate)).toEqual([10, 100]);
  });

  test('a settle moves each entry by itself', async () => {
    const { gate } = await open(options);
    const charge = await gate.charge({}, { cost: { allowance: 13, bought: 4 } });
    await charge.settle({ allowance: 9 });
    expect(await spent(gate)).toEqual([9, 4]);
    await charge.settle({ bought: 6 });
    expect(await spent(gate)).toEqual([9, 6]);
    await charge.settle({ allowance: 12, bought: 1 });
    expect(await spent(gate)).toEqual([10, 3]);
    await charge.refund();
    expect(await spent(gate)).toEqual([0, 0]);
    await charge.settle({ bought: 2 });
    expect(await spent(gate)).toEqual([0, 2]);
  });

  test('a reserve holds only the room from its limit on', async () => {
    const { gate } = await open(options);
    const held = await gate.charge({}, { reserve: { bought: 100 } });
    expect(await figures(gate, {}, 'reserved')).toEqual({ allowance: 0, bought: 100 });
    const refusalOf = async (cost) => (await gate.charge({}, { cost })).refusal?.error;
    expect(await refusalOf({ bought: 1 })).toBe('quota_reserved');
    expect(await refusalOf(11)).toBe('quota_reserved');
    expect(await refusalOf(3)).toBeUndefined();
    await held.settle({ bought: 40 });
    await held.release();
    expect((await gate.usage({})).bought).toMatchObject({ used: 40, reserved: 0 });
  });

  test('a settle after a reset takes none of the later usage', async () => {
    const tokens = { limit: 10_000, per: 'month', keep: '40d' };
    const { gate, another } = await open({ key: () => 'acme', limits: { tokens } });
    const other = await another();
    const first = await gate.charge({}, { cost: 4000 });
    await other.reset('tokens', 'acme');
    await other.charge({}, { cost: 5000 });
    await first.settle({ tokens: 100 });
    expect(await spent(gate)).toEqual([5000]);
  });
});

test("another limit of the chain's unit gets the sum of what enters it", async () => {
  const flow = { limit: 50, per: 'minute', unit: 'credits' };
  const { gate } = gateInMemory({ ...options, limits: { ...options.limits, flow } });
  const charge = await gate.charge({}, { cost: { allowance: 2, bought: 3 } });
  expect(await spent(gate)).toEqual([2, 3, 5]);
  await charge.settle({ allowance: 6 });
  expect(await spent(gate)).toEqual([6, 3, 9]);
});

test.each([
  [{ cost: { allowance: 4 } }, [], [0, 2]],
  [{ cost: { allowance: 3, bought: 4 } }, [], [3, 2]],
  [{ cost: { allowance: 4 }, reserve: { bought: 5 } }, [], [4, 2]],
  [{}, [{ allowance: 3 }], [3, 2]],
])(
  'after %j and the settles %j, settling 2 bought credits leaves %j',
  async (terms, settles, left) => {
    const { gate } = gateInMemory(options);
    const charge = await gate.charge({}, terms);
    for (const costs of [...settles, { bought: 2 }]) await charge.settle(costs);
    await charge.release();
    expect(await spent(gate)).toEqual(left);
  },
);

test('a refusal gives what the whole chain has left', async () => {
  const { gate } = gateInMemory(options);
  await gate.charge({}, { cost: 80 });
  expect((await gate.charge({}, { cost: 35 })).refusal).toMatchObject({
    limit_name: 'allowance',
    remaining: 30,
    message: expect.stringContaining('10 of 10 credits used, and 30 credits left in all'),
  });
});

test.each([100, Infinity])(
  "the answer that crosses into %d credits keeps none of the allowance's headers",
  async (limit) => {
    const bought = { ...options.limits.bought, limit };
    const { gate } = gateInMemory({ ...options, limits: { ...options.limits, bought } });
    const app = express().get('/', gate, async (req, res) => {
      await settle(req, { allowance: 14 });
      res.end();
    });
    const { headers } = await (await listen(app)).get('/');
    const shown = ['limit', 'used', 'reset'].map((name) => headers[`x-quota-${name}-credits`]);
    expect(shown).toEqual(limit === 100 ? ['100', '4', undefined] : Array(3).fill(undefined));
  },
);

test('after a downgrade, a refusal and the usage agree that there is no overage', async () => {
  const tokens = { limit: (req) => req.limit, overage: 20, per: 'month', key: () => 'acme' };
  const { gate } = gateInMemory({ limits: { tokens } });
  await gate.charge({ limit: 200 }, { cost: 150 });
  const { refusal, usage } = await gate.charge({ limit: 100 });
  expect(usage.tokens.overage).toBe(0);
  expect([refusal.cap, refusal.message]).toEqual([
    undefined,
    expect.stringContaining('exceeds the quota: 150 of 100 used'),
  ]);
});

test.each(['at once', 'later'])(
  'gate.usage, called %s by a limit function, is a clear error',
  async (when) => {
    const limit = async (req) => {
      if (when === 'later') await new Promise(setImmediate);
      return (await gate.usage({ ...req })).daily.used + 1;
    };
    const { gate } = gateInMemory({ limits: { daily: { limit, per: 'day', key: () => 'acme' } } });
    await expect(gate.charge({})).rejects.toThrow(
      /gate.usage was called by a limit's own function/,
    );
  },
);

test("a limit may still depend on another caller's usage", async () => {
  const limit = async ({ parent }) => (parent ? (await gate.usage(parent)).daily.remaining : 9);
  const { gate } = gateInMemory({ limits: { daily: { limit, per: 'day', key: (req) => req.id } } });
  const child = { id: 'child', parent: { id: 'parent' } };
  await gate.charge(child.parent);
  const usages = await Promise.all(Array.from({ length: 20 }, () => gate.usage(child)));
  expect(new Set(usages.map(({ daily }) => daily.limit))).toEqual(new Set([8]));
});
