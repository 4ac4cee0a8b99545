// The heap that one limit keeps for each key.
const { openLimiter, WITH_BARE_MAP } = require('../fixtures/limiters');
const { bytesPerKey } = require('../harness/heap-size');
const { report } = require('../harness/report');
const { inFreshProcesses } = require('../harness/workers');

const jobs = {
  async heap({ limiter, keys }) {
    const stack = await openLimiter({ limiter });
    return () => bytesPerKey(stack, keys);
  },
};

async function compare({ keys, limiters }) {
  const values = {};
  for (const limiter of limiters) {
    const job = { file: __filename, name: 'heap', options: { limiter, keys } };
    values[limiter] = (await inFreshProcesses(job, { processes: 1 })).bytes;
  }
  return report({
    title: `Heap per 24-character key, at ${keys.toLocaleString('en')} keys`,
    unit: 'B',
    values,
    bounds: [{ what: 'bytes a key', value: values.quotagate, atMost: 100 }],
  });
}

const run = async () => [
  ...(await compare({ keys: 100_000, limiters: WITH_BARE_MAP })),
  ...(await compare({ keys: 1_000_000, limiters: ['quotagate', 'a bare Map'] })),
];

module.exports = { jobs, run };
