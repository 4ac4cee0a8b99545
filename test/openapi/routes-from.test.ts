import express from 'express';
import { limitsPage } from 'quotagate/docs';
import { routesFrom } from 'quotagate/openapi';
import { integer, list, object, outcome, string, times } from '../schemas/guarded';
import { frameworks, postChunked, send, serve } from '../support/http';
import { documentOf, gateOf, poster, ref, takes } from './documents';

describe('paths', () => {
  const keys = (paths, more?, options?) =>
    Object.keys(routesFrom(documentOf(paths, more), options));
  const get = { get: {} };

  test('each request meets the most concrete path', async () => {
    const paths = [
      '/{kind}/{id}',
      '/{kind}/mine',
      '/pets/{pet-id}',
      '/pets/{id}.json',
      '/pets/{id}:feed',
      '/pets/{base}...{head}',
      '/pets/mine',
      '/pets/(all)*!',
      '/pets/çay saati',
      '/',
    ];
    const costs = paths.map((path, i) => [path, { get: { 'x-quotagate': { cost: i + 2 } } }]);
    const routes = routesFrom(documentOf(Object.fromEntries(costs)));
    for (const [index, path] of paths.entries()) {
      const api = await serve(express, gateOf(routes));
      const { headers } = await api.get(encodeURI(path.replace(/\{.*?\}/g, '7')));
      expect([path, headers['x-quota-used']]).toEqual([path, String(index + 2)]);
    }
  });

  test('HEAD keeps its own entry', () => {
    expect(keys({ '/a': { get: {}, head: {} } })).toEqual(['HEAD /a', 'GET /a']);
  });

  test.each([
    [[{ url: 'https://api.example/v1/' }], undefined, '/v1/a'],
    [[{ url: 'https://api.example' }], undefined, '/a'],
    [[{ url: '/v1' }], undefined, '/v1/a'],
    [[{ url: 'https://{host}/{v}', variables: { v: { default: 'v3' } } }], undefined, '/v3/a'],
    [[{ url: '/v1' }], '', '/a'],
    [undefined, '/api/', '/api/a'],
  ])('servers %j and basePath %j give %s', (servers, basePath, path) => {
    expect(keys({ '/a': get }, { servers }, { basePath })).toEqual([`GET ${path}`]);
  });

  test("an operation's own server counts", () => {
    const paths = { '/a': { get: { servers: [{ url: '/up' }] } } };
    expect(keys(paths, { servers: [{ url: '/v1' }] })).toEqual(['GET /up/a']);
  });

  test('operations that differ by a query share a route, which takes what either does', async () => {
    const paths = {
      '/a': { post: takes(object({ n: { const: 1 } })) },
      '/a?beta=true': { post: takes(object({ n: { const: 2 } })) },
    };
    const api = await serve(express, gateOf(routesFrom(documentOf(paths))));
    await api.post('/a').send({ n: 1 }).expect(200);
    await api.post('/a?beta=true').send({ n: 2 }).expect(200);
    await api.post('/a').send({ n: 3 }).expect(422);
  });
});

