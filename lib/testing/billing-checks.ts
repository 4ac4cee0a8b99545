import type { Reading } from '../counters/charge-rules';
import type { AlgorithmName, Counter } from '../counters/counter';
import type { ChargeResult } from '../stores/store';
import { expectEqual, type Checks, type Fixture } from './fixture';

const LEASE_MS = 60_000;

interface Asked {
  /** The counter at which the cost and the weight enter. Default: the first. */
  readonly entry?: number;
  readonly cost?: number;
  readonly holder?: string;
  readonly weight?: number;
  readonly algorithm?: AlgorithmName;
}

/** A chain with these limits, in windows that last a day. Each counter has a set of holds. */
function chainOf(fixture: Fixture, limits: readonly number[], asked: Asked = {}): Counter[] {
  const { entry = 0, cost = 0, holder, weight = 0, algorithm } = asked;
  return limits.map((limit, i) => ({
    ...fixture.counter(
      { limit, refill: algorithm === 'token-bucket' ? 50 : 0 },
      `l${i}`,
      algorithm,
    ),
    ...(algorithm === undefined && { window: fixture.longWindow(`l${i}`) }),
    cost: i === entry ? cost : 0,
    spills: i < limits.length - 1,
    hold: { window: fixture.leaseWindow(`holds${i}`), holder, weight: i === entry ? weight : 0 },
  }));
}

/** What must be the same in every store. A list that is left out counts as all 0. */
function figuresOf({ used, reserved }: Reading): unknown {
  return { used, reserved: used.map((_, i) => reserved?.[i] ?? 0) };
}

async function expectCharge(
  fixture: Fixture,
  counters: Counter[],
  charged: boolean,
  expected: Reading,
): Promise<ChargeResult> {
  const result = await fixture.store.charge(counters, fixture.nowMs);
  expectEqual('charge', [result.charged, figuresOf(result)], [charged, figuresOf(expected)]);
  return result;
}

async function inspect({ store, nowMs }: Fixture, counters: Counter[]): Promise<Reading> {
  return (await store.inspect?.(counters, nowMs)) as Reading;
}

