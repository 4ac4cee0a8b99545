import compression from 'compression';
import {
  limitBody,
  limitUrl,
  meter,
  quotagate,
  quotaHeaders,
  refuse,
  selectBucket,
  uncounted,
  validate,
} from 'quotagate';
import { mapStore } from '../../docs/examples/map-store';
import {
  CHUNKED,
  clockAt,
  expresses,
  frameworks,
  listen,
  rawRequest,
  send,
  serve,
  showError,
  statuses,
  until,
} from '../support/http';

const { now } = clockAt();
const daily = { limit: 5, per: 'day', key: () => 'a', now };
const NOT_YOURS = { status: 403, error: 'not_owner', message: 'Not yours.' };
const turnAway = (req, res, next) => refuse(req, res, next, NOT_YOURS);
const usedIn = async (gate) => (await gate.usage({})).default.used;

/** A store that answers in a later turn, as a shared one does, and notes each call's costs. */
function slowStore(calls = []) {
  const store = mapStore();
  const slow = (method) => async (counters, nowMs) => {
    calls.push(`${method} ${counters.map(({ cost }) => cost)}`);
    await new Promise(setImmediate);
    return store[method](counters, nowMs);
  };
  const methods = ['charge', 'refund', 'read', 'reset'];
  return { name: 'api', store: Object.fromEntries(methods.map((name) => [name, slow(name)])) };
}

