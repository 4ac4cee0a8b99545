// CPU per request in memory, outside any framework.
const { byName, WITH_BARE_MAP } = require('../fixtures/limiters');
const { compareCpu, cpuJob } = require('../harness/cpu-time');
const { mapValues } = require('../harness/numbers');
const { report } = require('../harness/report');

async function compare({ title, limits, bounds }) {
  const contenders = byName(WITH_BARE_MAP, (limiter) => cpuJob({ limiter, limits, count: 50_000 }));
  const results = await compareCpu(contenders, { rounds: 15 });
  return report({ title, unit: 'µs', values: mapValues(results, ({ cpuUs }) => cpuUs), bounds });
}

const run = async () => [
  ...(await compare({
    title: 'Three limits in memory, CPU per request',
    limits: 3,
    bounds: [
      { against: 'express-rate-limit', atMost: 0.5, aim: 0.25 },
      { against: 'rate-limiter-flexible', atMost: 1 },
    ],
  })),
  ...(await compare({
    title: 'One limit in memory, CPU per request',
    limits: 1,
    bounds: [{ against: 'express-rate-limit', atMost: 0.6 }],
  })),
];

module.exports = { run };
