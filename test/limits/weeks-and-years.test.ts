import fc from 'fast-check';
import { quotagate } from 'quotagate';
import { limitsPage } from 'quotagate/docs';
import { describeEveryStore } from '../support/every-store';
import { clockAt, later } from '../support/http';

const DAY_MS = 86_400_000;
const key = () => 'acme';

// The options, and the bounds of three periods in a row.
const cases: [any, string][] = [
  [{ per: 'week' }, '2026-12-28T00:00 2027-01-04T00:00 2027-01-11T00:00 2027-01-18T00:00'],
  [{ per: 'year' }, '2027-01-01T00:00 2028-01-01T00:00 2029-01-01T00:00 2030-01-01T00:00'],
  [
    { per: 'week', timeZone: 'America/New_York' },
    '2027-03-01T05:00 2027-03-08T05:00 2027-03-15T04:00 2027-03-22T04:00',
  ],
  [
    { per: 'year', timeZone: () => 'Pacific/Auckland' },
    '2026-12-31T11:00 2027-12-31T11:00 2028-12-31T11:00 2029-12-31T11:00',
  ],
  [
    { per: 'week', timeZone: 'Europe/Paris', anchor: () => '2026-12-02T09:30:00+01:00' },
    '2027-03-17T08:30 2027-03-24T08:30 2027-03-31T07:30 2027-04-07T07:30',
  ],
  [
    { per: 'year', anchor: () => '2024-02-29T10:00:00Z' },
    '2027-02-28T10:00 2028-02-29T10:00 2029-02-28T10:00 2030-02-28T10:00',
  ],
  [
    { per: 'year', timeZone: 'America/Los_Angeles', anchor: () => '2025-02-28T20:00:00-08:00' },
    '2027-03-01T04:00 2028-02-29T04:00 2029-03-01T04:00 2030-03-01T04:00',
  ],
];

async function rowsOf(listing) {
  const rows = [];
  for await (const { start, reset, used } of listing) rows.push([start, reset, used]);
  return rows;
}

describeEveryStore((storeOptions) => {
  test.each(cases)('%p is counted, kept and listed between %s', async (options, text) => {
    const bounds = text.split(' ').map((bound) => `${bound}:00Z`);
    const periods = [0, 1, 2].map((i) => [bounds[i], bounds[i + 1], 2]);
    const clock = clockAt(bounds[0]);
    const stored = { ...(await storeOptions()), keep: '1200d', now: clock.now };
    const gate = quotagate({ limit: 2, key, ...options, ...stored });
    later(() => gate.close());
    for (const [start, reset] of periods) {
      clock.set(start);
      await gate.charge({});
      clock.ms = Date.parse(reset as string) - 1;
      expect((await gate.charge({})).ok).toBe(true);
      expect((await gate.charge({})).refusal).toMatchObject({ reset, retry_after_sec: 1 });
    }
    expect(await rowsOf(gate.list('default', { key: 'acme' }))).toEqual([...periods].reverse());
    for (const at of [bounds[1], Date.parse(bounds[2]) - 1]) {
      expect(await rowsOf(gate.list('default', { at }))).toEqual([periods[1]]);
    }
  });

  test.each([
    ['week', 'token-bucket', '2027-01-04T00:00:00Z', 3.5],
    ['week', 'sliding', '2027-01-04T00:00:00Z', 7],
    ['year', 'sliding', '2028-01-01T00:00:00Z', 366],
  ])('2 a %s by %s, spent at %s, has room in %d days', async (per, algorithm, at, days) => {
    const clock = clockAt(at);
    const options = { limit: 2, per, algorithm, key, now: clock.now };
    const gate = quotagate({ ...options, ...(await storeOptions()) });
    later(() => gate.close());
    await gate.charge({}, { cost: 2 });
    expect((await gate.charge({})).refusal.retry_after_sec).toBe(days * 86_400);
    clock.advance(days * DAY_MS);
    expect((await gate.charge({})).ok).toBe(true);
  });
}, /^PostgreSQL$|node-redis/);

test('in any zone, a week ends as Monday begins, and a year as 1 January does', async () => {
  const property = fc.asyncProperty(
    fc.constantFrom<string>(...(Intl as any).supportedValuesOf('timeZone')),
    fc.noBias(fc.integer({ min: Date.UTC(2005, 0), max: Date.UTC(2035, 0) })),
    async (timeZone, nowMs) => {
      const limit = (per) => ({ limit: 1, per, timeZone });
      const limits = { week: limit('week'), year: limit('year') };
      const usage = await quotagate({ key, limits, now: () => nowMs }).usage({});
      const format = new Intl.DateTimeFormat('en', { timeZone, weekday: 'short', year: 'numeric' });
      const part = (type, ms) => format.formatToParts(ms).find((it) => it.type === type).value;
      const [weekMs, yearMs] = [usage.week, usage.year].map(({ reset }) => Date.parse(reset));
      expect([weekMs - 1, weekMs].map((ms) => part('weekday', ms))).toEqual(['Sun', 'Mon']);
      expect(weekMs > nowMs && weekMs - nowMs < 7.1 * DAY_MS).toBe(true);
      const year = Number(part('year', nowMs));
      expect([yearMs - 1, yearMs].map((ms) => Number(part('year', ms)))).toEqual([year, year + 1]);
    },
  );
  await fc.assert(property, { seed: 7, numRuns: 150 });
});

test.each([
  ['week', 'weekly_quota_exceeded'],
  ['year', 'yearly_quota_exceeded'],
] as const)(
  'a %s is described and published as a quota, and refuses with %s',
  async (per, code) => {
    const gate = quotagate({ limit: 1, per, key, timeZone: 'Asia/Tokyo', now: clockAt().now });
    await gate.charge({});
    expect((await gate.charge({})).refusal).toMatchObject({ status: 429, error: code });
    expect(gate.describe().limits.default).toMatchObject({ kind: 'quota', per, code });
    expect(limitsPage(gate)).toContain(`| \`default\` | ${per}, in Asia/Tokyo | 1 |`);
    expect(limitsPage(gate)).toContain(`| 429 | \`${code}\` |`);
  },
);
