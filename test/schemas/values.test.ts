import { execFileSync } from 'node:child_process';
import express from 'express';
import fc from 'fast-check';
import { validate } from 'quotagate';
import { z } from 'zod';
import { frameworks, serve } from '../support/http';
import {
  bodyGuard,
  gateWith,
  integer,
  list,
  object,
  orNull,
  outcome,
  string,
  times,
} from './guarded';

const proto = (value) => JSON.parse(`{"__proto__":${JSON.stringify(value)}}`);

// A schema, values that fit, and values that do not.
test.each([
  ['cents', { multipleOf: 0.01 }, [19.99, 0.07, -4.35, 0, 1e21, 1234567890123.45], [19.995, 1e-9]],
  ['a large multiple', { multipleOf: 3 }, [3e300, 9007199254740990], [1e300, 9007199254740991]],
  ['a tiny multiple', { multipleOf: 1e-20 }, [3e-20, 0.1], [1.5e-20]],
  [
    'uniqueItems',
    { uniqueItems: true },
    [
      [{ constructor: { a: 1 } }, { constructor: { a: 2 } }],
      [1, '1', [1], { 1: 1 }, true, null],
    ],
    [
      [{ constructor: {} }, { constructor: {} }],
      [{ a: 1, b: 2 }, 0, { b: 2, a: 1 }],
      ['__proto__', '__proto__'],
      [...times(20, (i) => i), 7],
    ],
  ],
  ['const', { const: { constructor: [1] } }, [{ constructor: [1] }], [{ valueOf: 1 }, {}]],
  ['enum', { enum: [{ toString: 1 }, [2], 3] }, [{ toString: 1 }, [2], 3], [{ toString: 2 }, 2]],
  ['an empty enum', { enum: [] }, [], [1]],
  ['a field named __proto__', object(proto(integer)), [proto(1)], [proto('a')]],
  ['nullable with no type', { nullable: true, allOf: [string] }, [null, 'a'], [1]],
  ['nullable with a type', { ...string, nullable: true }, [null, 'a'], [1]],
  ['a flag for a bound', { minimum: 0, exclusiveMinimum: true }, [1], [0]],
  ['a false flag for a bound', { maximum: 5, exclusiveMaximum: false }, [5], [6]],
  ['needless escapes', { pattern: '^[a-z\\-\\_]+$' }, ['a-_'], ['A', '^']],
  ['needless escapes beside a class', { pattern: '^[\\p{L}\\_]+$' }, ['é_'], ['{', '1']],
  ['a dash after a class', { pattern: '^[\\w-.]+$' }, ['a-.'], ['!']],
  ["other languages' anchors", { pattern: '\\Aa+\\z' }, ['aa'], ['Aaz', 'ba']],
  [
    'unevaluatedItems',
    { anyOf: [{ prefixItems: [string] }, { contains: integer }], unevaluatedItems: false },
    [['a'], ['a', 1], [1, 2]],
    [
      ['a', 'b'],
      [1, null],
    ],
  ],
  [
    'unevaluatedProperties',
    { if: object({ a: integer }), properties: { b: {} }, unevaluatedProperties: false },
    [{ a: 1, b: 1 }],
    [{ a: '' }, { c: 1 }],
  ],
  [
    'contains',
    { contains: integer, minContains: 2, maxContains: 2 },
    [[1, '', 2]],
    [[1], [1, 2, 3]],
  ],
  [
    'very many fields',
    object(Object.fromEntries(times(5000, (i) => [`f${i}`, integer]))),
    [{ f4999: 1 }],
    [{ f4999: '' }, { g: 1 }],
  ],
  ['a long allOf', { allOf: times(500, (i) => ({ not: { const: i } })) }, [500], [499]],
  ['a long tuple', { prefixItems: times(500, () => integer) }, [[1]], [['']]],
  [
    'a long chain of definitions',
    {
      $ref: '#/$defs/0',
      $defs: { ...times(3000, (i) => list({ $ref: `#/$defs/${(i + 1) % 3000}` })) },
    },
    [[[[]]]],
    [[[1]]],
  ],
  ...Object.entries({
    iri: [['https://bücher.example/ü?ä#ö'], ['/ü', 'https://a b']],
    'iri-reference': [['/ü'], ['\\ü']],
    'idn-email': [['ü@bücher.example'], ['ü', 'ü@-a.example']],
    'idn-hostname': [
      ['bücher.example', '실례.테스트'],
      ['a·b', 'a..b', 'é/a'],
    ],
    hostname: [
      ['a-1.example', 'xn--bcher-kva.example'],
      ['-a', 'xn--X', 'é'],
    ],
    uri: [
      ['urn:a:b', 'http://u:p@[::1]:80/a?b#c'],
      ['//a', 'http://a:b/', 'a:%zz', 'a:['],
    ],
    url: [
      ['https://u:p@a.example:8080/b?c', 'ftp://8.8.8.8'],
      ['http://a', 'http://10.0.0.1'],
    ],
    'uri-template': [['/a{/b,c:3}{?d*}'], ['/{a', '{}']],
    byte: [
      ['', 'YQ=='],
      ['YQ=', '!!!!\nYQ=='],
    ],
    'date-time': [
      ['2026-01-01T00:00:00+01:00'],
      ['2026-01-01T00:00:00+01', '2026-02-30T00:00:00Z'],
    ],
    regex: [['^\\p{L}+$'], ['(']],
  }).map(([format, [good, bad]]) => [`the format ${format}`, { format }, good, bad]),
] as any[])('%s', async (_what, schema, good, bad) => {
  const post = await bodyGuard(schema);
  for (const value of good) expect([value, await post(value)]).toEqual([value, 'ok']);
  for (const value of bad) {
    expect([value, await post(value)]).toEqual([value, expect.stringMatching(/^(?!ok$)/)]);
  }
});

