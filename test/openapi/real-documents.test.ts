// What generators and bundlers write.
import express from 'express';
import multer from 'multer';
import { inputOf } from 'quotagate';
import { routesFrom } from 'quotagate/openapi';
import { integer, list, object, outcome, string } from '../schemas/guarded';
import { catchWarnings, frameworks, postChunked, send, serve } from '../support/http';
import { documentOf, gateOf, poster, ref, serveOperation, takes } from './documents';

const FORM = 'application/x-www-form-urlencoded';
const counted = object({ count: { ...integer, minimum: 1 } });
const requires = (content) => ({ requestBody: { required: true, content } });
const sent = async (api, type, text) => outcome(await api.post('/').type(type).send(text));

describe('media types', () => {
  test.each([FORM, 'multipart/form-data'])('a required body that is only %s', async (type) => {
    const api = await serveOperation(requires({ [type]: { schema: counted } }));
    expect(outcome(await api.post('/'))).toBe('required');
    expect(outcome(await postChunked(api, []))).toBe('required');
    expect(await sent(api, 'json', '{"count":1}')).toBe(415);
    expect((await postChunked(api, ['{"count":1}'])).status).toBe(415);
    expect(await sent(api, type, 'count=1')).toBe('ok');
  });

  test.each([{}, { maxUpload: '1mb' }, { maxBody: '1mb' }])(
    "multipart of unknown length must be there, and is left to the app's parser, under %j",
    async (cap) => {
      const post = {
        ...requires({ 'multipart/form-data': { schema: counted } }),
        'x-quotagate': cap,
      };
      const gate = gateOf(routesFrom(documentOf({ '/': { post } })));
      const api = await serve(express, gate, multer().none());
      const type = { 'Content-Type': 'multipart/form-data; boundary=b' };
      const a = 'x'.repeat(200_000);
      const parts = ['--b\r\nContent-Disposition: form-data; name="a"\r\n\r\n', a, '\r\n--b--\r\n'];
      expect((await postChunked(api, parts, type)).body.body).toEqual({ a });
      expect(outcome(await postChunked(api, [], type))).toBe('required');
    },
  );

  test.each([
    ['text/json', 'text/json'],
    ['application/x-json', 'application/x-json'],
    ['application/*+json', 'application/problem+json'],
    ['Application/JSON; charset=utf-8', 'application/json'],
  ])('a body declared as %s is checked', async (declared, type) => {
    const api = await serveOperation(requires({ 'a/b+json': {}, [declared]: { schema: counted } }));
    expect(await sent(api, type, '{"count":-5}')).toBe('count minimum');
    expect(await sent(api, type, '{"count":5}')).toBe('ok');
  });

  test("a range's schema holds for a form, and a range with none takes JSON", async () => {
    catchWarnings();
    const api = await serveOperation(requires({ '*/*': { schema: counted } }));
    expect(await sent(api, FORM, 'count=-5')).toBe('count minimum');
    expect(await sent(await serveOperation(requires({ '*/*': {} })), 'json', '{')).toBe('ok');
  });

  test("a type's parameters choose the schema", async () => {
    const version = (n) => ({ schema: object({ v: { const: n } }) });
    const api = await serveOperation(
      requires({
        'application/json; version=1': version(1),
        'application/json;Version=2': version(2),
      }),
    );
    const outcomes = (type) => Promise.all([1, 2, 3].map((v) => sent(api, type, `{"v":${v}}`)));
    expect(await outcomes('application/json; version=1')).toEqual(['ok', 'v const', 'v const']);
    expect(await outcomes('application/json;charset=utf-8;VERSION="2"')).toEqual([
      'v const',
      'ok',
      'v const',
    ]);
    expect(await outcomes('application/json')).toEqual(['ok', 'ok', 'v enum']);
  });

  test.each([
    ['3.0.3', 200],
    ['3.1.0', 422],
  ])('in %s, a GET or DELETE without its required body gets %d', async (openapi, status) => {
    const paths = { '/': { get: takes(counted), delete: takes(counted) } };
    const api = await serve(express, gateOf(routesFrom(documentOf(paths, { openapi }))));
    await api.get('/').expect(status);
    await api.delete('/').expect(status);
    await api.delete('/').send({ count: 0 }).expect(422);
  });

  test("a gate's default otherTypes asks no route for a body", async () => {
    const api = await serve(express, gateOf({}, { schema: { otherTypes: { 'image/*': true } } }));
    await api.get('/').expect(200);
    await api.post('/').send({}).expect(200);
  });
});

