// gate.charge, settle and slots: what they add inside Express, and their calls to the store.
const routes = require('../fixtures/metered-routes');
const { compareInExpress } = require('../harness/added-time');
const { withRedis } = require('../harness/redis-server');
const { measure, report } = require('../harness/report');
const { callsPerRequest } = require('../harness/store-calls');
const { inFreshProcesses } = require('../harness/workers');

const charging = (size) => ({ setUp: (store) => routes.charging(size, store) });
const holding = (size) => ({ setUp: (store) => routes.holding(size, store) });
const settling = (size) => ({
  setUp: (store) => routes.settling(size, store),
  counter: {
    header: 'X-RateLimit-Remaining-Tokens',
    step: size.settles > 0 ? -routes.TRUE_COST : -routes.ESTIMATE,
  },
});

const comparisons = {
  'gate.charge in memory': {
    contenders: { 'one limit': charging({ limits: 1 }), 'ten limits': charging({ limits: 10 }) },
  },
  'settle in memory': {
    contenders: {
      once: settling({ settles: 1 }),
      '50 times': settling({ settles: 50 }),
      never: settling({ settles: 0 }),
    },
  },
  'A slot in memory, until the response closes': {
    untilClose: true,
    contenders: {
      'the only one': holding({ held: 0 }),
      'beside 1,000 others': holding({ held: 1000 }),
      'no slot': holding({}),
    },
  },
  'Metering on Redis': {
    onRedis: true,
    contenders: {
      'a rate alone': holding({}),
      'gate.charge': charging({ limits: 1 }),
      'reserve and settle': settling({ settles: 1 }),
      'the only slot': holding({ held: 0 }),
      'a slot beside 1,000 others': holding({ held: 1000 }),
    },
  },
};

const jobs = {
  async storeCalls({ route, size, redisPort }) {
    const stack = await routes[route](size, { redisPort });
    return () => callsPerRequest(stack, redisPort);
  },
};

async function countStoreCalls(redisPort) {
  async function callsOf(route, size) {
    const job = { file: __filename, name: 'storeCalls', options: { route, size, redisPort } };
    return (await inFreshProcesses(job, { processes: 1 })).calls;
  }
  const rate = await callsOf('holding', {});
  const settled = await callsOf('settling', { settles: 1 });
  const slot = await callsOf('holding', { held: 0 });
  return report({
    title: 'Calls to Redis for a lone request',
    values: { 'a rate alone': rate, 'reserve and settle': settled, 'a rate and a slot': slot },
    showRatios: false,
    bounds: [
      { what: 'reserving and settling', value: settled, atMost: 2 },
      { what: 'what a slot adds', value: slot - rate, atMost: 1 },
    ],
  });
}

const run = async (only) => [
  ...(await compareInExpress(__filename, { only, timed: 1500 })),
  ...(only ? [] : await measure('Calls to Redis', () => withRedis(countStoreCalls))),
];

module.exports = { comparisons, jobs, run };