test('a number too large for a float passes no bound', async () => {
  expect(await (await bodyGuard({ maximum: 5 })).postText('1e999')).toBe('type');
});

test('multipleOf agrees with whole-number arithmetic', async () => {
  const post = await bodyGuard({ multipleOf: 0.05 });
  const property = fc.asyncProperty(fc.bigInt({ min: 0n, max: 10n ** 13n }), async (tens) => {
    for (const thousandths of [tens * 10n, tens * 50n]) {
      const expected = thousandths % 50n === 0n ? 'ok' : 'multipleOf';
      expect(await post.postText(`${thousandths}e-3`)).toBe(expected);
    }
  });
  await fc.assert(property, { seed: 3, numRuns: 60 });
});

describe.each(frameworks)('a missing body on %s', (_name, framework) => {
  test.each([{ required: ['title'] }, {}, true, { type: 'null' }])('fails %j', async (body) => {
    const api = await serve(framework, express.json(), gateWith({ body }));
    expect((await api.post('/').expect(422)).body).toMatchObject({
      message: 'body: is required',
      details: { in: 'body', field: '', rule: 'required' },
    });
    expect(api.handled).toBe(0);
  });

  test.each([object({ a: string }), z.object({ a: z.string() })])(
    'passes with optionalBody, while one that is sent is checked',
    async (body) => {
      const api = await serve(framework, gateWith({ body, optionalBody: true }));
      await api.post('/').expect(200);
      await api.post('/').send({ a: 1 }).expect(422);
      await api.post('/').type('json').send('null').expect(422);
    },
  );
});

test("unknownFields: 'allow' is JSON Schema's own meaning, and routes inherit it", async () => {
  const body = object({ open: object({}), shut: object({}, { additionalProperties: false }) });
  const routes = {
    '/inherits': { schema: { body } },
    '/refuses': { schema: { body, unknownFields: 'refuse' } },
  };
  const api = await serve(express, gateWith({ unknownFields: 'allow' }, { routes }));
  const post = async (path, value) => outcome(await api.post(path).send(value));
  expect(await post('/inherits', { x: 1, open: { x: 1 } })).toBe('ok');
  expect(await post('/inherits', { shut: { x: 1 } })).toBe('shut.x additionalProperties');
  expect(await post('/refuses', { x: 1 })).toBe('x additionalProperties');
});

test("zod's JSON Schema is checked as a JSON Schema", async () => {
  const post = await bodyGuard(z.toJSONSchema(z.object({ id: z.string().startsWith('a') })));
  expect(await post({ id: 'ab' })).toBe('ok');
  expect(await post({ id: 'b' })).toBe('id pattern');
  expect(await post({ id: 'ab', extra: 1 })).toBe('extra additionalProperties');
});

test("TypeBox's Refine is run", async () => {
  // TypeBox is an ES module, which only Node's own loader can bring in.
  const script = `
    import { Type } from 'typebox';
    import { validate } from 'quotagate';
    import express from 'express';
    const even = Type.Refine(Type.Integer(), (n) => n % 2 === 0, () => 'must be even');
    const app = express().use(validate({ body: Type.Object({ n: even }) }), (req, res) => res.json({}));
    const server = app.listen(0, '127.0.0.1', async () => {
      for (const n of [2, 3, 'a']) {
        const init = { method: 'POST', headers: { 'content-type': 'application/json' } };
        const url = 'http://127.0.0.1:' + server.address().port;
        console.log((await (await fetch(url, { ...init, body: JSON.stringify({ n }) })).json()).message);
      }
      process.exit();
    });`;
  const output = execFileSync(process.execPath, ['--input-type=module', '-e', script]);
  expect(String(output)).toBe('undefined\nbody.n: must be even\nbody.n: must be integer\n');
});