describe.each(frameworks)('parameters on %s', (_name, framework) => {
  const ids = list(integer);
  const point = object({ x: integer, y: integer });
  const xy = { x: 1, y: 2 };

  async function seen(parameter, url, headers = {}) {
    const path = parameter.in === 'path' ? '/{v}' : '/';
    const document = documentOf({ [path]: { get: { parameters: [{ name: 'v', ...parameter }] } } });
    const echo = (req, res) =>
      send(
        res,
        200,
        { path: req.params, query: req.query, header: req.headers }[parameter.in] ?? {},
      );
    const routes = routesFrom(document);
    for (const settings of Object.values(routes)) settings.stages = [echo];
    const response = await (await serve(framework, gateOf(routes))).get(url).set(headers);
    return response.status === 200 ? response.body.v : outcome(response);
  }

  test.each([
    ['query', undefined, undefined, ids, '?v=1&v=2', [1, 2]],
    ['query', undefined, undefined, ids, '?v=1,2', 'v.0 type'],
    ['query', 'form', false, ids, '?v=1,2', [1, 2]],
    ['query', 'form', false, ids, '?v=1%2C2&v=3', [1, 2, 3]],
    ['query', 'form', false, ids, '?v=', []],
    ['query', 'form', false, ids, '?v=1,x', 'v.1 type'],
    ['query', 'form', false, string, '?v=1,2', '1,2'],
    ['query', 'form', false, point, '?v=x,1,y,2', xy],
    ['query', 'form', false, point, '?v=x,1,y', 'v type'],
    ['query', 'form', true, point, '?x=1&y=2', xy],
    ['query', 'form', true, point, '?x=a', 'v.x type'],
    ['query', 'spaceDelimited', false, ids, '?v=1%202', [1, 2]],
    ['query', 'pipeDelimited', false, ids, '?v=1|2', [1, 2]],
    ['query', 'deepObject', true, point, '?v[x]=1&v[y]=2', xy],
    ['query', 'deepObject', true, point, '?v[x]=a', 'v.x type'],
    ['path', undefined, undefined, integer, '7', 7],
    ['path', undefined, undefined, { ...integer, readOnly: true }, '7', 7],
    ['path', undefined, undefined, ids, '1,2', [1, 2]],
    ['path', 'simple', true, point, 'x=1,y=2', xy],
    ['path', 'label', false, integer, '.7', 7],
    ['path', 'label', false, integer, '7', 'v style'],
    ['path', 'label', false, ids, '.1,2', [1, 2]],
    ['path', 'label', true, ids, '.1.2', [1, 2]],
    ['path', 'matrix', false, integer, ';v=7', 7],
    ['path', 'matrix', false, point, ';v=x,1,y,2', xy],
    ['path', 'matrix', true, ids, ';v=1;v=2', [1, 2]],
    ['path', 'matrix', true, point, ';x=1;y=2', xy],
    ['path', 'matrix', true, string, ';other=1', 'v style'],
  ])('%s, %s, explode %s, %j: %s', async (place, style, explode, schema, text, expected) => {
    expect(await seen({ in: place, style, explode, schema }, `/${text}`)).toEqual(expected);
  });

  test('JSON content, empty values, headers and cookies', async () => {
    const json = { in: 'query', content: { 'application/json': { schema: point } } };
    expect(await seen(json, '/?v={"x":1}')).toEqual({ x: 1 });
    expect(await seen(json, '/?v={"x":"1"}')).toBe('v.x type');
    expect(await seen(json, '/?v={')).toBe('v style');
    expect(await seen({ in: 'query', schema: integer, allowEmptyValue: true }, '/?v')).toBe('');
    const header = { in: 'header', name: 'V', required: true, schema: ids };
    expect(await seen(header, '/', { v: '1, 2' })).toEqual([1, 2]);
    expect(await seen(header, '/')).toBe('v required');
    expect(await seen({ ...header, name: 'Authorization' }, '/')).toBeUndefined();
    const cookie = { in: 'cookie', required: true, schema: integer };
    expect(await seen(cookie, '/', { Cookie: 'a=b; v=1' })).toBeUndefined();
    expect(await seen(cookie, '/', { Cookie: 'a=b; v=x' })).toBe('cookie.v type');
    expect(await seen(cookie, '/')).toBe('cookie required');
  });
});

test("an exploded object's fields also stay under their own names", async () => {
  const parameters = [{ name: 'point', in: 'query', schema: object({ x: integer }) }];
  const api = await serve(
    express,
    gateOf(routesFrom(documentOf({ '/': { get: { parameters } } }))),
  );
  expect((await api.get('/?x=1&y=2')).body.query).toEqual({ point: { x: 1 }, x: 1, y: '2' });
});

test("an operation's parameter replaces its path's, through any $ref", async () => {
  const page = (schema) => ({ name: 'page', in: 'query', schema });
  const item = {
    parameters: [page(string)],
    get: { parameters: [{ $ref: '#/components/parameters/page' }] },
    delete: {},
  };
  const components = { parameters: { page: page(integer) }, pathItems: { item } };
  const document = documentOf({ '/': { $ref: '#/components/pathItems/item' } }, { components });
  const api = await serve(express, gateOf(routesFrom(document)));
  await api.get('/?page=x').expect(422);
  await api.delete('/?page=x').expect(200);
});

