import fc from 'fast-check';
import methodOverride from 'method-override';
import { match } from 'path-to-regexp';
import { quotagate, refund } from 'quotagate';
import {
  clockAt,
  expresses,
  frameworks,
  listen,
  rawRequest,
  send,
  serve,
  statuses,
} from '../support/http';

const { now } = clockAt();
const base = {
  limits: { main: { limit: 10, per: 'day' }, strict: { limit: 100, per: 'minute' } },
  buckets: { main: ['main'], strict: ['strict'] },
  bucket: 'main',
  now,
};

async function bucketOf(api, line) {
  const raw = await rawRequest(api, line, { Connection: 'close' });
  await raw.closed;
  return `${raw.received.slice(9, 12)} ${/X-RateLimit-Bucket: (\w+)/.exec(raw.received)?.[1]}`;
}

describe.each(frameworks)('the route table on %s', (_name, framework) => {
  test('the first match wins, by method and path', async () => {
    const routes = {
      'POST /pages/new': { skip: true },
      '/pages/:id': { bucket: 'strict' },
      'get /files{/*rest}': { bucket: 'strict' },
    };
    const api = await serve(framework, quotagate({ ...base, routes }));
    const lines = [
      'POST /pages/new',
      'GET /pages/new',
      'PUT /pages/1',
      'GET /pages',
      'GET /files',
      'GET /files/a/b',
      'PUT /files',
      'OPTIONS *',
    ];
    const seen = await Promise.all(lines.map((line) => bucketOf(api, line)));
    expect(seen.slice(0, 7)).toEqual([
      '200 undefined',
      '200 strict',
      '200 strict',
      '200 main',
      '200 strict',
      '200 strict',
      '200 main',
    ]);
    expect(seen[7]).not.toMatch(/^500/);
  });

  test('paths are relative to where the gate is mounted', async () => {
    const app = framework();
    app.use(
      '/v1',
      quotagate({ ...base, routes: { '/token': { bucket: 'strict' }, '/': { skip: true } } }),
    );
    app.use((_req, res) => res.end());
    const api = await listen(app);
    expect([await bucketOf(api, 'GET /v1/token'), await bucketOf(api, 'GET /v1')]).toEqual([
      '200 strict',
      '200 undefined',
    ]);
  });

  test('a mounted gate tries the whole path where the relative one finds nothing', async () => {
    const routes = {
      'POST /api/pets': { cost: 2 },
      '/api/owners/:n': { cost: (req) => Number(req.params.n) },
      '/api/both': { cost: 4 },
      '/both': { cost: 5 },
      '/:id': { skip: true },
    };
    const used = async (table, method, path) => {
      const app = framework().use('/api', quotagate({ ...base, routes: table }));
      const api = await listen(app.use((_req, res) => res.end()));
      return (await api[method](path)).headers['x-quota-used'];
    };
    const named = { ...routes };
    delete named['/:id'];
    expect(await used(named, 'post', '/api/pets')).toBe('2');
    expect(await used(named, 'post', '/API/pets/?a')).toBe('2');
    expect(await used(named, 'get', '/api/owners/3')).toBe('3');
    expect(await used(named, 'get', '/api/both')).toBe('5');
    expect(await used({ '/:id': routes['/:id'] }, 'get', '/api')).toBe('1');
  });

  test('an entry holds for the method that method-override gives, if that comes first', async () => {
    const gate = quotagate({ ...base, routes: { 'DELETE /pets/:id': { cost: 5 } } });
    const api = await serve(framework, methodOverride(), gate);
    await api.post('/pets/1').set('X-HTTP-Method-Override', 'DELETE').expect('X-Quota-Used', '5');
  });

  test('a route inherits the defaults, and its own settings replace them', async () => {
    const routes = { '/upload': { maxUpload: 100 }, '/dear': { cost: 5 }, '/free': { skip: true } };
    const api = await serve(
      framework,
      quotagate({ ...base, cost: 2, maxBody: 10, schema: { body: { type: 'array' } }, routes }),
    );
    await api.post('/upload').send('x'.repeat(100)).expect(200).expect('X-Quota-Used', '2');
    await api.post('/dear').send([]).expect('X-Quota-Used', '7');
    await api.post('/dear').send(Array(20).fill(0)).expect(413);
    await api.post('/free').send({}).expect(422);
  });

  test("callbacks see the path's values", async () => {
    const api = await serve(
      framework,
      quotagate({ ...base, routes: { '/copies/:n': { cost: (req) => Number(req.params.n) } } }),
    );
    await api.get('/copies/4').expect('X-Quota-Used', '4');
  });
});

