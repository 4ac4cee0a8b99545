import type { Counter, PeriodRecord } from '../counters/counter';
import { expectEqual, type Checks, type Fixture } from './fixture';

/** A billed counter that takes any cost, as one does for usage that has already happened. */
function billed(fixture: Fixture, cost: number, fields: Partial<PeriodRecord> = {}): Counter {
  const period = { limit: 10, startMs: 1000, endMs: 2000, ...fields };
  return fixture.counter({ cost, limit: Infinity, period });
}

async function charge(fixture: Fixture, ...chain: Counter[]): Promise<PeriodRecord | undefined> {
  return (await fixture.store.charge(chain, fixture.nowMs)).periods?.at(-1);
}

async function storedRecord(fixture: Fixture): Promise<PeriodRecord | undefined> {
  return (await fixture.store.inspect?.([billed(fixture, 0)], fixture.nowMs))?.periods?.[0];
}

/** For a store that has `inspect`. */
export const recordChecks: Checks = {
  async "keeps a period's first bounds, for as long as its count"(fixture) {
    const expectBounds = async (expected: number[] | undefined): Promise<void> => {
      const found = await storedRecord(fixture);
      expectEqual('the bounds', found && [found.startMs, found.endMs], expected);
    };
    await charge(fixture, billed(fixture, 0));
    await fixture.expectCharge([{ ...billed(fixture, 2), limit: 1 }], false, [0]);
    await expectBounds(undefined);
    await charge(fixture, billed(fixture, 1));
    await charge(fixture, billed(fixture, 1, { limit: 20, endMs: 3000 }));
    await expectBounds([1000, 2000]);
    await fixture.store.refund([billed(fixture, 2)], fixture.nowMs);
    await expectBounds(undefined);
    await charge(fixture, billed(fixture, 1));
    await fixture.store.reset([billed(fixture, 0)], fixture.nowMs);
    await expectBounds(undefined);
  },

  async 'includes each unit unless it is past the limit and within the cap'(fixture) {
    const steps = [
      { cost: 4, limit: Infinity, cap: 0, included: Infinity },
      { cost: 1, limit: 10, cap: 0, included: 10 },
      { cost: 7, limit: 10, cap: 0, included: 12 },
      { cost: 3, limit: 10, cap: 5, included: 12 },
      { cost: 4, limit: 10, cap: 5, included: 14 },
      { cost: 1, limit: Infinity, cap: 0, included: 15 },
      { cost: 9, limit: 17, cap: Infinity, included: 17 },
      { cost: 2 ** 52, limit: 17, cap: 1, included: 2 ** 52 + 17 },
    ];
    for (const { cost, limit, cap, included } of steps) {
      const record = await charge(fixture, billed(fixture, cost, { limit, cap }));
      const seen = [record?.limit, (await storedRecord(fixture))?.limit];
      expectEqual(`${cost} under ${limit}`, seen.join(), [included, included].join());
    }
  },

  async 'judges a count that has no record by the limit in force'(fixture) {
    await charge(fixture, fixture.counter({ cost: 15, limit: Infinity }));
    expectEqual('the usage included', (await charge(fixture, billed(fixture, 1)))?.limit, 11);
  },

  async "records only a counter's own share of its chain's cost"(fixture) {
    const first = fixture.counter({ cost: 25, spills: true }, 'first');
    expectEqual(
      'the usage included',
      (await charge(fixture, first, billed(fixture, 0)))?.limit,
      15,
    );
  },

  async 'takes no refund off a count that has been reset since the charge'(fixture) {
    const { store, nowMs } = fixture;
    const refund = async (seen: PeriodRecord | undefined, left: number): Promise<void> => {
      await store.refund([billed(fixture, 1, { stamp: seen?.stamp })], nowMs);
      await fixture.expectHeld([billed(fixture, 0)], [left]);
    };
    const first = await charge(fixture, billed(fixture, 5));
    await charge(fixture, billed(fixture, 1, { limit: 20 }));
    await refund(first, 5);
    await store.reset([billed(fixture, 0)], nowMs);
    await charge(fixture, fixture.counter({ cost: 2 }));
    await refund(first, 2);
    const second = await charge(fixture, billed(fixture, 3));
    await refund(first, 5);
    await refund(second, 4);
    await refund(undefined, 3);
  },
};
