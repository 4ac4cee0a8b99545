// A line of waiters that has room, against the same charges with no line, on a Redis 10 ms away.
const assert = require('node:assert');
const { quotagate } = require('quotagate');
const { redisStore } = require('quotagate/redis');
const { startDelayingProxy } = require('../../support/delaying-proxy');
const { inTurns, MIDNIGHT_MS } = require('../fixtures/sql-contenders');
const { connectRedis, withRedis } = require('../harness/redis-server');
const { report } = require('../harness/report');

const [CALLERS, CHARGES] = [64, 1920];
const ROOM = 100_000;
const LIMITS = {
  'a token bucket': { algorithm: 'token-bucket', limit: ROOM, per: 'minute' },
  'a sliding limit': { algorithm: 'sliding', limit: ROOM, per: 'minute' },
  'a calendar limit': { limit: ROOM, per: 'minute' },
};

let gates = 0;

/**
 * Charges a second, with costs from 1 to 5. For a line, the limit is full when the callers first ask,
 * and the time runs from the refund that empties it. Each caller asks again as soon as it is served.
 */
async function rateOf(client, limit, hasLine) {
  const store = redisStore(client);
  const options = { name: `line${++gates}`, store, key: () => 'one', storeTimeoutMs: 5000 };
  const gate = quotagate({ ...options, ...limit, now: () => MIDNIGHT_MS, maxWait: '1h' });
  const filling = await gate.charge({}, { cost: ROOM });
  let [sent, served, total] = [0, 0, 0];
  const caller = async () => {
    for (; sent < CHARGES; served++) {
      const cost = 1 + (sent++ % 5);
      total += cost;
      assert((await gate.charge({}, { cost })).ok, 'a charge was refused');
    }
  };
  const callAll = () => Promise.all(Array.from({ length: CALLERS }, caller));
  const waiting = hasLine ? callAll() : undefined;
  await gate.usage({}); // It is answered after the callers' first attempts.
  assert.equal(served, 0, 'no line formed');
  await filling.refund();
  const startMs = performance.now();
  await (waiting ?? callAll());
  const rate = (1000 * CHARGES) / (performance.now() - startMs);
  assert.equal((await gate.usage({})).default.used, total, 'it did not count');
  await gate.close();
  return rate;
}

async function compare(redisPort) {
  const proxy = await startDelayingProxy(redisPort, 10);
  const client = await connectRedis(proxy.port);
  try {
    const missed = [];
    for (const [name, limit] of Object.entries(LIMITS)) {
      const measures = [true, false].map((hasLine) => () => rateOf(client, limit, hasLine));
      const [inLine, noLine] = await inTurns(5, measures);
      missed.push(
        ...report({
          title: `${CALLERS} callers of ${name} that has room, on a Redis 10 ms away`,
          unit: 'charges/s',
          values: { 'in a line': inLine, 'with no line': noLine },
          bounds: [{ against: 'with no line', atLeast: 0.5, aim: 0.9 }],
        }),
      );
    }
    return missed;
  } finally {
    client.disconnect();
    proxy.stop();
  }
}

module.exports = { run: () => withRedis(compare) };
