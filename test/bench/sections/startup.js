// The time to load the package for the one-line use, and to load ajv once a schema needs it.
const assert = require('node:assert');
const { medians } = require('../harness/numbers');
const { oneByOne, reportSamples } = require('../harness/samples');
const { inFreshProcesses } = require('../harness/workers');

const PAIRS_A_SAMPLE = 5;

const hasAjv = () => Object.keys(require.cache).some((file) => /[\\/]ajv[\\/]/.test(file));

const jobs = {
  gate: () => () => {
    const startMs = performance.now();
    const gate = require('quotagate').quotagate({ limit: 1, per: 'minute' });
    const loadedMs = performance.now();
    assert(!hasAjv(), 'ajv was loaded before it was needed');
    gate.route({ schema: { body: { type: 'object' } } });
    const schemaMs = performance.now() - loadedMs;
    assert(hasAjv());
    return { quotagate: loadedMs - startMs, "quotagate's first JSON Schema": schemaMs };
  },

  peer: () => () => {
    const startMs = performance.now();
    const { RateLimiterMemory } = require('rate-limiter-flexible');
    new RateLimiterMemory({ points: 1, duration: 60 });
    return { 'rate-limiter-flexible': performance.now() - startMs };
  },
};

async function takeOne() {
  const timeOf = (name) => inFreshProcesses({ file: __filename, name }, { processes: 1 });
  const pairs = [];
  for (let i = 0; i < PAIRS_A_SAMPLE; i++) {
    pairs.push({ ...(await timeOf('gate')), ...(await timeOf('peer')) });
  }
  return medians(pairs);
}

const run = () =>
  reportSamples({
    title: 'Loading the package and making one limit',
    unit: 'ms',
    take: oneByOne(takeOne),
    showRatios: false,
    bounds: [{ against: 'rate-limiter-flexible', atMost: 1.72, aim: 1.5 }],
  });

module.exports = { jobs, run };
