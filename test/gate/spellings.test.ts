import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join, relative } from 'node:path';
import connect from 'connect';
import express5 from 'express';
import fc from 'fast-check';
import { quotagate } from 'quotagate';
import { clockAt, expresses, frameworks, listen } from '../support/http';
import { pathClient } from '../support/path-client';

const root = mkdtempSync(join(tmpdir(), 'quotagate-'));
const FILES = {
  'public/a.txt': 0,
  'paid/a.bin': 100,
  'paid/index.html': 100,
  'paid/sample.bin': 2,
  'café/menu.pdf': 7,
  'docs/deep/b.txt': 1,
};
for (const file of Object.keys(FILES)) {
  mkdirSync(dirname(join(root, file)), { recursive: true });
  writeFileSync(join(root, file), file);
}
afterAll(() => rmSync(root, { recursive: true }));

/** What each route costs, in the order of both the table and the app. */
const HANDLERS = {
  '/health': 0,
  '/v1/token': 20,
  '/v1/ping': 0,
  '/users/me': 3,
  '/users/:id': 9,
  '/projects/:id': 4,
  '/projects/:id/export': 50,
  '/docs/:page': 0,
  '/public/*rest': 0,
};
const PRICES = { ...HANDLERS, '/paid/sample.bin': 2, '/paid/*file': 100, '/café/menu.pdf': 7 };
const CLEAN = [
  ...['/health', '/v1/token', '/v1/ping', '/users/me', '/users/7', '/projects/7'],
  ...['/projects/7/export', '/docs/intro', '/other', '/paid/'],
  ...Object.keys(FILES).map((file) => encodeURI(`/${file}`)),
];

/** Prices by cost can be ranked. Prices by bucket cannot, so only the right one will do. */
function gateFor(pricing, prices: object = PRICES) {
  const names = [1, ...Object.values(prices)].map((price) => `p${price}`);
  const entry = (price) =>
    price === 0 ? { skip: true } : pricing === 'cost' ? { cost: price } : { bucket: `p${price}` };
  let caller = 0;
  return quotagate({
    limits: { all: { limit: 1000, per: 'day', key: () => caller++ } },
    buckets: Object.fromEntries(names.map((name) => [name, ['all']])),
    bucket: 'p1',
    now: clockAt().now,
    routes: Object.fromEntries(Object.entries(prices).map(([key, price]) => [key, entry(price)])),
  });
}

const worth = (price) => (_req, res) => res.setHeader('X-Price', price).end();
const files = (express, folder = '') =>
  express.static(join(root, folder), {
    extensions: ['bin', 'pdf', 'html'],
    setHeaders: (res, path) => res.setHeader('X-Price', FILES[relative(root, path)]),
  });

/** Ways to give an app its router. All but the first hide the router's routes from the gate. */
const HIDING = {
  none: (router) => router,
  wrapper: (router) => (req, res, next) => router(req, res, next),
  app: (router, express) => express().use(router),
};

function build(express, options) {
  const { pricing, app: appOptions, router: routerOptions, statics, rest, hiding } = options;
  const app = express();
  app.set('strict routing', appOptions.strict);
  app.set('case sensitive routing', appOptions.caseSensitive);
  app.set('env', 'test').use(gateFor(pricing));
  if (statics === 'root') app.use(files(express));
  if (statics === 'wrapped') app.use(HIDING.wrapper(files(express)));
  if (statics === 'mounted') app.use('/paid', files(express, 'paid'));
  const router = express.Router(routerOptions);
  app.use('/v1', HIDING[hiding ?? 'none'](router, express));
  const wildcard = (path) => (express === express5 ? path : path.replace(/\*\w+/, '*'));
  for (const [path, price] of Object.entries(HANDLERS)) {
    if (path.startsWith('/v1')) router.get(path.slice(3), worth(price));
    else app.get(wildcard(path), worth(price));
  }
  if (statics === 'route') app.get(wildcard('/*all'), files(express));
  if (rest === 'route') app.get(wildcard('/*all'), worth(1));
  if (rest === 'middleware') app.use(worth(1));
  return app;
}

/** Sends a path to an app, and gives what was charged and what the answer is worth. */
async function client() {
  const send = await pathClient();
  return async (app, path, method?) => {
    const { status, headers } = await send(app, path, method);
    const { 'x-quota-used': used = 0, 'x-ratelimit-bucket': bucket } = headers;
    const charged = Number(used) && (bucket === 'p1' ? Number(used) : Number(bucket.slice(1)));
    return { status, charged, price: headers['x-price'] && Number(headers['x-price']) };
  };
}