describe.each(frameworks)("the app's stages on %s", (_name, framework) => {
  test("run after the schema and before the charge, the gate's and then the route's", async () => {
    const seen = [];
    const note = (name) => async (req, _res, next) => {
      seen.push(`${name} ${req.body.n} ${await usedIn(gate)}`);
      next();
    };
    const schema = { body: { type: 'object', properties: { n: { type: 'integer' } } } };
    const gate = quotagate({
      ...daily,
      stages: [note('gate')],
      routes: { 'POST /': { schema, stages: [note('route')] } },
    });
    const api = await serve(framework, gate, gate.route({ stages: [note('late')] }));
    await api.post('/').send({ n: 'x' }).expect(422);
    await api.post('/').send({ n: 7 }).expect(200).expect('X-Quota-Used', '1');
    expect(seen).toEqual(['gate 7 0', 'route 7 0', 'late 7 1']);
  });

  describe.each([
    ['in the gate', (stage) => [quotagate({ ...daily, ...slowStore(), stages: [stage] })]],
    [
      'in a route after the gate',
      (stage) => {
        const gate = quotagate({ ...daily, ...slowStore() });
        return [gate, gate.route({ stages: [stage] })];
      },
    ],
  ])('%s', (_where, mount) => {
    test.each([
      ['refuses', turnAway, 403],
      ['refuses later', (...args) => setTimeout(turnAway, 1, ...args), 403],
      ['answers', (_req, res) => send(res, 401, {}), 401],
      ['passes an error', (_req, _res, next) => next(new Error('no')), 500],
      ['throws', () => JSON.parse('{'), 500],
      ['rejects', () => Promise.reject(), 500],
    ])('one that %s costs nothing', async (_how, stage, status) => {
      const stages = mount(stage);
      const api = await serve(framework, ...stages);
      await api.get('/').expect(status);
      expect([await usedIn(stages[0]), api.handled]).toEqual([0, 0]);
    });

    test('one that calls next twice gets one charge and one handler', async () => {
      const stages = mount((_req, _res, next) => (next(), next()));
      const api = await serve(framework, ...stages);
      await api.get('/').expect(200);
      expect([await usedIn(stages[0]), api.handled]).toEqual([1, 1]);
    });
  });

  test.each([
    ['in a stage', (options) => [quotagate({ ...options, stages: [turnAway] })]],
    ['in a handler', (options) => [quotagate(options), turnAway]],
  ])('refuse %s answers as a built-in stage does', async (_where, mount) => {
    const stages = mount({ ...daily, message: ({ error }) => `Hayır: ${error}` });
    const events = [];
    stages[0].on('refused', ({ refusal }) => events.push(refusal.error));
    await (
      await serve(framework, ...stages)
    )
      .get('/')
      .set('X-Request-Id', 'abc')
      .expect(403, { error: 'not_owner', message: 'Hayır: not_owner', request_id: 'abc' })
      .expect('X-Quota-Used', '0')
      .expect('Cache-Control', 'no-store');
    expect(events).toEqual(['not_owner']);

    const onRefuse = (refusal, _req, res) => send(res, 418, { why: refusal.error });
    await (
      await serve(framework, ...mount({ ...daily, onRefuse }))
    )
      .get('/')
      .expect(418, { why: 'not_owner' });
  });

  test('refuse needs no gate, sends Retry-After, and rejects a status that is no refusal', async () => {
    const api = await serve(framework, (req, res, next) =>
      refuse(req, res, next, {
        ...NOT_YOURS,
        status: Number(req.url.slice(1)),
        retry_after_sec: 9,
      }),
    );
    await api.get('/409').expect(409).expect('Retry-After', '9');
    expect((await api.get('/200').expect(500)).body.fault).toBe('QUOTAGATE_BAD_OPTION');
  });

  test('selectBucket before a gate is obeyed, by that gate alone', async () => {
    const options = {
      limits: { a: { limit: 1, per: 'minute' }, b: { limit: 9, per: 'minute' } },
      buckets: { a: ['a'], b: ['b'] },
      bucket: 'a',
      now,
    };
    const gate = quotagate(options);
    const ceiling = gate.ceiling({ name: 'flood', limit: 99, per: 'minute' });
    const api = await serve(framework, selectBucket('b'), ceiling, gate);
    await api.get('/').expect('X-RateLimit-Bucket', 'b');
    const two = await serve(framework, selectBucket('b'), quotagate(options), quotagate(options));
    expect(await statuses(2, () => two.get('/'))).toEqual([200, 429]);
  });

  test('a late cost moves only the difference', async () => {
    const calls = [];
    const gate = quotagate({ ...daily, ...slowStore(calls), limit: 100, cost: 5 });
    const api = await serve(
      framework,
      gate,
      gate.route({ cost: (req) => Number(req.url.slice(1)) }),
    );
    for (const cost of [8, 5, 3]) await api.get(`/${cost}`).expect(200);
    expect(calls).toEqual(['charge 5', 'charge 3', 'charge 5', 'charge 5', 'refund 2']);
    expect(await usedIn(gate)).toBe(16);
  });

  test.each([
    ['does not fit', { cost: 5 }, 'daily_quota_exceeded'],
    ['is too costly', { cost: () => 6 }, 'cost_exceeds_limit'],
    ['is wrong', { cost: () => -1 }, 'QUOTAGATE_BAD_COST'],
    ['refuses', { stages: [turnAway] }, 'not_owner'],
  ])(
    'a route that %s once the answer has begun is an error, and the charge stands',
    async (_what, settings, code) => {
      const gate = quotagate(daily);
      await gate.charge({});
      const api = await serve(
        framework,
        gate,
        (_req, res, next) => (res.write('begun '), next()),
        gate.route(settings),
        // eslint-disable-next-line @typescript-eslint/no-unused-vars
        (error, _req, res, _next) => res.end(error.code ?? error.error),
      );
      await api.get('/').expect(200, `begun ${code}`);
      expect(await usedIn(gate)).toBe(2);
    },
  );

  test.each([
    ['a key', (wait) => [meter({ ...daily, limit: 1, key: () => wait().then(() => 'a') })]],
    [
      'other middleware',
      (wait) => [(_req, _res, next) => wait().then(() => next()), meter({ ...daily, limit: 1 })],
    ],
  ])(
    'an upload that overflows while %s waits is free, and reaches no handler',
    async (_who, mount) => {
      let release;
      const released = new Promise((resolve) => (release = resolve));
      let request;
      const api = await serve(
        framework,
        (req, _res, next) => ((request = req), next()),
        limitBody({ maxUpload: 10 }),
        ...mount(() => released),
      );
      const raw = await rawRequest(api, 'POST /', CHUNKED);
      await until(() => request);
      const { bytesRead } = request.socket;
      raw.chunk('x'.repeat(11));
      await until(() => request.socket.bytesRead > bytesRead);
      release();
      expect([(await raw.answer()).status, api.handled]).toEqual([413, 0]);
      await api.get('/').expect(200);
    },
  );

  test.each([0, 2, 5000])(
    '%d bytes behind uncounted are sent as they are without it',
    async (bytes) => {
      const answer = (_req, res) => {
        res.statusCode = 403;
        res.setHeader('Content-Type', 'text/plain');
        res.end('x'.repeat(bytes));
      };
      const headersOf = async (...stages) => {
        const api = await serve(
          framework,
          quotagate({ ...daily, ...slowStore(), headers: false }),
          ...stages,
        );
        return { ...(await api.get('/').expect(403, 'x'.repeat(bytes))).headers, date: '' } as any;
      };
      expect(await headersOf(uncounted(answer))).toEqual(await headersOf(answer));
      const compressed = await headersOf(compression(), uncounted(answer));
      expect(compressed['content-encoding']).toBe(bytes > 1024 ? 'gzip' : undefined);
    },
  );

  test('a gate among its own stages is an error, and charges nothing', async () => {
    const gate = quotagate(daily);
    const api = await serve(framework, gate.route({ stages: [gate.route({ cost: 2 })] }));
    expect((await api.get('/').expect(500)).body.fault).toBe('QUOTAGATE_BAD_ORDER');
    expect(await usedIn(gate)).toBe(0);
  });

  test('a ceiling takes skip', async () => {
    const skip = (req) => req.url === '/inside';
    const api = await serve(
      framework,
      quotagate(daily).ceiling({ name: 'flood', limit: 1, per: 'day', skip }),
    );
    expect(await statuses(4, (i) => api.get(i % 2 ? '/inside' : '/'))).toEqual([
      200, 200, 429, 200,
    ]);
  });
});

