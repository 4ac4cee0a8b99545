// Requests a second over 64 connections, with three limits, as a share of bare Express's.
const assert = require('node:assert');
const { LIMIT } = require('../fixtures/gates');
const { keyFor } = require('../fixtures/keys');
const { byName, openLimiter } = require('../fixtures/limiters');
const { connect, numberIn, requestText, serve, statusOf } = require('../harness/connection');
const { mapValues, median } = require('../harness/numbers');
const { withRedis } = require('../harness/redis-server');
const { oneByOne, reportSamples } = require('../harness/samples');
const { interleave } = require('../harness/workers');

const SERVERS = ['none', 'quotagate', 'express-rate-limit', 'rate-limiter-flexible'];
const CALLERS = 64;
const REQUESTS_EACH = 100;
const SCHEDULE = { rounds: 3 };

const jobs = {
  /** Serves until it is ended. A round gives the port; the load comes from the parent. */
  async server(options) {
    const stack = await openLimiter(options);
    const app = require('express')();
    for (const middleware of stack) app.use(middleware);
    const { port } = await serve(app.get('/', (_req, res) => res.json({ ok: true })));
    return () => ({ port, isLimited: stack.length > 0 });
  },
};

async function flood(worker, round) {
  const { port, isLimited } = await worker.round();
  async function call(_, caller) {
    const connection = await connect(port);
    const request = requestText({ headers: { 'X-Key': keyFor(round * CALLERS + caller) } });
    let response;
    for (let i = 0; i < REQUESTS_EACH; i++) {
      response = await connection.send(request);
      assert.equal(statusOf(response), 200, response);
    }
    connection.close();
    if (!isLimited) return;
    const used = LIMIT - numberIn(response, 'X-RateLimit-Remaining');
    assert.equal(used, REQUESTS_EACH, 'it did not count each request');
  }
  const startMs = performance.now();
  await Promise.all(Array.from({ length: CALLERS }, call));
  return { perSec: (1000 * CALLERS * REQUESTS_EACH) / (performance.now() - startMs) };
}

function compare({ title, redisPort, bounds }) {
  const jobFor = (limiter) => ({
    file: __filename,
    name: 'server',
    options: { limiter, limits: 3, redisPort },
  });
  const barePerSec = [];
  async function takeOne(isFirst) {
    const servers = byName(isFirst ? SERVERS : ['none', 'quotagate'], jobFor);
    const { none, ...results } = await interleave(servers, { ...SCHEDULE, runRound: flood });
    barePerSec.push(none.perSec);
    return mapValues(results, ({ perSec }) => perSec / none.perSec);
  }
  const note = () => `bare Express serves ${Math.round(median(barePerSec))} a second`;
  return reportSamples({ title, take: oneByOne(takeOne), note, bounds });
}

const run = async () => [
  ...(await compare({ title: 'Throughput with three limits in memory' })),
  ...(await withRedis((redisPort) =>
    compare({
      title: 'Throughput with three limits on Redis',
      redisPort,
      bounds: [{ what: "quotagate's share", of: (it) => it.quotagate, atLeast: 0.67, aim: 0.8 }],
    }),
  )),
];

module.exports = { jobs, run };
