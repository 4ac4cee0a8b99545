import fc from 'fast-check';
import { newCounter, NOW_MS } from '../support/counters';
import { describeEveryStore } from '../support/every-store';
import { collect, describeFullStores } from '../support/full-stores';

describeFullStores((open) => {
  const tokens = { limit: (req) => req.limit, per: 'month', keep: '400d', key: () => 'acme' };
  const billOf = async (gate) => (await collect(gate.list('tokens')))[0];

  test.each(['an override', 'a deploy'])('%s that is taken back erases no overage', async (how) => {
    const { gate } = await open({
      overrides: true,
      limits: { tokens: { ...tokens, overage: Infinity } },
    });
    await gate.charge({ limit: 10_000 }, { cost: 50_000 });
    if (how === 'an override') await gate.override('tokens', 'acme', { limit: 1e6, for: '1d' });
    await gate.charge({ limit: how === 'a deploy' ? 1e6 : 10_000 }, { cost: 1 });
    await gate.override('tokens', 'acme', null);
    await gate.charge({ limit: 10_000 }, { cost: 200_000 });
    expect(await billOf(gate)).toMatchObject({ limit: 10_001, used: 250_001, overage: 240_000 });
  });

  test.each([
    [0, { limit: 590, used: 590, overage: 0 }],
    [40, { limit: 550, used: 590, overage: 40 }],
  ])('with an overage of %d, what a settle takes past it is not billed', async (overage, bill) => {
    const { gate } = await open({ limits: { tokens: { ...tokens, overage } } });
    const charge = await gate.charge({ limit: 100 }, { cost: 10 });
    await charge.settle({ tokens: 590 });
    expect(await billOf(gate)).toMatchObject(bill);
  });
});

describeEveryStore((storeOptions) => {
  const sample = (step, numRuns, length) =>
    fc.sample(fc.array(fc.noBias(step), { minLength: length, maxLength: length }), {
      seed: 7,
      numRuns,
    }) as any[][];

  test('the overage equals that of a ledger which judges each unit', async () => {
    const { store } = await storeOptions();
    const anyStep = fc.record({
      cost: fc.integer({ min: -25, max: 40 }),
      limit: fc.constantFrom(0, 20, 60, 150, Infinity),
      cap: fc.constantFrom(0, 10, 50, Infinity),
    });
    const run = async (steps) => {
      const counter = newCounter({ limit: Infinity });
      let [used, overage] = [0, 0];
      for (const { cost, limit, cap } of steps) {
        const period = { limit, cap, startMs: NOW_MS, endMs: NOW_MS + 60_000 };
        const counters = [{ ...counter, cost: Math.abs(cost), period }];
        await store[cost < 0 ? 'refund' : 'charge'](counters, NOW_MS);
        for (let unit = 0; unit < cost; unit++, used++) {
          if (used - overage >= limit && overage < cap) overage++;
        }
        if (cost < 0) [used, overage] = [Math.max(0, used + cost), Math.max(0, overage + cost)];
        const seen = await store.inspect(counters, NOW_MS);
        const included = seen.periods[0]?.limit ?? 0;
        expect([seen.used[0], Math.max(0, used - included)]).toEqual([used, overage]);
      }
    };
    await Promise.all(sample(anyStep, 30, 25).map(run));
  });

  test('wherever costs and holds enter a chain, each hold keeps room that it may use', async () => {
    const { store } = await storeOptions();
    const limits = [30, 12, 0, 20];
    const anyStep = fc.record({
      entry: fc.nat(3),
      cost: fc.nat(6),
      weight: fc.oneof(fc.constant(0), fc.nat(25)),
      holder: fc.constantFrom('a', 'b', 'c'),
    });
    const verdicts = new Set();
    const sumFrom = (at, list) => list.slice(at).reduce((sum, amount) => sum + amount, 0);
    const run = async (steps) => {
      const chain = limits.map((limit, i) => newCounter({ limit, spills: i < 3 }));
      const holdWindows = limits.map(() => newCounter({}, 'concurrent').window);
      let used = [0, 0, 0, 0];
      // By holder, how much it holds of each counter.
      const holds = new Map<string, number[]>();
      for (const { entry, cost, weight, holder } of steps) {
        const others = [...holds].filter(([name]) => name !== holder).map(([, held]) => held);
        const after = [...used];
        const own = [0, 0, 0, 0];
        // Nothing from one counter on may need more than the room from that counter on.
        const isFeasible = () =>
          limits.every((_, at) => {
            const needed = [after, own, ...others].reduce((sum, it) => sum + sumFrom(at, it), 0);
            return needed <= sumFrom(at, limits);
          });
        for (let unit = 0; unit < cost; unit++) {
          const at = limits.findIndex((limit, i) => i >= entry && after[i] < limit);
          after[at < 0 ? 3 : at]++;
        }
        own[entry] = weight;
        const fits = isFeasible();

        const counters = chain.map((counter, i) => ({
          ...counter,
          cost: i === entry ? cost : 0,
          hold: { window: holdWindows[i], holder, weight: i === entry ? weight : 0 },
        }));
        const result = await store.charge(counters, NOW_MS);
        if (fits) used = after;
        expect([result.charged, result.used]).toEqual([fits, used]);
        verdicts.add(fits);
        if (!fits) continue;
        const held = result.reserved.map((all, i) => others.reduce((it, o) => it - o[i], all));
        expect([sumFrom(0, held), sumFrom(entry, held)]).toEqual([weight, weight]);
        holds.set(holder, held);
      }
    };
    await Promise.all(sample(anyStep, 60, 20).map(run));
    expect(verdicts.size).toBe(2);
  });
}, /^node-redis|^PostgreSQL$/);