/** For a store that has `inspect`. */
export const billingChecks: Checks = {
  async 'fills a chain in order, or not at all'(fixture) {
    const chain = (cost: number, last = 5): Counter[] => chainOf(fixture, [3, 0, last], { cost });
    await expectCharge(fixture, chain(2), true, { used: [2, 0, 0] });
    await expectCharge(fixture, chain(7), false, { used: [2, 0, 0] });
    const { added } = await expectCharge(fixture, chain(4), true, { used: [3, 0, 3] });
    expectEqual('added', added, [1, 0, 3]);
    await expectCharge(fixture, chain(9, Infinity), true, { used: [3, 0, 12] });
  },

  async 'takes no room from a chain for a counter that is past its limit'(fixture) {
    await expectCharge(fixture, chainOf(fixture, [9, 5], { cost: 9 }), true, { used: [9, 0] });
    await expectCharge(fixture, chainOf(fixture, [2, 5], { cost: 5 }), true, { used: [9, 5] });
  },

  async 'counts holds against the whole chain, and apart from usage'(fixture) {
    const chain = (asked: Asked): Counter[] => chainOf(fixture, [10, 10], asked);
    const held = { used: [0, 0], reserved: [10, 5] };
    await expectCharge(fixture, chain({ holder: 'a', weight: 15 }), true, held);
    await expectCharge(fixture, chain({ holder: 'b', weight: 6 }), false, held);
    await expectCharge(fixture, chain({ cost: 6 }), false, held);
    await expectCharge(fixture, chain({ cost: 5 }), true, { ...held, used: [5, 0] });
    const settled = { used: [10, 2], reserved: [0, 8] };
    await expectCharge(fixture, chain({ holder: 'a', cost: 7, weight: 8 }), true, settled);
    await fixture.store.refund(chain({ holder: 'a' }), fixture.nowMs);
    expectEqual(
      'inspect',
      figuresOf(await inspect(fixture, chain({}))),
      figuresOf({ used: [10, 2] }),
    );
  },

  async 'moves a hold along its chain when it is set again'(fixture) {
    const hold = (first: number, weight: number): Counter[] =>
      chainOf(fixture, [first, 0, Infinity], { holder: 'a', weight });
    const used = [0, 0, 0];
    await expectCharge(fixture, hold(10, 8), true, { used, reserved: [8, 0, 0] });
    await expectCharge(fixture, hold(3, 8), true, { used, reserved: [3, 0, 5] });
    await expectCharge(fixture, hold(20, 9), true, { used, reserved: [9, 0, 0] });
    await expectCharge(fixture, hold(20, 0), true, { used });
  },

  async 'ends a hold on time, unless it is renewed'(fixture) {
    const hold = (holder: string, weight: number): Counter[] =>
      chainOf(fixture, [10], { holder, weight });
    await expectCharge(fixture, hold('a', 4), true, { used: [0], reserved: [4] });
    await expectCharge(fixture, hold('b', 6), true, { used: [0], reserved: [10] });
    fixture.nowMs += LEASE_MS - 1;
    await expectCharge(fixture, hold('a', 4), true, { used: [0], reserved: [10] });
    fixture.nowMs += 1;
    expectEqual('inspect', (await inspect(fixture, chainOf(fixture, [10]))).reserved, [4]);
    await expectCharge(fixture, hold('c', 6), true, { used: [0], reserved: [10] });
    await fixture.store.refund(hold('b', 0), fixture.nowMs);
    await expectCharge(fixture, hold('d', 1), false, { used: [0], reserved: [10] });
  },

  async 'is atomic when charges race on a chain'(fixture) {
    const charges = Array.from({ length: 100 }, (_, i) =>
      chainOf(fixture, [10, 15], i % 2 ? { cost: 1 } : { holder: `${i}`, weight: 1 }),
    );
    expectEqual('100 charges at once', await fixture.race(charges), 25);
    const { used, reserved = [] } = await inspect(fixture, chainOf(fixture, [10, 15]));
    const total = [...(used as number[]), ...reserved].reduce((sum, amount) => sum + amount);
    expectEqual('used and reserved', total, 25);
  },

  async 'gives a cost or a weight only the room from where it enters a chain'(fixture) {
    const chain = (asked: Asked): Counter[] => chainOf(fixture, [100, 10, 5], asked);
    await expectCharge(fixture, chain({ entry: 1, cost: 16 }), false, { used: [0, 0, 0] });
    const held = { used: [0, 0, 0], reserved: [0, 10, 0] };
    await expectCharge(fixture, chain({ entry: 1, holder: 'a', weight: 10 }), true, held);
    await expectCharge(fixture, chain({ entry: 1, holder: 'b', weight: 6 }), false, held);
    const spent = { ...held, used: [0, 4, 0] };
    await expectCharge(fixture, chain({ entry: 1, cost: 4 }), true, spent);
    // The hold now needs 4 of the last counter, although the first has room.
    await expectCharge(fixture, chain({ entry: 2, cost: 2 }), false, spent);
    await expectCharge(fixture, chain({ entry: 2, cost: 1 }), true, { ...held, used: [0, 4, 1] });
    await expectCharge(fixture, chain({ cost: 100 }), true, { ...held, used: [100, 4, 1] });
  },

  async 'counts holds against a smooth limit'(fixture) {
    for (const algorithm of ['sliding', 'token-bucket'] as const) {
      if (!fixture.store.algorithms?.includes(algorithm)) continue;
      const charged = async (asked: Asked): Promise<boolean> =>
        (await fixture.store.charge(chainOf(fixture, [10], { ...asked, algorithm }), fixture.nowMs))
          .charged;
      const seen = [
        await charged({ holder: 'a', weight: 6 }),
        await charged({ cost: 5 }),
        await charged({ cost: 4 }),
      ];
      expectEqual(algorithm, seen, [true, false, true]);
      await fixture.store.refund(chainOf(fixture, [10], { holder: 'a', algorithm }), fixture.nowMs);
    }
  },
};
