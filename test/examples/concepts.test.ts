// What the README's examples and docs/concepts.md say.
import express from 'express';
import { memoryStore, quotagate, refund, settle, uncounted } from 'quotagate';
import { catchWarnings, clockAt, listen, showError, statuses, tally, until } from '../support/http';
import { runRecipe } from '../support/recipes';

const key = (req) => req.headers['x-key'];
const ANN = { headers: { 'x-key': 'ann' } };
const ok = (_req, res) => res.end();
const LIMITS = { rate: { limit: 10, per: 'minute' }, daily: { limit: 3, per: 'day' } };

const gateWith = (options = {}) =>
  quotagate({ key, limits: LIMITS, now: clockAt().now, ...options } as any);

/** Serves the app that `mount` fills, and gives a function that calls it as ann. */
async function start(mount) {
  const app = express();
  mount(app);
  const api = await listen(app.use(showError));
  return Object.assign((path = '/') => api.get(path).set(ANN.headers), { api });
}

async function usedIn(gate) {
  return Object.values(await gate.usage(ANN)).map(({ used }: any) => used);
}

test("the README's second example gives each API key a rate and a daily quota", async () => {
  const clock = clockAt();
  jest.spyOn(Date, 'now').mockImplementation(clock.now);
  const app = express();
  const authenticate = (req, _res, next) => {
    req.apiKey = { id: key(req) };
    next();
  };
  const scope = { app, authenticate, quotagate };
  const gate = await runRecipe('../README.md', 'A rate and a daily quota', scope, 'gate');
  const api = await listen(app.use(ok));
  const get = (id) => api.get('/').set('X-Key', id);

  expect(tally(await statuses(61, () => get('ann')))).toEqual({ 200: 60, 429: 1 });
  await get('bob').expect(200).expect('X-RateLimit-Remaining', '59').expect('X-Quota-Used', '1');

  clock.ms += 60_000;
  await gate.charge({ apiKey: { id: 'ann' } }, { cost: { daily: 939 } });
  await get('ann').expect(200).expect('X-Quota-Used', '1000');
  expect((await get('ann')).body).toMatchObject({
    error: 'daily_quota_exceeded',
    reset: '2027-01-02T00:00:00Z',
  });
});

describe('the way of a request', () => {
  test('the checks come in order, and their refusals are free', async () => {
    const gate = gateWith({
      maxUrl: 20,
      maxBody: 10,
      schema: { body: { type: 'array' } },
      stages: [(_req, res) => res.sendStatus(403)],
    });
    const { api } = await start((app) => app.use(gate, ok));
    const post = (path, body) => api.post(path).set(ANN.headers).send(body);

    await post(`/${'a'.repeat(20)}`, { long: 'enough' }).expect(414);
    await post('/', { long: 'enough' }).expect(413);
    await post('/', {}).expect(422);
    await post('/', []).expect(403);
    expect(await usedIn(gate)).toEqual([0, 0]);
  });

  test('a request pays all of its limits or none, even for a 500', async () => {
    const gate = gateWith();
    const get = await start((app) => app.use(gate, (_req, res) => res.sendStatus(500)));
    expect(await statuses(4, () => get())).toEqual([500, 500, 500, 429]);
    expect(await usedIn(gate)).toEqual([3, 3]);
  });

  test('a request counts if the client hangs up', async () => {
    const gate = gateWith();
    const decided = jest.fn();
    gate.on('decided', decided);
    const get = await start((app) => app.use(gate, (req) => req.socket.destroy()));
    await expect(get()).rejects.toThrow();
    await until(() => decided.mock.calls.length > 0);
    expect(await usedIn(gate)).toEqual([1, 1]);
  });

  test('one gate charges once, and two gates both apply', async () => {
    const [first, second] = [gateWith(), gateWith({ cost: 2 })];
    const get = await start((app) => app.use(first, first, second, ok));
    expect(await statuses(2, () => get())).toEqual([200, 429]);
    expect([await usedIn(first), await usedIn(second)]).toEqual([
      [2, 2],
      [2, 2],
    ]);
  });
});

describe('rates, quotas and billed limits', () => {
  test.each([
    ['23h', 'x-ratelimit-limit', 'x-quota-limit', { error: 'rate_limited' }, []],
    [
      'day',
      'x-quota-limit',
      'x-ratelimit-limit',
      { error: 'daily_quota_exceeded', used: 5 },
      [80, 100],
    ],
  ])(
    'per: %p decides the headers, the refusal and the events',
    async (per, sent, absent, refusal, marks) => {
      const gate = gateWith({ limits: { calls: { limit: 5, per } } });
      const percents = [];
      gate.on('threshold', ({ percent }) => percents.push(percent));
      const get = await start((app) => app.use(gate, ok));
      await statuses(5, () => get());

      const { headers, body } = await get().expect(429);
      expect([headers[sent], headers[absent]]).toEqual(['5', undefined]);
      expect(body).toMatchObject(refusal);
      expect(percents).toEqual(marks);
    },
  );

  test.each([
    ['keep', { limit: 5, per: 'day', keep: '7d' }],
    ['overage', { limit: 5, per: 'day', overage: 5 }],
    ['grants', { grants: () => [{ id: 'pack', amount: 5 }] }],
    ['a lifetime', { limit: 5, per: 'lifetime' }],
  ])('a limit with %s needs a store, and gives 503 when that is full', async (_name, calls) => {
    catchWarnings();
    expect(() => gateWith({ limits: { calls } })).toThrow(/store/);

    const gate = gateWith({ limits: { calls }, store: memoryStore({ maxKeys: 1 }) });
    expect((await gate.charge(ANN)).ok).toBe(true);
    expect((await gate.charge({ headers: { 'x-key': 'bob' } })).refusal.status).toBe(503);
  });

  test('a billed period records how much was included', async () => {
    const calls = { limit: () => 5, per: 'day', overage: 5 };
    const gate = gateWith({ limits: { calls }, store: memoryStore() });
    await gate.charge(ANN, { cost: 7 });
    const rows = [];
    for await (const row of gate.list('calls')) rows.push(row);
    expect(rows).toMatchObject([{ used: 7, limit: 5, overage: 2 }]);
  });
});

