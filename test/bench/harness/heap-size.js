// The heap that middleware keeps for each key.
const { keyFor } = require('../fixtures/keys');
const { assertCounted } = require('../fixtures/limiters');
const { drive, newRequest } = require('./drive');

const WARM_UP_REQUESTS = 20_000;

/** Typed arrays live outside the heap proper, so they are added. */
function heapBytes() {
  global.gc();
  global.gc();
  const { heapUsed, arrayBuffers } = process.memoryUsage();
  return heapUsed + arrayBuffers;
}

async function bytesPerKey(stack, keys) {
  const requestFor = () => newRequest(keyFor(0));
  await drive(stack, { count: WARM_UP_REQUESTS, requestFor });
  const before = heapBytes();
  await drive(stack, { count: keys });
  const bytes = (heapBytes() - before) / keys;
  assertCounted((await drive(stack, { count: 1 })).lastResponse, WARM_UP_REQUESTS + 2);
  return { bytes };
}

module.exports = { bytesPerKey, heapBytes };
