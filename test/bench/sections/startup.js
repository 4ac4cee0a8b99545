// The time to load the package, and to load ajv once a schema needs it.
const assert = require('node:assert');
const { report } = require('../harness/report');
const { inFreshProcesses } = require('../harness/workers');

const hasAjv = () => Object.keys(require.cache).some((file) => /[\\/]ajv[\\/]/.test(file));

const jobs = {
  startup: () => () => {
    const startMs = performance.now();
    const gate = require('quotagate').quotagate({ limit: 1, per: 'minute' });
    const loadedMs = performance.now();
    assert(!hasAjv(), 'ajv was loaded before it was needed');
    gate.route({ schema: { body: { type: 'object' } } });
    const schemaMs = performance.now() - loadedMs;
    assert(hasAjv());
    return { gateMs: loadedMs - startMs, schemaMs };
  },
};

async function run() {
  const job = { file: __filename, name: 'startup' };
  const { gateMs, schemaMs } = await inFreshProcesses(job, { processes: 9 });
  const values = { 'loading, and a gate': gateMs, 'the first JSON Schema': schemaMs };
  return report({ title: 'Start-up', unit: 'ms', values, showRatios: false });
}

module.exports = { jobs, run };
