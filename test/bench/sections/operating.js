// gate.list in memory and on Redis, and what overrides cost a request. The SQL sections list too.
const assert = require('node:assert');
const { memoryStore } = require('quotagate');
const { dashboard } = require('quotagate/dashboard');
const { redisStore } = require('quotagate/redis');
const { clockFromMidnight, LIMIT, manyLimits, openGate } = require('../fixtures/gates');
const { keyFor, keyOf } = require('../fixtures/keys');
const { compareTop, countOf, gateOn, MANY_KEYS, PREFIX } = require('../fixtures/store-scale');
const { compareInExpress } = require('../harness/added-time');
const { connectRedis, withRedis } = require('../harness/redis-server');

const idOf = (i) => `acct_${MANY_KEYS + i}`;

/** With `overrides`, 10,000 are in force, and every caller has one on each limit. */
const gateWith = (count, overrides) => ({
  async setUp() {
    const limits = manyLimits(count, { key: keyOf });
    const gate = await openGate({ limits, overrides, now: clockFromMidnight() });
    for (let i = 0; overrides && i < 10_000; i++) {
      await gate.override(`limit${i % count}`, keyFor(Math.floor(i / count)), {
        limit: LIMIT,
        for: 'day',
      });
    }
    return [gate];
  },
});

const comparisons = Object.fromEntries(
  [1, 10].map((count) => [
    `10,000 overrides, ${count === 1 ? 'one limit' : 'ten limits'}`,
    {
      keys: 1000,
      contenders: { with: gateWith(count, true), without: gateWith(count, false) },
      bounds: [
        {
          what: 'the µs added for each limit',
          of: (us) => (us.with - us.without) / count,
          ...(count === 1 ? { atMost: 2.6, aim: 1 } : { atMost: 1 }),
        },
      ],
    },
  ]),
);

const watched = (isMounted) => ({
  async setUp() {
    const gate = await openGate({ limits: manyLimits(3, { key: keyOf }) });
    if (isMounted) dashboard(gate, { authorize: () => false });
    return [gate];
  },
});

comparisons['Three limits under a dashboard'] = {
  keys: 1000,
  untilClose: true,
  contenders: { with: watched(true), without: watched(false) },
};

async function listInMemory() {
  const gate = gateOn(memoryStore());
  const counts = new Map();
  for (let i = 1; i <= MANY_KEYS; i++) {
    await gate.charge({ key: idOf(i) }, { cost: countOf(i) });
    counts.set(idOf(i), countOf(i));
  }
  function bareScan() {
    let seen = 0;
    for (const [key, count] of counts) if (count > 0 && key) seen++;
    assert.equal(seen, MANY_KEYS);
  }
  return compareTop('Memory', gate, bareScan, 9);
}

async function listOnRedis(port) {
  const client = await connectRedis(port);
  for (let first = 1; first <= MANY_KEYS; first += 10_000) {
    const numbers = Array.from({ length: 10_000 }, (_, i) => first + i);
    await client.mset(numbers.flatMap((i) => [`quotagate:${PREFIX}${idOf(i)}`, countOf(i)]));
  }
  async function bareScan() {
    let seen = 0;
    for await (const keys of client.scanStream({ match: `quotagate:${PREFIX}*`, count: 1000 })) {
      if (keys.length > 0) seen += (await client.mget(keys)).length;
    }
    assert(seen >= MANY_KEYS, 'it did not scan');
  }
  const bound = { atMost: 1.78, aim: 1.5 };
  return compareTop('Redis', gateOn(redisStore(client)), bareScan, 3, bound).finally(() =>
    client.disconnect(),
  );
}

const run = async (only) => [
  ...(await compareInExpress(__filename, { only, timed: 1500 })),
  ...(only ? [] : [...(await withRedis(listOnRedis)), ...(await listInMemory())]),
];

module.exports = { comparisons, run };