describe.each(expresses)('spellings on %s', (_name, express) => {
  test('none that Express routes slips past the table', async () => {
    const app = express().use(
      quotagate({ ...base, routes: { 'GET /v1/token/': { bucket: 'strict' } } }),
    );
    const api = await listen(
      app.use(
        '/v1',
        express.Router().get('/token', (_req, res) => res.end()),
      ),
    );
    const paths = [
      '/v1/token',
      '/V1/Token',
      '/v1/token/',
      '/v1/token?a=1',
      '/v1/token#a',
      'http://test/v1/token',
    ];
    for (const line of [...paths.map((path) => `GET ${path}`), 'HEAD /v1/token']) {
      expect(await bucketOf(api, line)).toBe('200 strict');
    }
    for (const path of [
      '/v1//token',
      '/v1/token//',
      '//v1/token',
      '/v1/%74oken',
      '/v1\\token#',
      '/v1/./token',
      '/v1/token;a',
    ]) {
      expect(await bucketOf(api, `GET ${path}`)).toMatch(/^40[04]|strict$/);
    }
  });
});

describe('an entry', () => {
  const setUp = (keys) => () =>
    quotagate({ ...base, routes: Object.fromEntries(keys.map((key) => [key, {}])) });

  test.each([
    [['PUT /pets/{id}'], /write ':id'/],
    [['/pets/{pet-id}/toys'], /optional part/],
    [['/report.{format}'], /write ':format'/],
    [['/pets/<id>'], /write a value as/],
    [['/pets\\?all=1'], /no query/],
    [['/pets#top'], /no query or fragment/],
    [['GET /a, POST /b'], /one path a key/],
    [['/a/../b'], /clients resolve/],
    [['CONNECT /a'], /no CONNECT/],
    [['/api/{*rest}', 'POST /api/pets'], /'POST \/api\/pets' can never.*'\/api\/\{\*rest\}'/],
    [['/pages/:id', 'GET /pages/new'], /comes first/],
    [['/pages/:id', '/pages/:name'], /comes first/],
    [['/pages/:id', '/pages/:id.json'], /comes first/],
    [['/pages', '/Pages/'], /comes first/],
    [['GET /a', 'HEAD /a'], /comes first/],
    [['/a', '/a/:b', '/a{/:c}'], /comes first/],
    [['/a/*rest', '/a/b/*rest'], /comes first/],
  ])('that cannot match is an error: %p', (keys, message) => {
    expect(setUp(keys)).toThrow(message);
  });

  test.each([
    [['GET /a', '/a']],
    [['HEAD /a', 'GET /a']],
    [['/a/:b', '/a/:b/:c', '/a/*rest']],
    [['/a/*rest', '/a']],
    [['/a', '/a{/:b}']],
    [['/:id.json', '/:id']],
    [['/page{s}', '/file{.json}', '/{v1/}pets', '/token{*rest}', '/:"a-b"/x\\:y']],
  ])('that can match is none: %p', (keys) => {
    expect(setUp(keys)).not.toThrow();
  });
});