describe('servers', () => {
  const stage = { default: 'v1', enum: ['v1', 'v2'] };
  const host = { default: 'a', enum: Array.from({ length: 200 }, (_, i) => `h${i}`) };

  test.each([
    [[{ url: '/v1' }, { url: 'https://b.example/v2' }, { url: 'https://c.example/V2/' }]],
    [[{ url: '/v1' }, { url: 'v2' }, { url: 'api.example/v2' }]],
    [[{ url: '/{stage}', variables: { stage } }]],
    [[{ url: 'https://{host}.example/{stage}', variables: { host, stage } }]],
    [[{ url: '{root}', variables: { root: { default: '/v1', enum: ['https://b.example/v2'] } } }]],
  ])('each one is guarded (%#)', async (servers) => {
    const routes = routesFrom(documentOf({ '/a': { post: takes(counted) } }, { servers }));
    expect(Object.keys(routes)).toEqual(['POST /v1/a', 'POST /v2/a']);
    await (await serve(express, gateOf(routes))).post('/v2/a').send({ count: 0 }).expect(422);
  });

  test("parameters and servers beside a path's $ref apply", async () => {
    const query = (name) => ({ name, in: 'query', schema: integer });
    const components = { pathItems: { item: { parameters: [query('a')], get: {} } } };
    const item = {
      $ref: '#/components/pathItems/item',
      parameters: [query('b')],
      servers: [{ url: '/v2' }],
    };
    const api = await serve(
      express,
      gateOf(routesFrom(documentOf({ '/x': item }, { components }))),
    );
    expect(outcome(await api.get('/v2/x?a=x'))).toBe('a type');
    expect(outcome(await api.get('/v2/x?b=x'))).toBe('b type');
  });
});

describe.each(frameworks)('parameters on %s', (_name, framework) => {
  /** Gives a function that gives the checked value of the parameter `v`, or the outcome. */
  async function reader(parameter) {
    const path = parameter.in === 'path' ? '/{v}' : '/';
    const document = documentOf({ [path]: { get: { parameters: [{ name: 'v', ...parameter }] } } });
    const echo = (req, res) => send(res, 200, Object.values(inputOf(req))[0]);
    const api = await serve(framework, gateOf(routesFrom(document)), echo);
    return async (text = '') => {
      const response = await api.get(`/${text}`);
      return response.status === 200 ? response.body.v : outcome(response);
    };
  }

  test('an escaped comma beside a bare one is part of its item', async () => {
    const query = await reader({ in: 'query', explode: false, schema: list(string) });
    expect(await query('?v=Leeds%2C%20UK,York')).toEqual(['Leeds, UK', 'York']);
    expect(await query('?v=a%2cb+c,d&v=1%2C2')).toEqual(['a,b c', 'd', '1', '2']);
    const path = await reader({ in: 'path', schema: list(string) });
    expect(await path('a%2Cb+c,d')).toEqual(['a,b+c', 'd']);
  });

  test.each([
    ['query', { ...integer, default: 20 }, 20],
    ['header', { ...integer, default: 20 }, 20],
    ['query', { ...integer, default: '20' }, 20],
    ['query', { allOf: [list(string, { default: ['a'] })] }, ['a']],
    ['query', { ...integer, default: 'many' }, undefined],
  ])('an absent %s value of %j is %j', async (place, schema, expected) => {
    expect(await (await reader({ in: place, schema }))()).toEqual(expected);
  });

  test('a default neither replaces a value nor stands in for a required one', async () => {
    const read = await reader({ in: 'query', required: true, schema: { ...integer, default: 20 } });
    expect([await read('?v=0'), await read()]).toEqual([0, 'v required']);
  });

  test('an int64 that a float cannot hold is checked exactly, and left as text', async () => {
    const int64 = { ...integer, format: 'int64' };
    const id = await reader({ in: 'path', schema: int64 });
    for (const text of ['1234567890123456789', '9223372036854775807', '-9223372036854775808']) {
      expect(await id(text)).toBe(text);
    }
    expect([await id('7'), await id('9223372036854775808')]).toEqual([7, 'v format']);
    const [bound, above, next] = [0n, 1n, 2n].map((more) => `${2n ** 60n + more}`);
    const under = await reader({ in: 'path', schema: { allOf: [int64, { maximum: 2 ** 60 }] } });
    expect([await under(bound), await under(above)]).toEqual([bound, 'v maximum']);
    const even = await reader({ in: 'path', schema: { ...int64, multipleOf: 2 } });
    expect([await even(next), await even(above)]).toEqual([next, 'v multipleOf']);
    const ids = await reader({ in: 'query', schema: list(int64, { uniqueItems: true }) });
    expect(await ids(`?v=${above}&v=${next}&v=1`)).toEqual([above, next, 1]);
    expect(await ids(`?v=${above}&v=${above}`)).toBe('v uniqueItems');
  });

  test("allowEmptyValue does not hide a value's own problem", async () => {
    const read = await reader({ in: 'query', allowEmptyValue: true, schema: { type: 'boolean' } });
    expect([await read('?v=1234'), await read('?v='), await read('?v=1')]).toEqual([
      'v type',
      '',
      true,
    ]);
  });
});