describe('charging less or nothing', () => {
  test('skip needs no key and sends no headers, but checks sizes and schemas', async () => {
    const gate = gateWith({ skip: true, maxBody: 10, schema: { body: { type: 'array' } } });
    const { api } = await start((app) => app.use(gate, ok));
    const { headers } = await api.post('/').send([]).expect(200);
    expect(Object.keys(headers).filter((name) => /quota|ratelimit/.test(name))).toEqual([]);
    await api.post('/').send({ long: 'enough' }).expect(413);
    await api.post('/').send({}).expect(422);
    await api.post('/').set(ANN.headers).send([]).expect(200);
    expect(await usedIn(gate)).toEqual([0, 0]);
  });

  test('cost: 0 passes a spent limit with headers, but needs a key and a slot', async () => {
    const gate = gateWith({ limits: { ...LIMITS, slots: { concurrent: 1 } }, cost: 0 });
    const get = await start((app) => app.use(gate, ok));
    const job = await gate.charge(ANN, { cost: 3 });
    expect((await get()).body.error).toBe('too_many_concurrent');
    await job.release();

    await get().expect(200).expect('X-Quota-Used', '3');
    expect((await get.api.get('/')).body.fault).toBe('QUOTAGATE_NO_KEY');
  });

  test.each([
    ['answers', (_req, res) => res.sendStatus(403), 0],
    ['passes an error', (_req, _res, next) => next(new Error('no scope')), 0],
    ['lets the request through', (_req, _res, next) => next(), 1],
  ])('uncounted, around middleware that %s', async (_name, check, used) => {
    const gate = gateWith();
    const get = await start((app) => app.use(gate, uncounted(check), ok));
    await get();
    expect(await usedIn(gate)).toEqual([used, used]);
  });

  test('refund hands back every limit of every gate', async () => {
    const [first, second] = [gateWith(), gateWith()];
    const get = await start((app) =>
      app.use(first, second, (req, res) => refund(req).then(() => res.end())),
    );
    await get().expect(200);
    expect([...(await usedIn(first)), ...(await usedIn(second))]).toEqual([0, 0, 0, 0]);
  });

  test('refundWhen hands back only its own limit', async () => {
    const daily = { ...LIMITS.daily, refundWhen: (_req, res) => res.statusCode >= 500 };
    const gate = gateWith({ limits: { ...LIMITS, daily } });
    const get = await start((app) =>
      app.get('/:status', gate, (req, res) => res.sendStatus(Number(req.params.status))),
    );
    await get('/500');
    await get('/200');
    expect(await usedIn(gate)).toEqual([2, 1]);
  });

  test.each([0, 12])('settle sets the named limit to %d', async (daily) => {
    const gate = gateWith();
    const get = await start((app) =>
      app.use(gate, (req, res) => settle(req, { daily }).then(() => res.end())),
    );
    await get().expect(200);
    expect(await usedIn(gate)).toEqual([1, daily]);
  });
});

describe('routes or gate.route()', () => {
  test('app.use(gate) guards every request, by the table', async () => {
    const gate = gateWith({ routes: { '/listed': { cost: 2 } } });
    const get = await start((app) => app.use(gate).get(['/listed', '/other'], ok));
    await get('/listed').expect('X-Quota-Used', '2');
    await get('/other').expect('X-Quota-Used', '3');
  });

  test('gate.route() guards only its route, by the defaults and not the table', async () => {
    const gate = gateWith({ cost: 2, routes: { '/listed': { cost: 3 } } });
    const get = await start((app) => app.get('/listed', gate.route({}), ok).get('/other', ok));
    await get('/listed').expect(200);
    await get('/other').expect(200);
    expect(await usedIn(gate)).toEqual([2, 2]);
  });

  test.each([
    [{ schema: { body: { type: 'object' } } }, 422, 0],
    [{ stages: [(_req, res) => res.sendStatus(403)] }, 403, 0],
    [{ maxBody: 1 }, 413, 0],
    [{ cost: 2 }, 200, 2],
    [{ reserve: { daily: 3 } }, 200, 0],
    [{ bucket: 'other' }, 'QUOTAGATE_TOO_LATE', 0],
    [{ skip: true }, 'QUOTAGATE_TOO_LATE', 0],
    [{ maxWait: '1s' }, 'QUOTAGATE_TOO_LATE', 0],
    [{ maxBody: '1mb' }, 'QUOTAGATE_TOO_LATE', 0],
  ])('after app.use(gate), gate.route(%j) gives %s', async (settings, result, used) => {
    catchWarnings();
    const buckets = { main: ['rate', 'daily'], other: ['rate'] };
    const gate = gateWith({ buckets, bucket: 'main', maxBody: '1kb' });
    const { api } = await start((app) => app.use(gate).post('/', gate.route(settings as any), ok));
    const { status, body } = await api.post('/').set(ANN.headers).send([]);
    expect(body.fault ?? status).toBe(result);
    expect((await gate.usage(ANN)).daily.used).toBe(used);
  });
});