describe('bodies', () => {
  test('the document keeps its own meaning', async () => {
    const schema = object({ id: { ...string, format: 'snowflake', maxLenght: 1 } });
    expect(await (await poster(schema))({ id: 'abc', other: 1 })).toBe('ok');
    const strict = await poster(schema, {}, { unknownFields: 'refuse' });
    expect(await strict({ other: 1 })).toBe('other additionalProperties');
    const known = await poster(schema, {}, { formats: { snowflake: /^\d+$/ } });
    expect(await known({ id: 'abc' })).toBe('id format');
  });

  test('what stands beside a $ref counts from 3.1', async () => {
    const schema = { ...ref('Name'), maxLength: 1, nullable: true };
    const old = await poster(schema, { Name: string }, { openapi: '3.0.3' });
    expect([await old('abc'), await old(null), await old(1)]).toEqual(['ok', 'ok', 'anyOf']);
    expect(await (await poster(schema, { Name: string }))('abc')).toBe('maxLength');
  });

  test.each([
    ['itself', ref('Pet')],
    ['a part of it', { allOf: [ref('Pet'), { required: ['id'] }] }],
    ['another part of it', { allOf: [ref('Plain'), object({ id: { readOnly: true } })] }],
    ['an option', { anyOf: [ref('Pet'), string] }],
  ])('a field that is read-only by %s is refused and not required', async (_what, pet) => {
    const required = ['id', 'name'];
    const post = await poster(object({ pets: list(pet), plain: ref('Plain') }), {
      Id: { ...integer, readOnly: true },
      Pet: object({ id: ref('Id'), name: string }, { required }),
      Plain: object({ id: integer, name: string }, { required }),
    });
    expect(await post({ pets: [{ name: '' }] })).toBe('ok');
    expect(await post({ pets: [{}] })).toBe('pets.0.name required');
    expect(await post({ pets: [{ name: '', id: 1 }] })).toBe('pets.0.id readOnly');
    expect(await post({ plain: { name: '' } })).toBe('plain.id required');
  });

  test('$recursiveRef means the component that it stands in', async () => {
    const parts = list({ oneOf: [string, { $recursiveRef: '#' }] });
    const post = await poster(object({ filter: ref('Filter') }), {
      Filter: { $recursiveAnchor: true, ...object({ parts }) },
    });
    expect(await post({ filter: { parts: ['a', { parts: ['b'] }] } })).toBe('ok');
    expect(await post({ filter: { parts: [{ parts: [1] }] } })).toBe(
      'filter.parts.0.parts.0 oneOf',
    );
  });

  test('a body is optional unless it is required', async () => {
    const { requestBody } = takes(string);
    const paths = {
      '/': { post: { requestBody }, put: { requestBody: { content: requestBody.content } } },
    };
    const api = await serve(express, gateOf(routesFrom(documentOf(paths))));
    await api.post('/').expect(422);
    await api.put('/').expect(200);
  });

  test.each([
    [{}, 200],
    [{ maxBody: '150kb' }, 413],
    [{ maxUpload: '150kb' }, 413],
    [{ maxUpload: '1mb' }, 200],
  ])('another declared type is only measured, under %j', async (cap, status) => {
    const others = {
      'text/CSV; charset=utf-8': { schema: integer },
      'image/*': {},
      'application/merge-patch+json': { schema: object({ a: string }) },
    };
    const post = { ...takes(object({ a: integer }), others), 'x-quotagate': cap };
    const routes = routesFrom(documentOf({ '/': { post } }), { unchecked: ['text/csv'] });
    const api = await serve(express, gateOf(routes));
    const sent = async (type, text) => (await api.post('/').type(type).send(text)).status;
    expect(await sent('text/csv', 'a,b')).toBe(200);
    expect(await sent('image/png', 'x'.repeat(200_000))).toBe(status);
    expect(await sent('text/plain', 'a')).toBe(415);
    expect(await sent('json', '{"a":""}')).toBe(422);
    expect(await sent('json', ' '.repeat(200_000))).toBe(413);
    expect(await sent('application/merge-patch+json', '{"a":""}')).toBe(200);
    expect(await sent('application/merge-patch+json', '{"a":1}')).toBe(422);
    expect((await postChunked(api, ['{"a"', ':1}'])).body.body).toEqual({ a: 1 });
    await api.post('/').type('text/csv').expect(422);
  });

  test('a range of types does not let JSON pass unchecked', async () => {
    const post = { requestBody: { content: { '*/*': { schema: object({ a: integer }) } } } };
    const routes = routesFrom(documentOf({ '/': { post } }), { unchecked: ['*/*'] });
    const api = await serve(express, gateOf(routes));
    await api.post('/').type('text/plain').send('a').expect(200);
    await api.post('/').send({ a: '' }).expect(422);
  });
});

