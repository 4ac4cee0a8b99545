// A company's year on each store, beside a ledger. YEAR_SEEDS=1-200 runs those seeds on every store.
import { describeEveryStore } from '../support/every-store';
import { runYear } from './year-simulation';

/** What must have happened in each default year, or the agreement would prove little. */
const EVENTS = [
  ['admitted', 'spent', 'reserved', 'blocked', 'repeat', 'request over HTTP'],
  ['upgrade', 'downgrade', 'new anchor', 'purchase'],
  ['override of limit', 'override of add', 'override of block', 'override lifted'],
  ['grant', 'grant withdrawn', 'grant expired part-spent', 'work on two grants'],
  ['packs: included', 'trials: included', 'credits: included', 'cost for a later limit'],
  ['tokens: overage', 'tokens: past the cap', 'searches: overage'],
  ['settle', 'settle for less', 'refund', 'overage refunded', 'refund to a past period'],
  ['credit to a balance', 'credit to a grant', 'credit to a past period', 'overage forgiven'],
  ['debit to a balance', 'debit to a grant', 'debit to a past period', 'adjustment sent twice'],
  ['first moment of a period', 'last moment of a period', 'work in two periods'],
  ['invoice', 'invoice with overage', 'invoice across a clock change'],
  ['rename', 'first copy', 'second copy', 'usage in two stores'],
].flat();
const OUTAGE_EVENTS = [
  'line cut',
  'line deaf',
  ...['admitted', 'spent', 'repeat', 'settle', 'settle for less', 'refund', 'upgrade'].map(
    (event) => `${event} in an outage`,
  ),
];

let storeCount = 0;

describeEveryStore((storeOptions, kind) => {
  const [first, last = first] = `${process.env.YEAR_SEEDS ?? ++storeCount}`.split('-').map(Number);
  // A year's listings are slow on Redis Cluster, so it runs only with YEAR_SEEDS.
  const run = kind.includes('Cluster') && !process.env.YEAR_SEEDS ? test.skip : test;
  run.each(Array.from({ length: last - first + 1 }, (_, i) => first + i))(
    'every invoice and balance of a year equals the ledger (seed %d)',
    async (seed) => {
      const seen = await runYear(seed, (await storeOptions()).store);
      if (process.env.YEAR_SEEDS) return; // Another seed may lack a rare event.
      const events = kind === 'memory' ? EVENTS : [...EVENTS, ...OUTAGE_EVENTS];
      expect(events.filter((event) => !seen.has(event))).toEqual([]);
    },
    120_000,
  );
}, /^node-redis|^PostgreSQL$/);