test('a 3.2 document loads, with its further operations and a whole query', async () => {
  const parameters = [{ name: 'q', in: 'querystring', content: { [FORM]: { schema: counted } } }];
  const cookie = { name: 'c', in: 'cookie', style: 'cookie', schema: integer };
  const item = {
    get: { parameters },
    query: takes(counted),
    additionalOperations: { COPY: { parameters: [cookie] } },
  };
  const routes = routesFrom(documentOf({ '/': item }, { openapi: '3.2.0' }));
  const api = await serve(express, gateOf(routes));
  expect(outcome(await api.get('/?count=0'))).toBe('count minimum');
  expect(outcome(await api.copy('/').set('Cookie', 'c=x'))).toBe('cookie.c type');
});

test.each([
  ['/a', '/a'],
  ['a', '/a'],
  ['/a/<b>', '/a/%3Cb%3E'],
  ['/a/{b', '/a/%7Bb'],
  ['/a/b\\.c', '/a/b%5C.c'],
  ['/a/100%', '/a/100%25'],
])('a slip in the path %s, or a path parameter that it lacks, does no harm', async (path, url) => {
  const post = { ...takes(counted), parameters: [{ name: 'id', in: 'path', required: true }] };
  const api = await serve(express, gateOf(routesFrom(documentOf({ [path]: { post, get: null } }))));
  await api.post(url).send({ count: 1 }).expect(200);
  await api.post(url).send({ count: 0 }).expect(422);
});

test("a bundler's $refs are followed wherever they stand", async () => {
  const post = await poster(
    object({ a: ref('Copy'), b: ref('Alias/properties/size'), c: ref('Copy/properties/n') }),
    {
      Pet: object({ size: { enum: ['s'] }, n: integer }, { required: ['n'] }),
      Alias: ref('Pet'),
      Copy: { properties: ref('Alias/properties'), required: ref('Pet/required') },
    },
  );
  const values = [
    { a: { n: 1 }, b: 's', c: 1 },
    { a: { n: '' } },
    { a: {} },
    { b: 'm' },
    { c: '' },
  ];
  expect(await Promise.all(values.map(post))).toEqual([
    'ok',
    'a.n type',
    'a.n required',
    'b enum',
    'c type',
  ]);
  await expect(poster(ref('A/x'), { A: ref('B/x'), B: ref('A/x') })).rejects.toThrow(
    /points to nothing/,
  );
});

test('every operation that cannot be checked is named, and except leaves it out', () => {
  const broken = { ...takes(ref('Gone')) };
  const document = documentOf({
    '/files/{id}': { get: {}, put: broken, post: { servers: [{ url: '{root}' }] } },
    '/b': { post: broken },
    '/c': { $ref: 'c.yaml' },
  });
  const except = ['PUT /files/{id}', 'POST /files/{id}', 'POST /b', '/c'];
  for (const name of except) {
    expect(() => routesFrom(document)).toThrow(`operation ${name} cannot be used`);
  }
  expect(Object.keys(routesFrom(document, { except }))).toEqual(['GET /files/:id']);
  expect(() => routesFrom(document, { except: [...except, 'PUT /b'] })).toThrow(
    /no operation.*PUT \/b/,
  );
});