test('the table is plain data, and the document is left as it was', async () => {
  const document = documentOf(
    {
      '/a': { post: takes(object({ pet: ref('Pet'), id: ref('Pet/properties/id') })) },
      '/b': {
        post: takes({ $ref: '#/paths/~1a/post/requestBody/content/application~1json/schema' }),
      },
    },
    { components: { schemas: { Pet: object({ id: integer, next: ref('Pet') }), Unused: {} } } },
  );
  const before = JSON.stringify(document);
  const copy = JSON.parse(JSON.stringify(routesFrom(document)));
  expect(Object.keys(copy['POST /a'].schema.body.components.schemas)).toEqual(['Pet']);
  const api = await serve(express, gateOf({ '/health': { skip: true }, ...copy }));
  for (const path of ['/a', '/b']) {
    expect(outcome(await api.post(path).send({ pet: { next: { id: '' } } }))).toBe(
      'pet.next.id type',
    );
  }
  expect(JSON.stringify(document)).toBe(before);
});

test('a dereferenced document, which holds itself, is checked and described', async () => {
  const pet: any = object({ id: integer });
  pet.properties.next = pet;
  const gate = gateOf(routesFrom(documentOf({ '/': { post: takes(pet) } })));
  const api = await serve(express, gate);
  expect(outcome(await api.post('/').send({ next: { next: { id: '' } } }))).toBe(
    'next.next.id type',
  );
  expect(gate.describe().routes[0].schema.body).toEqual({ $comment: expect.any(String) });
});

test('routes are on the limits page, and describe() does not repeat their definitions', () => {
  const schemas = { ...times(300, (i) => object({ next: ref((i + 1) % 300) })) };
  const post = (i) => ({ ...takes(ref(i)), 'x-quotagate': { cost: 5, maxBody: '2kb' } });
  const paths = Object.fromEntries(times(300, (i) => [`/r${i}/{id}`, { post: post(i) }]));
  const gate = gateOf(routesFrom(documentOf(paths, { components: { schemas } })));
  expect(limitsPage(gate)).toMatch(/`POST \/r299\/:id` +\| 5 +\| JSON up to 2 KB/);
  expect(gate.describe().routes[7].schema.body).toEqual({ ...ref(7), 'x-openapi': '3.1.0' });
});

const withPost = (post) => documentOf({ '/a/{id}': { post } });
const extended = (settings) => withPost({ ...takes({}), 'x-quotagate': settings });

test.each([
  [{ swagger: '2.0' }, /Swagger 2 document; convert it to OpenAPI 3/],
  ['openapi: 3.1.0', /must be parsed into an object/],
  [{ openapi: '4.0.0' }, /must be '3.0.x' or '3.1.x'/],
  [
    withPost(takes(object({ a: { $ref: './pet.yaml#/Pet' } }))),
    /POST \/a\/\{id\} .*at #\/paths\/~1a~1\{id\}\/post\/.*\/properties\/a, .*pet.yaml.* bundle/,
  ],
  [withPost({ parameters: [{ $ref: 'common.yaml#/id' }] }), /POST .*parameters\/0, .* bundle/],
  [documentOf({ '/a': { $ref: 'a.yaml' } }), /at #\/paths\/~1a, .* bundle/],
  [withPost(takes(ref('Gone'))), /POST .*points to nothing/],
  [withPost(takes({ type: 'file' })), /POST .*schema, type must be one or more of/],
  [withPost({ parameters: [{ name: 'a', in: 'body' }] }), /parameters\/0, .*"in" as one of/],
  [withPost({ parameters: [{ name: 'a', in: 'query', style: 'label' }] }), /style must be one of/],
  [documentOf({ '/{a}': { get: {} }, '/{b}/': { get: {} } }), /GET \/\{b\}\/ .* as GET \/\{a\}/],
  [documentOf({ '/{a}{b}': { get: {} } }), /text between its path parameters/],
  [documentOf({ '/': { get: {} } }, { servers: [{ url: '{root}' }] }), /give basePath/],
  [documentOf({ '/': { get: {}, 'x-quotagate': {} } }), /belongs on each operation/],
  [extended({ costs: 1 }), /POST .*'costs' in .*post\/x-quotagate; did you mean 'cost'/],
  [extended('free'), /x-quotagate must be an object/],
  [extended({ cost: '5' }), /x-quotagate\/cost must be a whole number/],
  [extended({ skip: 'yes' }), /x-quotagate\/skip must be true or false/],
  [extended({ maxBody: 'big' }), /x-quotagate, maxBody must be/],
  [extended({ maxUpload: '1mb' }), /x-quotagate, a body schema needs a size in maxBody/],
])('a broken document throws, naming the place and the fix (%#)', (document, message) => {
  expect(() => routesFrom(document as any)).toThrow(message);
});

test('the gate names the route whose bucket it lacks', () => {
  expect(() => gateOf(routesFrom(extended({ bucket: 'gone' })))).toThrow(/POST \/a\/:id.*'gone'/);
});
