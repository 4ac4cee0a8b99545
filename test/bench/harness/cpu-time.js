// The CPU that middleware takes for a request, outside any framework, each contender in its own process.
const { keyFor } = require('../fixtures/keys');
const { assertCounted, openLimiter } = require('../fixtures/limiters');
const { drive, newRequest } = require('./drive');
const { mapValues } = require('./numbers');
const { interleave } = require('./workers');

/** Gives a round of `count` requests, spread evenly over `keys` callers. */
async function cpuRound(stack, { count, keys = 1000, callers }) {
  await drive(stack, { count: keys, callers });
  const names = Array.from({ length: keys }, (_, i) => keyFor(i));
  // A prime stride visits every key equally often, out of the order in which they are stored.
  let sent = 0;
  const requestFor = () => newRequest(names[(sent++ * 7919) % keys]);
  return async () => {
    const { cpuUs, lastResponse } = await drive(stack, { count, requestFor, callers });
    if (stack.length > 0) assertCounted(lastResponse, 1 + Math.ceil(sent / keys));
    return { cpuUs };
  };
}

const jobs = { cpu: async (options) => cpuRound(await openLimiter(options), options) };

/** A job for one of fixtures/limiters.js. */
const cpuJob = (options) => ({ file: __filename, name: 'cpu', options });

/** Each job's medians, with `cpuUs` less that of an empty stack under the first one's load. */
async function compareCpu(contenders, schedule) {
  const { count, callers } = Object.values(contenders)[0].options;
  const none = cpuJob({ limiter: 'none', count, callers });
  const { none: empty, ...results } = await interleave({ none, ...contenders }, schedule);
  return mapValues(results, (result) => ({ ...result, cpuUs: result.cpuUs - empty.cpuUs }));
}

module.exports = { compareCpu, cpuJob, cpuRound, jobs };