test('the table finds what trying every entry in order would find', async () => {
  const part = fc.constantFrom(
    '/a',
    '/B',
    '/ab',
    '/:p',
    '/a:p',
    '/:p.b',
    '/*w',
    '{/a}',
    '{/:p}',
    '{b}',
    '/a*w',
  );
  const pattern = fc.array(part, { maxLength: 2 }).map((parts) => `/a${parts.join('')}`);
  const path = fc
    .array(fc.constantFrom('/a', '/A', '/b', '/ab', '/a.b', 'b'), { maxLength: 3 })
    .map((parts) => `/a${parts.join('')}`);
  const isLegal = (text) => {
    try {
      return Boolean(match(text));
    } catch {
      return false;
    }
  };
  let gate;
  const api = await serve(frameworks[2][1], (req, res, next) => gate(req, res, next));
  const property = fc.asyncProperty(
    fc.uniqueArray(pattern.filter(isLegal), { maxLength: 8 }),
    path,
    async (patterns, url) => {
      // An earlier entry costs more, so the first match is also the strictest.
      const costAt = (i) => (i === -1 ? 0 : 10 - i);
      const routes = Object.fromEntries(patterns.map((text, i) => [text, { cost: costAt(i) }]));
      try {
        gate = quotagate({ limit: 99, per: 'day', cost: 0, routes });
      } catch ({ message }: any) {
        // An entry is turned down only if it would never have been the first to match.
        const [, key] = /route '(.*?)' can never match, because/.exec(message);
        expect(patterns.find((text) => match(text)(url))).not.toBe(key);
        return;
      }
      await api
        .post(url) // A GET may also be for a file of another name.
        .expect('X-Quota-Used', `${costAt(patterns.findIndex((text) => match(text)(url)))}`);
    },
  );
  await fc.assert(property, { seed: 7, numRuns: 600 });
});

describe.each(frameworks)('gate.route() after the gate on %s', (_name, framework) => {
  async function late(settings, options = {}) {
    const gate = quotagate({ ...base, maxBody: 100, ...options });
    return serve(framework, gate, gate.route(settings));
  }

  test('adds a schema or a smaller cap, whose refusals are free', async () => {
    const api = await late({ maxBody: 20, schema: { body: { type: 'array' } } });
    await api.post('/').send({}).expect(422).expect('X-Quota-Used', '0');
    await api.post('/').send(Array(20).fill(0)).expect(413).expect('X-Quota-Used', '0');
    await api.post('/').send([]).expect(200).expect('X-Quota-Used', '1');
  });

  test('a schema keeps the larger cap that the gate gave', async () => {
    const api = await late({ schema: { body: true } }, { maxBody: '1mb' });
    await api
      .post('/')
      .send(['x'.repeat(200_000)])
      .expect(200);
  });

  test('a cost replaces the charge; one that is refused or wrong leaves none', async () => {
    const api = await late({ cost: (req) => Number(req.url.slice(1)) });
    const seen = [];
    for (const cost of [6, 0, 5, 11, 'x', 4]) {
      const { status, headers } = await api.get(`/${cost}`);
      seen.push(`${status} ${headers['x-quota-used']}`);
    }
    expect(seen).toEqual(['200 6', '200 6', '429 6', '403 6', '500 6', '200 10']);
  });

  test('a cost that comes in the next window is charged there, whole', async () => {
    const clock = clockAt('12:00:59');
    const gate = quotagate({ limit: 5, per: 'minute', now: clock.now });
    const api = await serve(
      framework,
      gate,
      (_req, _res, next) => (clock.set('12:01:00'), next()),
      gate.route({ cost: 3 }),
    );
    await api.get('/').expect('X-RateLimit-Remaining', '2');
  });

  test('a cost can be refunded', async () => {
    const gate = quotagate(base);
    const api = await serve(framework, gate, gate.route({ cost: 10 }), (req, res) =>
      refund(req).then(() => send(res, 200, {})),
    );
    expect(await statuses(3, () => api.get('/'))).toEqual([200, 200, 200]);
  });

  test.each([
    { bucket: 'strict' },
    { bucket: () => 'strict' },
    { skip: true },
    { skip: async () => true },
    { maxBody: 101 },
    { maxUpload: '1mb' },
  ])('%p comes too late', async (settings) => {
    const { body } = await (await late(settings)).get('/').expect(500).expect('X-Quota-Used', '0');
    expect(body).toEqual({
      fault: 'QUOTAGATE_TOO_LATE',
      message: expect.stringContaining('routes'),
    });
  });

  test('the same bucket and cap are no error', async () => {
    await (
      await late({ bucket: 'main', maxBody: 100, skip: () => false })
    )
      .get('/')
      .expect(200)
      .expect('X-Quota-Used', '1');
  });

  test('a skipped request stays skipped, unless the route says otherwise', async () => {
    expect((await (await late({ cost: 2 }, { skip: true })).get('/')).body.usage).toEqual({});
    await (
      await late({ cost: 2, skip: false }, { skip: true })
    )
      .get('/')
      .expect('X-Quota-Used', '2');
  });
});