test('formats adds formats and replaces built-in ones, for its own gate alone', async () => {
  const formats = { sku: /^[A-Z]{3}$/g, even: (text) => text.length % 2 === 0, email: true };
  const names = Object.keys(formats);
  const body = object(Object.fromEntries(names.map((format) => [format, { ...string, format }])));
  const post = await bodyGuard(body, {}, { formats });
  for (let i = 0; i < 2; i++) expect(await post({ sku: 'ABC', even: 'ab', email: '' })).toBe('ok');
  expect(await post({ sku: 'abc' })).toBe('sku format');
  expect(await post({ even: 'a' })).toBe('even format');
  expect(() => validate({ body })).toThrow(/at #\/properties\/sku, unknown format 'sku'.*formats/);
  const alone = await serve(express, validate({ body }, { formats: formats as any }));
  await alone.post('/').send({ sku: 'abc' }).expect(422);
});

test('a union reports on the option that was meant', async () => {
  const kind = (name) => object({ kind: { const: name }, [name]: integer }, { required: [name] });
  const post = await bodyGuard({ oneOf: ['a', 'b', 'c'].map(kind) });
  expect(await post({ kind: 'c' })).toBe('c required');
  expect(await post({ kind: 'z' })).toBe('kind enum');
  expect(await post({ a: 1, b: 1 })).toBe('oneOf');
  expect(await post(1)).toBe('oneOf');
});

test.each([
  [object({ a: list({ maxLenght: 1 }) }), /at #\/properties\/a\/items, unknown keyword/],
  [object({ a: { required: true } }), /at #\/properties\/a, required must be a list of names/],
  [object({ 'a/b': { pattern: '(?i:a' } }), /at #\/properties\/a~1b, .* cannot run the pattern/],
  ...['\\h+', '[\\A]', '^[[:alpha:]]+$'].map((pattern) => [{ pattern }, /cannot run the pattern/]),
  [object({ a: 'string' }), /at #\/properties\/a, a schema is expected/],
  [{ items: { $ref: 'other.json' } }, /at #\/items, \$ref 'other.json' .* bundle/],
  [{ $ref: '#/constructor' }, /points to nothing/],
  [{ anyOf: [string, { $ref: '#' }] }, /includes itself/],
  [{ formatMinimum: 'a', format: 'email' }, /needs a format of dates/],
  [{ allOf: times(501, () => string) }, /up to 500/],
  [
    {
      $ref: 'a',
      $defs: {
        a: { $id: 'a', $ref: 'b', $defs: { item: { $dynamicAnchor: 'item', ...string } } },
        b: {
          $id: 'b',
          items: { $dynamicRef: '#item' },
          $defs: { item: { $dynamicAnchor: 'item' } },
        },
      },
    },
    /at #\/\$defs\/b\/items, a dynamic reference has several/,
  ],
])('what cannot be checked throws at set-up, naming the place (%#)', (body, message) => {
  expect(() => gateWith({ body })).toThrow(message);
});

test.each([
  [{ optionalBody: 1 }, {}, /schema.optionalBody must be true or false/],
  [{ unknownFields: 'strip' }, {}, /schema.unknownFields must be one of 'refuse', 'allow'/],
  [{ otherTypes: { 'text/csv': string } }, {}, /must be true or false, as it is not JSON/],
  [{}, { formats: { a: '^a$' } }, /formats.a must be a RegExp/],
  [{}, { formats: { a: async () => false } }, /not async/],
])('a wrong setting throws (%#)', (schema, options, message) => {
  expect(() => gateWith(schema, options)).toThrow(message);
});

test('a subschema gives the same answers once it has been used a thousand times', async () => {
  const item = object({ b: integer, a: integer, toString: integer }, { required: ['a'] });
  const post = await bodyGuard({ anyOf: [list({ anyOf: [item, string] }), string] });
  const bad = [{ a: '', b: '' }, { b: 1 }, { a: 1, toString: '' }, { a: 1, c: 1 }];
  const expected = ['0.b type', '0.a required', '0.toString type', '0.c additionalProperties'];
  for (let round = 0; round < 2; round++) {
    expect(await Promise.all(bad.map((value) => post([value])))).toEqual(expected);
    expect(await post(times(1500, (a) => ({ a })))).toBe('ok');
  }
});

test('an object or null is closed, and its problems are named in full', async () => {
  const post = await bodyGuard(object({ owner: orNull(object({ id: integer })) }));
  const owners = [null, { id: 1 }, { id: '' }, { x: 1 }, 'me', []];
  expect(await Promise.all(owners.map((owner) => post({ owner })))).toEqual([
    'ok',
    'ok',
    'owner.id type',
    'owner.x additionalProperties',
    'owner anyOf',
    'owner type',
  ]);
});

test('a gate.route() behind its gate inherits how its body is read', async () => {
  const gate = gateWith({ unknownFields: 'allow', optionalBody: true });
  const api = await serve(express, gate, gate.route({ schema: { body: object({ a: string }) } }));
  await api.post('/').expect(200);
  await api.post('/').send({ other: 1 }).expect(200);
  await api.post('/').send({ a: 1 }).expect(422);
});
