// CPU per request in memory, outside any framework.
const { byName, WITH_BARE_MAP } = require('../fixtures/limiters');
const { compareCpu, cpuJob } = require('../harness/cpu-time');
const { mapValues } = require('../harness/numbers');
const { oneByOne, reportSamples } = require('../harness/samples');

function compare({ title, limits, bounds }) {
  const inBounds = ['quotagate', ...bounds.map(({ against }) => against)];
  const jobFor = (limiter) => cpuJob({ limiter, limits, count: 25_000 });
  async function takeOne(isFirst) {
    const contenders = byName(isFirst ? WITH_BARE_MAP : inBounds, jobFor);
    return mapValues(await compareCpu(contenders, { rounds: 5 }), ({ cpuUs }) => cpuUs);
  }
  return reportSamples({ title, unit: 'µs', take: oneByOne(takeOne), bounds });
}

const run = async () => [
  ...(await compare({
    title: 'Three limits in memory, CPU per request',
    limits: 3,
    bounds: [
      { against: 'express-rate-limit', atMost: 0.5, aim: 0.25 },
      { against: 'rate-limiter-flexible', atMost: 1.11, aim: 1 },
    ],
  })),
  ...(await compare({
    title: 'One limit in memory, CPU per request',
    limits: 1,
    bounds: [{ against: 'express-rate-limit', atMost: 0.88, aim: 0.6 }],
  })),
];

module.exports = { run };
