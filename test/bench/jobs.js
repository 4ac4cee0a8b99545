// One contender's process. A job sets up, and gives the function that runs one round.
const assert = require('node:assert');
const { once } = require('node:events');
const { openContender } = require('./contenders');
const { assertCounted, drive, keyFor, newRequest, plainly, throughExpress } = require('./drive');

function heapBytes() {
  global.gc();
  global.gc();
  return process.memoryUsage().heapUsed;
}

const jobs = {
  /** `count` requests over `keys` callers. */
  async cpu(job) {
    const { count, keys = 1000, callers, routes = 0 } = job;
    if (job.sendsAtOnce) global.setImmediate = process.nextTick;
    const table = Array.from({ length: routes }, (_, i) => [`GET /v1/thing${i}/:id`, { cost: 2 }]);
    const contender = await openContender(job, { routes: Object.fromEntries(table) });
    const handle = (job.express ? throughExpress : plainly)(contender.stack);
    const url = `/v1/thing${routes - 1}/7`;
    await drive(handle, keys, (i) => newRequest(keyFor(i), url), callers);
    const names = Array.from({ length: keys }, (_, i) => keyFor(i));
    let each = 1;
    return async () => {
      // A prime stride visits every key equally often, out of the order in which they are stored.
      const requestFor = (i) => newRequest(names[(i * 7919) % keys], url);
      const { last, ...times } = await drive(handle, count, requestFor, callers);
      each += count / keys;
      assertCounted(contender, last, each * (routes ? 2 : 1));
      return times;
    };
  },

  async heap(job) {
    const contender = await openContender(job);
    const handle = plainly(contender.stack);
    await drive(handle, 20_000, () => newRequest(keyFor(0)));
    return async () => {
      const before = heapBytes();
      await drive(handle, job.keys, (i) => newRequest(keyFor(i)));
      const bytes = (heapBytes() - before) / job.keys;
      assertCounted(contender, (await drive(handle, 1, () => newRequest(keyFor(0)))).last, 20_002);
      return { bytes };
    };
  },

  async windowEnd(job) {
    let nowMs = 0;
    const contender = await openContender(job, { now: () => nowMs });
    const handle = plainly(contender.stack);
    const requestAt = async (laterMs) => {
      nowMs += laterMs;
      return drive(handle, 1, () => newRequest(keyFor(0)));
    };
    return async () => {
      nowMs += 2 * 900_000 - (nowMs % 900_000);
      await drive(handle, job.keys, (i) => newRequest(keyFor(i)));
      const heldBytes = heapBytes();
      const ordinary = await requestAt(0);
      const [atEnd, atExpiry] = [await requestAt(900_000), await requestAt(60_000)];
      assertCounted(contender, atEnd.last, 1);
      return {
        ordinaryUs: ordinary.elapsedUs,
        slowestUs: Math.max(atEnd.elapsedUs, atExpiry.elapsedUs),
        heldMb: heldBytes / 2 ** 20,
        leftMb: heapBytes() / 2 ** 20,
      };
    };
  },

  /** Serves until it is ended. A round gives the port; the load comes from the parent. */
  async http(job) {
    const contender = await openContender(job);
    const app = require('express')();
    for (const middleware of contender.stack) app.use(middleware);
    app.get('/', (_req, res) => res.json({ ok: true }));
    app.get('/used', (req, res) => res.json(contender.usedBy?.(req) ?? []));
    const server = app.listen(0, '127.0.0.1');
    await once(server, 'listening');
    return async () => ({ port: server.address().port });
  },

  async json({ contender, count, combined }) {
    const { body, plain } = require('./document');
    const schema = combined ? { allOf: [plain] } : plain;
    let stack;
    if (contender === 'quotagate') {
      stack = [require('quotagate').validate({ body: schema })];
    } else {
      const validate = new (require('ajv'))().compile(schema);
      const check = (req, _res, next) =>
        next(validate(req.body) ? undefined : new Error('invalid'));
      stack = [require('express').json(), check];
    }
    const post = () => {
      const req = newRequest('key');
      req.method = 'POST';
      req.headers = { 'content-type': 'application/json', 'content-length': `${body.length}` };
      req.push(body);
      req.push(null);
      req.complete = true;
      return req;
    };
    return async () => {
      const { last, ...times } = await drive(plainly(stack), count, post);
      assert.equal(last.body.items.length, JSON.parse(body).items.length);
      return times;
    };
  },

  async load() {
    const hasAjv = () => Object.keys(require.cache).some((file) => /[\\/]ajv[\\/]/.test(file));
    const startMs = performance.now();
    const gate = require('quotagate').quotagate({ limit: 1, per: 'minute' });
    const loadedMs = performance.now();
    assert(!hasAjv(), 'ajv was loaded before it was needed');
    gate.route({ schema: { body: { type: 'object' } } });
    const times = { plainMs: loadedMs - startMs, schemaMs: performance.now() - loadedMs };
    assert(hasAjv());
    return async () => times;
  },
};

const job = JSON.parse(process.argv[2]);
jobs[job.job](job).then((round) => {
  process.on('message', async () => process.send(await round()));
  process.on('disconnect', () => process.exit());
  process.send('ready');
});