const atSlash = (text) => (path, n) => {
  const slashes = [...path.matchAll(/\//g)];
  const at = slashes[n % slashes.length]?.index ?? 0;
  return path.slice(0, at) + text + path.slice(at + 1);
};
const atLetter = (change) => (path, n) => {
  const letters = [...path.matchAll(/(?<!%.?)[a-z.]/g)];
  const at = letters[n % letters.length]?.index;
  return at === undefined ? path : path.slice(0, at) + change(path[at]) + path.slice(at + 1);
};
const CHANGES = [
  ...['//', '/./', '/%2e/', '%2F', '%2f', '\\', '%5C', './', '.x/', '/x/../'].map(atSlash),
  ...['/public/../', '/public/%2e%2E/', '/docs/..%2F', '/health/../'].map(atSlash),
  ...['/', '//', '/.', '?a=/b', '#', '%2F', ';a', '%'].map((end) => (path) => path + end),
  atLetter((letter) => letter.toUpperCase()),
  atLetter((letter) => letter.toUpperCase()),
  (path) => path.replace(/\.\w+$/, ''),
  atLetter((letter) => `%${letter.charCodeAt(0).toString(16)}`),
];
const spelling = fc
  .tuple(
    fc.constantFrom(...CLEAN),
    fc.array(fc.tuple(fc.nat(CHANGES.length - 1), fc.nat(20)), { maxLength: 3 }),
    fc.constantFrom('', '', '', 'http://test'),
  )
  .map(([clean, changes, origin]) => {
    const path = changes.reduce((text, [change, n]) => CHANGES[change](text, n), clean);
    return origin + (path.startsWith('/') ? path : `/${path}`);
  });
const requests = fc.array(fc.tuple(spelling, fc.constantFrom('GET', 'GET', 'HEAD')), {
  minLength: 25,
  maxLength: 25,
});
const routing = fc.record({ strict: fc.boolean(), caseSensitive: fc.boolean() });
const pricing = fc.constantFrom('cost', 'bucket');
const runs = { seed: 11, numRuns: 100 };

function expectFair({ status, charged, price }, request) {
  if (status === 400 && price === undefined) return;
  if (price !== undefined && charged < price) {
    throw new Error(`${request} reached a handler worth ${price} for ${charged}`);
  }
  expect(status).toBeLessThan(500);
}

describe.each(expresses)('on %s', (_name, express) => {
  const loose = { strict: false, caseSensitive: false };
  const plain = { pricing: 'bucket', app: loose, router: loose, statics: 'none', rest: 'route' };

  test('no spelling is charged less than the handler that it reaches', async () => {
    const send = await client();
    const apps = fc.record({
      pricing,
      app: routing,
      router: routing,
      statics: fc.constantFrom('none', 'root', 'mounted', 'wrapped', 'route'),
      hiding: fc.constantFrom(...Object.keys(HIDING)),
      rest: fc.constantFrom('none', 'route', 'middleware'),
    });
    let served = 0;
    const property = fc.asyncProperty(apps, requests, async (options, lines) => {
      const app = build(express, options);
      for (const [path, method] of lines) {
        const answer = await send(app, path, method);
        expectFair(answer, `${method} ${path}`);
        if (answer.price > 1) served++;
      }
    });
    await fc.assert(property, { ...runs, endOnFailure: true });
    expect(served).toBeGreaterThan(runs.numRuns * 3);
  }, 120_000);

  test.each(['none', 'root'])(
    'ordinary spellings cost just that, with %s static',
    async (statics) => {
      const send = await client();
      const paths = [
        ...['/health/', '/HEALTH', '/V1/Token/', '/v1/token?a=/../b', 'http://test/v1/ping'],
        ...['/users/ME', '/users/a%40b.c', '/users/J.%20R.', '/users/%C3%A9/', '/users/a%5Cb'],
        ...['/projects/group%2Fname', '/projects/group%2Fname/export', '/projects/a..b'],
        ...['/public/https://example.com/a', '/other//thing', '/other/./thing'],
        ...(statics === 'root' ? [...CLEAN, '/caf%c3%a9/menu.pdf', '/paid//a.bin'] : []),
        ...(statics === 'none' ? ['/projects/group%2Fexport', '/docs/a%2Fb'] : []),
      ];
      for (const pricing of ['cost', 'bucket']) {
        const app = build(express, { ...plain, pricing, statics });
        for (const path of paths) {
          const { status, charged, price } = await send(app, path);
          expect([path, status, charged]).toEqual([path, 200, price]);
        }
      }
    },
  );

  test.each([
    ['//health', {}],
    ['/%68ealth', {}],
    ['/HEALTH', { app: { caseSensitive: true } }],
    ['/health/', { app: { strict: true } }],
    ['/v1/PING', { router: { caseSensitive: true } }],
    ['/v1/ping/', { router: { strict: true } }],
  ])('%s pays for the catch-all that it reaches under %j', async (path, options) => {
    const answer = await (await client())(build(express, { ...plain, ...options }), path);
    expect(answer).toEqual({ status: 200, charged: 1, price: 1 });
  });

  test.each(["/a''/xxx/token#", "http://test/a''/xxx/token", '/a\\token#'])(
    '%s, which a mount would cut in the wrong place, is refused',
    async (path) => {
      const app = express().use(gateFor('cost', { '/:tenant/token': 20 }));
      app.use('/:tenant', express.Router().get('/token', worth(20)));
      expect((await (await client())(app, path)).status).toBe(400);
    },
  );

  test.each(['/docs/..%2Fpaid/', '/paid/', '//paid/'])(
    '%s pays for an index file',
    async (path) => {
      const app = express().use(gateFor('bucket', { '/:page': 0, '/paid/*file': 100 }));
      const { status, charged } = await (await client())(app.use(files(express)), path);
      expect(`${status} ${charged}`).toBe(path === '/paid/' ? '200 100' : '400 0');
    },
  );

  test("a strict app's lenient router keeps its entries", async () => {
    const app = build(express, { ...plain, app: { strict: true, caseSensitive: true } });
    expect(await (await client())(app, '/v1/TOKEN/')).toMatchObject({ charged: 20, price: 20 });
  });

  test('a strict app that is mounted in another gives nothing away', async () => {
    const send = await client();
    const inner = () => express().enable('strict routing');
    const routed = (app) => app.get('/ping', worth(0)).get('/token', worth(20)).use(worth(1));
    const outside = express().use(gateFor('cost')).use('/v1', routed(inner()));
    const inside = express().use('/v1', routed(inner().use(gateFor('cost'))));
    for (const app of [outside, inside]) {
      expect(await send(app, '/v1/ping')).toMatchObject({ charged: 0, price: 0 });
      expect(await send(app, '/v1/ping/')).toMatchObject({ charged: 1, price: 1 });
      expect(await send(app, '/v1/TOKEN')).toMatchObject({ charged: 20, price: 20 });
    }
  });

  test('nothing is given away under a mounted gate', async () => {
    const send = await client();
    const prices = { '/ping': 0, '/v1/token': 20, '/v1/:id/free': 0 };
    const property = fc.asyncProperty(pricing, routing, requests, async (by, options, lines) => {
      const router = express.Router(options).get('/ping', worth(0)).get('/token', worth(20));
      const app = express().set('env', 'test').use('/v1', gateFor(by, prices), router);
      app.use('/v1', worth(1));
      for (const [path] of lines) expectFair(await send(app, path), path);
    });
    await fc.assert(property, { ...runs, endOnFailure: true });
  }, 120_000);
});

test('no spelling reaches a file for less on Connect', async () => {
  const send = await client();
  const property = fc.asyncProperty(pricing, fc.boolean(), requests, async (by, isRoot, lines) => {
    const app = connect().use(gateFor(by));
    if (isRoot) app.use(files(express5));
    else app.use('/paid', files(express5, 'paid'));
    app.use((_req, res) => res.end());
    for (const [path, method] of lines) expectFair(await send(app, path, method), path);
  });
  await fc.assert(property, { ...runs, endOnFailure: true });
}, 120_000);

describe.each(frameworks)('on %s', (_name, framework) => {
  test('a path with no one right entry gets a free 400 from the gate', async () => {
    const refusals = [];
    const gate = gateFor('bucket').on('refused', ({ refusal }) => refusals.push(refusal.error));
    const app = framework().use(gate).use(files(express5));
    const answer = await (await client())(app, '/public/../paid/a.bin');
    expect([answer.status, answer.charged, refusals]).toEqual([400, 0, ['invalid_path']]);
  });

  test.each([
    ['//health', 1],
    ['/health/', 1],
    ['/%70aid/a.bin', 100],
    ['/projects/group%2Fname', 4],
  ])('%s costs %d ahead of plain middleware', async (path, charged) => {
    const app = framework().use(gateFor('cost')).use(worth(1));
    expect(await (await client())(app, path)).toMatchObject({ status: 200, charged });
  });

  test.each([
    [{ schema: { query: { type: 'object', required: ['a'] } } }, 422],
    [{ stages: [(_req, res) => res.writeHead(403).end()] }, 403],
    [{ cost: { default: 11 } }, 403],
    [{ cost: () => 11 }, 400],
  ])('an odd spelling does not escape %p', async (settings: any, status) => {
    const gate = quotagate({ limit: () => 10, per: 'day', routes: { '/paid/*file': settings } });
    const app = framework().use(gate).use(files(express5));
    expect((await (await client())(app, '/./paid/a.bin')).status).toBe(status);
  });
});

describe.each(expresses)('near misses on %s', (_name, express) => {
  const [named, any] = express === express5 ? ['*path', '*splat'] : [':path(*)', '*'];
  const end = (_req, res) => res.end();
  async function charges(app, paths) {
    const api = await listen(app);
    const seen = [];
    for (const path of paths) seen.push(Number((await api.get(path)).headers['x-quota-used'] ?? 0));
    return seen;
  }

  test.each(['/', '/v1'])('a value with slashes gets its route’s entry, behind %s', async (at) => {
    const prices = { '/v1/files/:path': 10, '/v1/refs/:ref/log': 20, '/v1/free/:path': 0 };
    const router = express.Router().get(`/files/${named}`, end).get(`/refs/${any}/log`, end);
    const app = express().use(at, gateFor('cost', prices));
    app.use('/v1', router.get(`/free/${any}`, end));
    const paths = ['files/a/b', 'files/a%20b/c/', 'files//', 'refs/a/log/log', 'free/a/b'];
    const sent = paths.map((path) => `/v1/${path}`);
    expect(await charges(app, sent)).toEqual([10, 10, 10, 20, 1]);
  });

  test('a value with slashes meets its schema, whole', async () => {
    const params = { type: 'object', properties: { path: { const: 'a/b c' } } };
    const routes = { 'GET /files/:path': { schema: { params } } };
    const app = express().use(quotagate({ limit: 9, per: 'day', routes }));
    const api = await listen(app.get(`/files/${named}`, end));
    await api.get('/files/a/b%20c').expect(200);
    await api.get('/files/a/b').expect(422);
  });

  test('a proxy or a catch-all does not stretch a value', async () => {
    const app = express().use(gateFor('cost', { '/up/:id': 5, '/pets/:id': 6, '/:id': 7 }));
    app.all(`/up/${any}`, end).get('/pets/:id', end).get(`/pets/${any}`, end).get(`/${any}`, end);
    expect(await charges(app, ['/up/1/a', '/pets/1/a', '/b/1/a'])).toEqual([1, 1, 1]);
  });

  test('another spelling of a free file is not free at a catch-all', async () => {
    for (const catchAll of [end, express.Router().get(`/${any}`, end)]) {
      const app = express().use(gateFor('cost', { '/public/a.txt': 0, '/health': 0 }));
      app.use(files(express)).get('/health', end).use(catchAll);
      const paths = ['/public/a.txt', '/public/A.TXT', '/public/a.txt/', '/HEALTH', '/health/'];
      expect(await charges(app, paths)).toEqual([0, 1, 1, 0, 0]);
    }
  });

  test('a doubled slash and an escape together do not hide a value’s entry', async () => {
    const app = express().use(gateFor('cost', { '/v1/users/me': 0, '/v1/users/:id': 9 }));
    app.use('/v1', express.Router().get('/users/me', end).get('/users/:id', end));
    expect(await charges(app, ['/v1//users/%6De'])).toEqual([9]);
  });
});

describe.each(frameworks)('a file behind a login on %s', (_name, framework) => {
  const needsLogin = (_req, res) => res.writeHead(401).end();
  const wrapped = HIDING.wrapper(files(express5));

  test.each([
    ['GET /paid/:file', '/paid%2Fa.bin'],
    ['GET /paid/:file', '/paid/'],
    ['GET /paid/*file', '/paid/'],
    ['GET /paid/index.html', '/paid/'],
    ['GET /paid/a.bin', '/paid/a'],
    ['GET /paid/:name.html', '/paid/index'],
  ])('%s guards %s', async (key, path) => {
    const send = await client();
    const routes = { [key]: { cost: 60, stages: [needsLogin] } };
    const open = framework().use(wrapped);
    const app = framework().use(quotagate({ limit: 99, per: 'day', routes }));
    app.use(wrapped).get?.(framework === express5 ? '/*all' : '*', worth(1));
    expect(await send(open, path)).toMatchObject({ status: 200, price: 100 });
    expect(await send(app, path)).toMatchObject({ status: 401, charged: 0 });
  });
});

describe.each(expresses)('routes as evidence on %s', (_name, express) => {
  test('a folder’s index is not priced as the route that comes after the file server', async () => {
    const app = express().use(gateFor('cost', { '/:page': 2, '/paid{/*file}': 100 }));
    app.use(files(express)).get('/:page', worth(2));
    expect(await (await client())(app, '/paid/')).toMatchObject({ charged: 100, price: 100 });
  });

  test('a route that sends the file in its value pays for that file', async () => {
    const app = express().use(gateFor('cost', { '/get/:name': 2, '/get/paid/:name': 100 }));
    app.get('/get/:name', (req, res) => res.sendFile(req.params.name, { root }));
    const answer = await (await client())(app, '/get/paid%2Fa.bin');
    expect(answer).toMatchObject({ status: 200, charged: 100 });
  });

  test('routed paths keep their entries behind other middleware', async () => {
    const prices = { '/pets': 2, '/pets/:id': 3, '/:a/:id.json': 4, '/report.pdf': 50 };
    const app = express().use(gateFor('bucket', prices), express.json());
    app.get('/pets', worth(2)).get('/pets/:id', worth(3)).get('/report', worth(1));
    const send = await client();
    for (const path of ['/PETS', '/pets/7/', '/pets/7', '/report']) {
      const { status, charged, price } = await send(app, path);
      expect([path, status, charged]).toEqual([path, 200, price]);
    }
  });

  test('a folder with a route of its own still pays for its index, and meets its stages', async () => {
    const send = await client();
    const appWith = (gate) =>
      express()
        .use(gate, express.static(root))
        .get('/paid', worth(2))
        .get('/paid/:file', worth(100));
    const priced = appWith(gateFor('cost', { '/paid': 2, '/paid/:file': 100 }));
    expect(await send(priced, '/paid/')).toMatchObject({ status: 200, charged: 100 });
    const login = (_req, res) => res.sendStatus(401);
    const routes = { '/paid': {}, '/paid/:file': { stages: [login] } };
    const guarded = appWith(quotagate({ limit: 9, per: 'day', routes }));
    expect(await send(guarded, '/paid/')).toMatchObject({ status: 401 });
  });

  test('a list with a last slash is not held to the schema of its items', async () => {
    const params = { type: 'object', properties: { id: { type: 'integer' } } };
    const routes = { '/pets': {}, '/pets/:id': { schema: { params } } };
    const app = express().use(quotagate({ limit: 9, per: 'day', routes }), express.json());
    app.get('/pets', worth(2)).get('/pets/:id', worth(3));
    expect(await (await client())(app, '/pets/')).toMatchObject({ status: 200, price: 2 });
  });

  test('a path spelt as its key is, last slash included, needs no route', async () => {
    const prices = { '/pets/': 2, '/pets/:id/': 0, '/pets/:id/:part/': 4, '/toys/:id/': 0 };
    const app = express().use(gateFor('bucket', prices)).use(worth(1));
    const send = await client();
    const charges = [];
    for (const path of ['/pets/', '/pets/7/', '/pets/7/a/', '/toys/7/']) {
      const { status, charged } = await send(app, path);
      charges.push(`${status} ${charged}`);
    }
    expect(charges).toEqual(['200 2', '200 0', '200 4', '200 0']);
  });

  test('a router that cannot be walked counts as hidden', async () => {
    const odd = Object.assign(worth(1), { stack: [{ match: () => JSON.parse('') }] });
    const app = express().use(gateFor('cost'), odd).get('/health', worth(0));
    expect(await (await client())(app, '/health/')).toMatchObject({ status: 200, charged: 1 });
  });
});
