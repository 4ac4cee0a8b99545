import fc from 'fast-check';
import { collect, describeFullStores } from '../support/full-stores';

const LEASE_MS = 60_000;
const DAY_MS = 86_400_000;
const NAMES = ['tokens', 'promo', 'credits'];
const key = (req) => req.id;
const limitOf = (i) => (req) => req.limits[i];
const limits = {
  tokens: { limit: limitOf(0), per: 'day', keep: '400d', key, spillTo: 'promo', lease: LEASE_MS },
  promo: { limit: limitOf(1), per: 'lifetime', key, spillTo: 'credits', lease: LEASE_MS },
  credits: { limit: limitOf(2), per: 'lifetime', key, lease: LEASE_MS },
};

const anyStep = fc.oneof(
  {
    weight: 6,
    arbitrary: fc.record({ cost: fc.oneof(fc.constant(0), fc.nat(30)), reserve: fc.nat(60) }),
  },
  { weight: 6, arbitrary: fc.record({ of: fc.nat(), settle: fc.nat(50) }) },
  {
    weight: 3,
    arbitrary: fc.record({ of: fc.nat(), end: fc.constantFrom('release', 'release', 'refund') }),
  },
  { weight: 2, arbitrary: fc.record({ allowance: fc.constantFrom(0, 40, 120), buy: fc.nat(120) }) },
  { weight: 1, arbitrary: fc.record({ crashForMs: fc.constantFrom(LEASE_MS, DAY_MS) }) },
);

/** The rules, in the plainest way: lists of entries, which are added up for every question. */
function plainLedger(clock) {
  const entries = [];
  const today = () => Math.floor(clock.ms / DAY_MS);
  const sum = (list) => list.reduce((total, { amount }) => total + amount, 0);
  const usedOf = (i, day = today()) =>
    sum(entries.filter((it) => it.i === i && (i > 0 || it.day === day)));
  const included = new Map();
  const ledger = {
    holds: new Map(),
    usedOf,
    included,
    reserved: () => [...ledger.holds.values()].reduce((total, weight) => total + weight, 0),
    room: ({ limits }) =>
      limits.reduce((room, limit, i) => room + Math.max(0, limit - usedOf(i)), 0),
    totalOf: (work) => sum(entries.filter((it) => it.work === work)),
    add(work, cost) {
      work.limits.forEach((limit, i) => {
        const amount = i === 2 ? cost : Math.min(cost, Math.max(0, limit - usedOf(i)));
        cost -= amount;
        entries.push({ work, i, day: today(), amount });
        if (i === 0 && amount > 0) included.set(today(), limit);
      });
    },
    takeBack(work, excess) {
      for (const entry of entries
        .filter((it) => it.work === work)
        .reverse()
        .sort((a, b) => b.i - a.i)) {
        const taken = Math.min(excess, entry.amount);
        [entry.amount, excess] = [entry.amount - taken, excess - taken];
        if (usedOf(0, entry.day) === 0) included.delete(entry.day);
      }
    },
    today,
  };
  return ledger;
}

describeFullStores((open) => {
  test('holds, settles, spills, refunds, lapses, plan changes and period ends agree with a plain ledger', async () => {
    const runs = fc.sample(fc.array(fc.noBias(anyStep), { minLength: 70, maxLength: 70 }), {
      seed: 19,
      numRuns: 4,
    });
    const seen = new Set();
    for (const steps of runs) {
      const { gate: watcher, clock, another } = await open({ limits });
      const ledger = plainLedger(clock);
      // A process that has crashed renews nothing: its clock stops.
      const startProcess = async () => {
        const process = { ms: clock.ms, gate: undefined, works: [] };
        process.gate = await another({ now: () => process.ms });
        return process;
      };
      let process = await startProcess();
      let caller = { id: 'acme', limits: [40, 15, 60] };
      for (const [at, step] of (steps as any[]).entries()) {
        const work = process.works[step.of % process.works.length];
        if (step.reserve !== undefined) {
          const { cost, reserve } = step;
          const charge = await process.gate.charge(caller, { cost, reserve: { tokens: reserve } });
          const [asked, room] = [cost + reserve, ledger.room(caller)];
          const fits = asked === 0 || asked + ledger.reserved() <= room;
          const verdict = charge.ok
            ? 'ok'
            : charge.refusal.error === 'quota_reserved'
              ? 'reserved'
              : 'spent';
          expect([at, verdict]).toEqual([at, fits ? 'ok' : asked <= room ? 'reserved' : 'spent']);
          seen.add(verdict);
          if (!fits) continue;
          process.works.push({ charge, limits: caller.limits });
          ledger.add(process.works.at(-1), cost);
          ledger.holds.set(process.works.at(-1), reserve);
        } else if (step.settle !== undefined && work) {
          await work.charge.settle({ tokens: step.settle });
          const more = step.settle - ledger.totalOf(work);
          if (more < 0) ledger.takeBack(work, -more);
          else ledger.add(work, more);
          ledger.holds.set(work, Math.max(0, ledger.holds.get(work) - Math.max(0, more)));
        } else if (step.end && work) {
          await work.charge[step.end]();
          ledger.holds.set(work, 0);
          if (step.end === 'refund') ledger.takeBack(work, Infinity);
        } else if (step.allowance !== undefined) {
          caller = { id: 'acme', limits: [step.allowance, 15, caller.limits[2] + step.buy] };
        } else if (step.crashForMs) {
          clock.advance(step.crashForMs);
          ledger.holds.clear();
          process = await startProcess();
        }
        const usage = await watcher.usage(caller);
        const reserved = NAMES.reduce((total, name) => total + usage[name].reserved, 0);
        expect([at, NAMES.map((name) => usage[name].used), reserved]).toEqual([
          at,
          NAMES.map((_, i) => ledger.usedOf(i)),
          ledger.reserved(),
        ]);
      }
      const periods = await collect(watcher.list('tokens', { key: 'acme' }));
      expect(
        periods.map(({ start, used, limit }) => [Date.parse(start) / DAY_MS, used, limit]),
      ).toEqual(
        [...ledger.included]
          .map(([day, limit]) => [day, ledger.usedOf(0, day), limit])
          .sort((a, b) => b[0] - a[0]),
      );
    }
    expect([...seen].sort()).toEqual(['ok', 'reserved', 'spent']);
  }, 60_000);
});
