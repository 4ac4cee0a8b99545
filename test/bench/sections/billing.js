// The billing features: what they add inside Express, and their calls to the store.
const { once } = require('node:events');
const express = require('express');
const { memoryStore, quotagate, settle } = require('quotagate');
const { redisStore } = require('quotagate/redis');
const { LIMIT, openGate } = require('../fixtures/gates');
const { keyOf } = require('../fixtures/keys');
const { compareHolds } = require('../fixtures/store-scale');
const { compareInExpress } = require('../harness/added-time');
const { connectRedis, withRedis } = require('../harness/redis-server');
const { report } = require('../harness/report');
const { callsPerRequest } = require('../harness/store-calls');
const { inFreshProcesses } = require('../harness/workers');

const MONTH = { limit: LIMIT, per: 'month', key: keyOf };
const BILLED = { ...MONTH, keep: '400d' };
const CREDITS = { limit: LIMIT, per: 'lifetime', key: keyOf };
const CHAIN = {
  tokens: { ...BILLED, spillTo: 'promo' },
  promo: { ...CREDITS, spillTo: 'credits' },
  credits: CREDITS,
};

/** All but the last grant are soon spent, so each charge passes through them all. */
function grants(count) {
  const list = Array.from({ length: count }, (_, i) => ({
    id: `pack_${i}`,
    amount: i === count - 1 ? LIMIT : 1,
  }));
  return { tokens: { grants: () => list, key: keyOf } };
}

let lastId = 0;
const ONCE = { once: () => `${process.pid}-${++lastId}`, key: keyOf };

const settleOne = (req, _res, next) => settle(req, { tokens: 1 }).then(() => next());

const ROUTES = {
  'a plain month': [{ limits: { tokens: MONTH } }],
  'a billed month': [{ limits: { tokens: BILLED } }],
  'a chain of three': [{ limits: CHAIN }],
  '5 grants': [{ limits: grants(5) }],
  '50 grants': [{ limits: grants(50) }],
  'a month and once': [{ limits: { tokens: MONTH, repeats: ONCE } }],
  'cost and settle': [{ limits: { tokens: BILLED }, cost: 100 }, settleOne],
  'reserve and settle': [{ limits: { tokens: BILLED }, reserve: { tokens: 100 } }, settleOne],
  'reserve and settle on a chain': [{ limits: CHAIN, reserve: { tokens: 100 } }, settleOne],
  refundWhen: [
    { limits: { tokens: { ...MONTH, refundWhen: (_req, res) => res.statusCode >= 500 } } },
  ],
  'maxWait, with room': [{ limits: { tokens: MONTH }, maxWait: '2s' }],
};

const IN_ONE_CALL = ['a chain of three', '5 grants', 'a month and once'];

async function stackOf(name, where = {}) {
  const [options, ...handlers] = ROUTES[name];
  const store = where.redisPort ? {} : { store: memoryStore() };
  return [await openGate({ ...options, ...store }, where), ...handlers];
}

const contendersOf = (names) =>
  Object.fromEntries(
    names.map((name) => [
      name,
      { setUp: (where) => stackOf(name, where), counter: { header: 'X-Quota-Used', step: 1 } },
    ]),
  );

const comparisons = {
  'Billing in memory': { untilClose: true, contenders: contendersOf(Object.keys(ROUTES)) },
  'Billing on Redis': { onRedis: true, contenders: contendersOf(Object.keys(ROUTES).slice(0, -2)) },
};

const jobs = {
  async calls({ name, redisPort }) {
    const stack = await stackOf(name, { redisPort });
    return () => callsPerRequest(stack, redisPort);
  },
  waited:
    ({ name, redisPort }) =>
    () =>
      callsWaitedFor(name, redisPort),
};

/** The store calls that have been answered by the time that a response is finished. */
async function callsWaitedFor(name, redisPort) {
  const stack = await stackOf(name, { redisPort });
  let calls = 0;
  let atFinish;
  stack[0].on('storeCall', () => calls++);
  const app = express().use(stack, (_req, res) =>
    res.on('prefinish', () => (atFinish = calls)).json({}),
  );
  const server = app.listen(0, '127.0.0.1');
  await once(server, 'listening');
  await fetch(`http://127.0.0.1:${server.address().port}`, { headers: { 'X-Key': 'caller' } });
  server.close().closeAllConnections();
  await stack[0].close();
  return { calls: atFinish };
}

async function onRedis(redisPort) {
  const count = (job, name) =>
    inFreshProcesses(
      { file: __filename, name: job, options: { name, redisPort } },
      { processes: 1 },
    );
  const values = {};
  for (const name of IN_ONE_CALL) values[name] = (await count('calls', name)).calls;
  const { calls: waited } = await count('waited', 'reserve and settle on a chain');
  const client = await connectRedis(redisPort);
  return [
    ...report({
      title: 'Calls to Redis for a lone request',
      values: { ...values, 'reserve and settle, before the answer': waited },
      showRatios: false,
      bounds: [
        ...IN_ONE_CALL.map((what) => ({ what, value: values[what], atMost: 1 })),
        { what: 'reserving and settling', value: waited, atMost: 2 },
      ],
    }),
    ...(await compareHolds('Redis', redisStore(client)).finally(() => client.disconnect())),
  ];
}

async function pace() {
  const values = {};
  for (const limit of [20, 200]) {
    const gate = quotagate({
      limit,
      per: 'second',
      algorithm: 'token-bucket',
      burst: 1,
      key: () => 'all',
    });
    const startMs = performance.now();
    await Promise.all(
      Array.from({ length: 2 * limit + 1 }, () => gate.charge({}, { maxWait: '1m' })),
    );
    values[`${limit} a second, with a burst of 1`] = (2000 * limit) / (performance.now() - startMs);
  }
  return report({ title: 'Charges that wait', unit: 'a second', values, showRatios: false });
}

const run = async (only) => [
  ...(await compareInExpress(__filename, { only, timed: 1500 })),
  ...(only
    ? []
    : [
        ...(await withRedis(onRedis)),
        ...(await compareHolds('Memory', memoryStore())),
        ...(await pace()),
      ]),
];

module.exports = { comparisons, jobs, run };