describe.each(expresses)('on %s', (_name, express) => {
  test.each(['route', 'router'])(
    "a stage's next(%p) is obeyed, and misses no charge",
    async (jump) => {
      const gate = quotagate({ ...daily, limit: 1 });
      const route = gate.route({ stages: [(_req, _res, next) => next(jump)] });
      const app = express()
        .use(express.Router().get('/', route, (_req, res) => res.send('first')))
        .use((_req, res) => res.send('second'), showError);
      const api = await listen(app);
      await api.get('/').expect(200, 'second');
      await api.get('/').expect(429);
    },
  );
});

test.each([
  [
    'a gate',
    quotagate({ ...daily, skip: () => false, bucket: () => 'default', schema: { query: {} } }),
  ],
  ["a gate with the app's stage", quotagate({ ...daily, stages: [(_req, _res, next) => next()] })],
  [
    'a refusal',
    quotagate({ ...daily, limit: 0, onRefuse: (refusal, _req, _res, next) => next(refusal) }),
  ],
  ['meter', meter(daily)],
  ['limitUrl', limitUrl()],
  ['limitBody', limitBody({ maxUpload: 5 })],
  ['validate', validate({ query: {}, params: {} })],
  ['selectBucket', selectBucket(() => 'a')],
  ['quotaHeaders', quotaHeaders()],
  ['uncounted', uncounted((_req, _res, next) => next())],
])('a next that throws is called once by %s, and the throw comes through', async (_what, stage) => {
  const next = jest.fn(() => JSON.parse('{'));
  const api = await listen((req, res) => {
    try {
      stage(req, res, next);
    } catch (error) {
      res.write(error.name);
    }
    res.end();
  });
  expect([(await api.get('/')).text, next.mock.calls.length]).toEqual(['SyntaxError', 1]);
});

test.each([[() => {}], [[1]], [[(_error, _req, _res, next) => next()]]])(
  'stages: %p throws at set-up',
  (stages) => {
    expect(() => quotagate({ ...daily, stages })).toThrow(/stages must be a list of/);
  },
);
