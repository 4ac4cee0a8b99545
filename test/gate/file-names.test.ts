import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import fc from 'fast-check';
import { match } from 'path-to-regexp';
import { quotagate } from 'quotagate';
import { clockAt, expresses } from '../support/http';
import { pathClient } from '../support/path-client';

const temporary = mkdtempSync(join(tmpdir(), 'quotagate-'));
afterAll(() => rmSync(temporary, { recursive: true }));

/** A new folder, in which each file holds its own path. */
function folderOf(files) {
  const root = mkdtempSync(join(temporary, 'site-'));
  for (const file of files) {
    mkdirSync(dirname(join(root, file)), { recursive: true });
    writeFileSync(join(root, file), file);
  }
  return root;
}

let caller = 0;
const gateOf = (routes, options = {}) =>
  quotagate({
    limits: { all: { limit: 1000, per: 'day', key: () => caller++ } },
    now: clockAt().now,
    routes,
    ...options,
  });
const routed = (_req, res) => res.end('routed');
const login = { stages: [(_req, res) => res.writeHead(401).end()] };
const cheap = { cost: 1 };
const dear = { cost: 50 };

const RUNS = 80;
const FILES = ['', '/app', '/app/v1.2', '/café'].flatMap((folder) =>
  ['index.html', 'guide.html', 'a.b.html', 'guide.txt'].map((name) => `${folder}/${name}`),
);

/** Every name that `express.static` answers to. The property also checks that it does. */
function namesOf(file, extensions) {
  const names = [file, file.replace(/(?<=\/)index\.html$/, '')];
  if (extensions) names.push(file.replace(/(?<=\/\w+)\.html$/, ''));
  return [...new Set(names)];
}

function spellingsOf(name) {
  const path = encodeURI(name);
  const escaped = path.replace(/[a-z](?=\/?$)/, (it) => `%${it.charCodeAt(0).toString(16)}`);
  return [...new Set([path, escaped, `/.${path}`, `/x/..${path}`])];
}

/** A stage that shows in the response that it has run. */
const marker = (header) =>
  Object.assign((_req, res, next) => (res.setHeader(header, 'ran'), next()), { header });
const STAGES = [marker('x-login'), marker('x-licence')];

/** Ways to write a key for a name, from the narrowest to the widest. */
const SHAPES = [
  (name) => name,
  (name) => name.replace(/\w+(?=\.html$)/, ':name').replace(/[^/]+(?=\/$)/, ':folder'),
  (name) => name.replace(/[^/]*$/, ':file'),
  (name) => name.replace(/[^/]*$/, '*file'),
];

const sites = fc.subarray(FILES, { minLength: 2, maxLength: 4 }).chain((paths) => {
  const name = fc.constantFrom(...paths.flatMap((file) => namesOf(file, ['html'])));
  const entry = fc.record({ cost: fc.integer({ min: 1, max: 9 }), stages: fc.subarray(STAGES) });
  const key = fc.record({ name, shape: fc.constantFrom(0, 0, 0, 1, 2, 3), entry });
  return fc.record({
    paths: fc.constant(paths),
    extensions: fc.constantFrom(false, ['html']),
    mount: fc.constantFrom('', '', '/site'),
    routeAt: fc.array(name, { maxLength: 2 }),
    keys: fc.array(key, { minLength: 2, maxLength: 6 }),
  });
});

/** The site's keys, the narrowest first, without those that the gate would refuse as unreachable. */
function keysOf({ keys }) {
  const table = [];
  for (const { name, shape, entry } of keys.toSorted((a, b) => a.shape - b.shape)) {
    const key = SHAPES[shape](name);
    try {
      gateOf(Object.fromEntries([...table, { key }].map((it) => [it.key, {}])));
    } catch (error) {
      expect(error.message).toMatch(/can never match/);
      continue;
    }
    if (table.every((it) => it.key !== key)) table.push({ key, entry });
  }
  return table;
}

