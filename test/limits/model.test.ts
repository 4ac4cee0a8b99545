import express from 'express';
import fc from 'fast-check';
import { quotagate, refund } from 'quotagate';
import { byKey, clockAt, listen } from '../support/http';

const LIMITS = { rate: [6, 10_000], minute: [14, 60_000], daily: [40, 86_400_000] };

const step = fc.oneof(
  {
    weight: 6,
    arbitrary: fc.record({ key: fc.constantFrom('a', 'b'), cost: fc.integer({ min: 0, max: 7 }) }),
  },
  { weight: 2, arbitrary: fc.record({ refundOf: fc.nat() }) },
  {
    weight: 2,
    arbitrary: fc.record({
      jumpMs: fc.oneof(fc.integer({ min: -20_000, max: 70_000 }), fc.constant(86_400_000)),
    }),
  },
);

test('random charges, refunds and clock jumps agree with a list of kept charges', async () => {
  let gate;
  let admitted;
  const app = express().use(
    (req, res, next) => gate(req, res, next),
    (req, res) => {
      admitted = req;
      res.end();
    },
  );
  const api = await listen(app);

  const property = fc.asyncProperty(
    fc.array(step, { minLength: 20, maxLength: 60 }),
    async (steps: any[]) => {
      const clock = clockAt('23:58:30');
      let latestMs = clock.ms;
      const limits = Object.fromEntries(
        Object.entries(LIMITS).map(([name, [limit, ms]]) => [
          name,
          { limit, per: `${ms / 1000}s`, key: byKey },
        ]),
      );
      gate = quotagate({ limits, cost: (req) => Number(req.headers['x-cost']), now: clock.now });
      const charges = [];

      for (const { key, cost, refundOf, jumpMs } of steps) {
        if (jumpMs !== undefined) {
          clock.ms = Math.max(clock.ms + jumpMs, latestMs - 59_000);
          latestMs = Math.max(latestMs, clock.ms);
        } else if (refundOf !== undefined) {
          const charge = charges[refundOf % charges.length];
          if (charge) await refund(Object.assign(charge, { cost: 0 }).req);
        } else {
          const standing = Object.values(LIMITS).map(([limit, ms]) => {
            const inWindow = charges.filter(
              (c) => c.key === key && Math.floor(c.atMs / ms) === Math.floor(clock.ms / ms),
            );
            const used = inWindow.reduce((sum, c) => sum + c.cost, 0);
            return {
              limit,
              used,
              waitSec: used + cost > limit ? Math.ceil((ms - (clock.ms % ms)) / 1000) : 0,
            };
          });
          const waitSec = Math.max(...standing.map((s) => s.waitSec));
          const status = cost > 6 ? 403 : waitSec > 0 ? 429 : 200;
          const spent = status === 200 ? cost : 0;
          const response = await fetch(api.url, { headers: { 'X-Key': key, 'X-Cost': `${cost}` } });
          await response.text();
          expect([
            response.status,
            ...['retry-after', 'x-ratelimit-remaining', 'x-quota-used'].map((name) =>
              response.headers.get(name),
            ),
          ]).toEqual([
            status,
            status === 429 ? `${waitSec}` : null,
            `${Math.min(...standing.slice(0, 2).map((s) => s.limit - s.used - spent))}`,
            `${standing[2].used + spent}`,
          ]);
          if (status === 200) charges.push({ key, cost, atMs: clock.ms, req: admitted });
        }
      }
    },
  );
  await fc.assert(property, { seed: 20270101, numRuns: 50 });
});