/** The keys that are first for some name of a file, unless an earlier key makes an exception. */
function ownKeys(table, names) {
  const matches = names.map((name) =>
    table.filter(({ key }) => match(key, { trailing: false })(name)),
  );
  const overruled = matches.flatMap((found) => found.slice(1));
  return matches.flatMap((found) => found.slice(0, 1)).filter((it) => !overruled.includes(it));
}

describe.each(expresses)('the names of a file on %s', (_name, express) => {
  const site = folderOf([
    '/index.html',
    '/app/index.html',
    '/app.js',
    '/guide.html',
    '/old.htm',
    '/map.pdf',
  ]);
  const files = express.static(site, { extensions: ['html', 'htm', 'pdf'] });

  async function ask(app, path, method?) {
    const { status, headers } = await (await pathClient())(app, path, method);
    return `${status} ${headers['x-quota-used'] ?? 0}`;
  }

  test.each([
    ['/app/', '/app/index.html', {}],
    ['/app/', '/app/index', {}],
    ['/app/', '//app/./%69ndex.html', {}],
    ['/app', '/app/index.html', {}],
    ['/', '/index.html', {}],
    ['/:section/', '/app/index.html', {}],
    ['/app/index', '/app/', {}],
    ['/guide', '/guide.html', {}],
    ['/guide', '/guide%2Ehtml', {}],
    ['/guide.:type', '/guide', {}],
    ['/old', '/old.htm', {}],
    ['/map.pdf', '/map', {}],
    ['/map{.pdf}', '/map.pdf', {}],
    ['/*file', '/./app.js', { '/:folder/': cheap }],
    ['/app/index.html', '/app/', { '/app/': cheap }],
    ['/app/:file', '/app/', { '/app/': cheap }],
    ['/app/*file', '/app/', { '/app/': cheap }],
    ['/app/{*file}', '/app/', { '/app': cheap }],
    ['/app/', '/app/index.html', { '/app/index.html': cheap }],
    ['/app/', '/app/index.html', { '/app/*file': cheap }],
    ['/guide.html', '/guide', { '/guide': cheap }],
    ['/:name.html', '/guide', { '/guide': cheap }],
    ['/guide', '/guide.html', { '/guide.html': cheap }],
  ])('%s guards and prices %s, below %j', async (key, path, above) => {
    const appWith = (entry) =>
      express()
        .use(gateOf({ ...above, [key]: entry }), files)
        .get(['/guide', '/app/'], routed);
    expect(await ask(appWith(login), path)).toBe('401 0');
    expect(await ask(appWith(login), path, 'HEAD')).toBe('401 0');
    expect(await ask(appWith(dear), path)).toBe('200 50');
  });

  test.each([
    ['/guide.html', '/guide'],
    ['/app/index.html', '/app/'],
  ])('%s guards %s from a route that comes after the file server', async (key, path) => {
    const app = express().use(gateOf({ [key]: login }), files);
    expect(await ask(app.get(path, routed), path)).toBe('401 0');
  });

  test('a route that is itself a file server is no evidence', async () => {
    const app = express().use(gateOf({ '/guide': login, '/app/index.html': login }));
    app.get('/:name.html', files).get('/:page', files);
    expect(await ask(app, '/guide.html')).toBe('401 0');
    expect(await ask(app, '/app/')).toBe('401 0');
  });

  test("another name meets the key's schema and uses its bucket", async () => {
    const schema = { headers: { type: 'object', required: ['x-token'] } };
    const checked = express().use(gateOf({ '/app/': cheap, '/app/index.html': { schema } }), files);
    expect(await ask(checked, '/app/')).toBe('422 0');
    const byName = express().use(gateOf({ '/:name.html': { schema }, '/:page': cheap }), files);
    expect(await ask(byName, '/guide')).toBe('422 0');
    const buckets = { buckets: { api: ['all'], pages: ['all'] }, bucket: 'api' };
    const app = express().use(gateOf({ '/app/': { bucket: 'pages' } }, buckets), files);
    const { headers } = await (await pathClient())(app, '/app/index.html');
    expect(headers['x-ratelimit-bucket']).toBe('pages');
  });

  test('keys that cannot be ranked refuse both names', async () => {
    const app = express().use(gateOf({ '/guide': dear, '/guide.html': login }), files);
    expect([await ask(app, '/guide'), await ask(app, '/guide.html')]).toEqual(['400 0', '400 0']);
  });

  test.each([
    ['/guide', { '/guide': cheap, '/old.html': cheap, '/*page': login }],
    ['/guide.html', { '/guide.html': cheap, '/*page': login }],
    ['/', { '/': cheap, '/{*page}': login }],
    ['/', { '/': cheap, '/index.html': cheap, '/*page': login }],
    ['/app/', { '/app/': cheap, '/app/index.html': cheap, '/app/:file': login }],
    ['/app.js', { '/app': login }],
  ])('%s stays open under %j', async (path, routes) => {
    expect(await ask(express().use(gateOf(routes), files), path)).toBe('200 1');
  });

  test('a request that can reach no file keeps its own entry', async () => {
    const gate = gateOf({ '/guide': cheap, '/': cheap, '/guide.html': login, '/*page': login });
    const straight = express().use(gate).get(['/', '/guide'], routed).use(files);
    expect(await ask(straight, '/guide')).toBe('200 1');
    expect(await ask(straight, '/')).toBe('200 1');
    expect(await ask(express().use(gate, files, routed), '/guide', 'POST')).toBe('200 1');
  });

  test("a list and its items are not held to each other's schemas", async () => {
    const query = { type: 'object', required: ['page'] };
    const params = { type: 'object', properties: { id: { type: 'integer' } } };
    const routes = {
      '/pets/': {},
      '/pets/:id': { schema: { params } },
      '/files': { schema: { query } },
      '/files/:name': {},
    };
    const app = express().use(gateOf(routes), routed);
    expect(await ask(app, '/pets/')).toBe('200 1');
    expect(await ask(app, '/files/index.html')).toBe('200 1');
  });

  test("a mount's root is not a file below the mount", async () => {
    const app = express().use('/pets', gateOf({ '/': cheap, '/:id': dear }), routed);
    expect(await ask(app, '/pets')).toBe('200 1');
  });

  test("a mount's root with a slash is the index below the mount", async () => {
    const app = express().use('/site', gateOf({ '/': cheap, '/*file': dear }), files);
    expect(await ask(app, '/site/')).toBe('200 50');
  });

  test('no file is served for less than any of its keys asks', async () => {
    const send = await pathClient();
    let served = 0;
    const property = fc.asyncProperty(sites, async (site) => {
      const { paths, extensions, mount, routeAt } = site;
      const keys = keysOf(site);
      const gate = gateOf(Object.fromEntries(keys.map(({ key, entry }) => [key, entry])));
      const app = express().use(
        mount || '/',
        gate,
        express.static(folderOf(paths), { extensions }),
      );
      for (const name of routeAt) app.get(mount + name, routed);

      for (const file of paths) {
        const names = namesOf(file, extensions);
        const own = ownKeys(keys, names);
        const cost = Math.max(0, ...own.map(({ entry }) => entry.cost));
        const stages = own.flatMap(({ entry }) => entry.stages);
        for (const path of names.flatMap(spellingsOf)) {
          const { status, headers, body } = await send(app, mount + path);
          if (status === 400) continue;
          served++;
          const answer = {
            path,
            body,
            unpaid: Math.max(0, cost - Number(headers['x-quota-used'])),
            missed: stages.filter(({ header }) => !headers[header]).map(({ header }) => header),
          };
          expect(answer).toEqual({ path, body: file, unpaid: 0, missed: [] });
        }
      }
    });
    await fc.assert(property, { seed: 5, numRuns: RUNS, endOnFailure: true });
    expect(served).toBeGreaterThan(RUNS * 10);
  }, 60_000);
});
