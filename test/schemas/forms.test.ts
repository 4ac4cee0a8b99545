import { gzipSync } from 'node:zlib';
import express from 'express';
import fc from 'fast-check';
import { stringify } from 'qs';
import { z } from 'zod';
import { serveOperation, takes } from '../openapi/documents';
import { frameworks, postChunked, serve } from '../support/http';
import { gateWith, integer, list, object, outcome, string, times } from './guarded';

const FORM = 'application/x-www-form-urlencoded';
const takesForm = (schema, encoding?) => ({
  requestBody: { required: true, content: { [FORM]: { schema, encoding } } },
});

/** The body that the handler saw, or the outcome. */
async function seen(api, text, type = FORM) {
  const response = await api.post('/').type(type).send(text);
  return response.status === 200 ? response.body.body : outcome(response);
}

const order = object(
  {
    count: { ...integer, minimum: 1 },
    note: string,
    tags: list(string),
    lines: list(object({ sku: string, n: integer })),
    meta: { type: 'object', additionalProperties: integer },
  },
  { required: ['count'] },
);

describe.each(frameworks)('a form on %s', (_name, framework) => {
  const parsers = framework.json ? framework : express;
  const gate = () => gateWith({ otherTypes: { [FORM]: order } });
  const [flat, nested] = [false, true].map((extended) => parsers.urlencoded({ extended }));

  test.each([
    ['alone', [], []],
    ['after a flat parser', [flat], []],
    ['after a nesting parser', [nested], []],
    ['after a text parser', [parsers.text({ type: FORM })], []],
    ['before a parser', [], [nested]],
  ])('is converted and checked %s', async (_how, before, after) => {
    const api = await serve(framework, ...before, gate(), ...after);
    expect(await seen(api, 'count=2&note=a+%C3%A9&tags[]=x&lines[0][n]=3&meta[k]=4')).toEqual({
      count: 2,
      note: 'a é',
      tags: ['x'],
      lines: [{ n: 3 }],
      meta: { k: 4 },
    });
    expect(await seen(api, 'count=-5')).toBe('count minimum');
    expect(await seen(api, 'count=1&count=2')).toBe('count type');
    expect(await seen(api, 'count=1&lines[0][n]=x')).toBe('lines.0.n type');
    expect(await seen(api, 'count=1&other=1')).toBe('other additionalProperties');
    expect(await seen(api, '')).toBe('count required');
    expect(await seen(api, `count=1&note=${'x'.repeat(102_400)}`)).toBe(413);
  });
});

test('a form is read however it is sent', async () => {
  const api = await serve(express, gateWith({ otherTypes: { [FORM]: order } }));
  const clean = { count: 1, note: 'é' };
  for (const text of ['count=1&note=é', 'count=1&&note=%c3%a9&']) {
    expect(await seen(api, text)).toEqual(clean);
  }
  expect(await seen(api, 'count=1&note=%E9', `${FORM}; charset=ISO-8859-1`)).toEqual(clean);
  expect(await seen(api, 'count=1', `${FORM}; charset=utf-16`)).toBe(415);
  expect((await postChunked(api, ['count', '=0'], { 'Content-Type': FORM })).status).toBe(422);
  const post = (body, more = {}) =>
    fetch(api.url, { method: 'POST', body, headers: { 'Content-Type': FORM, ...more } });
  expect((await post(gzipSync('count=0'), { 'Content-Encoding': 'gzip' })).status).toBe(422);
  expect(await (await post(Buffer.from('\xe9', 'latin1'))).json()).toMatchObject({
    error: 'invalid_form',
  });
});

test('a form has the bounds of JSON, and no field escapes the check', async () => {
  const schema = object({ ids: list(integer), last: integer, any: {} });
  const api = await serve(express, gateWith({ otherTypes: { [FORM]: schema } }));
  const ids = times(3000, (i) => `ids[${i}]=${i}`).join('&');
  expect((await seen(api, ids)).ids).toEqual(times(3000, (i) => i));
  expect(await seen(api, `${ids}&last=x`)).toBe('last type');
  expect(await seen(api, 'ids[999999999]=1')).toEqual({ ids: [1] });
  expect(await seen(api, `any${'[a]'.repeat(63)}=1`)).toHaveProperty('any');
  expect(await seen(api, `any${'[a]'.repeat(5000)}=1`)).toBe('maxDepth');
  await seen(api, '__proto__[x]=1&any[__proto__][x]=1&any[constructor][prototype][x]=1');
  expect({}).not.toHaveProperty('x');
});

test("a Standard Schema gets a form's texts", async () => {
  const schema = z.object({ count: z.coerce.number().min(1) });
  const api = await serve(express, gateWith({ body: schema, otherTypes: { [FORM]: schema } }));
  expect([await seen(api, 'count=2'), await seen(api, 'count=0')]).toEqual([
    { count: 2 },
    'count too_small',
  ]);
});

test("a document's encoding is followed", async () => {
  const point = object({ x: integer });
  const encoding = {
    csv: { explode: false },
    pipes: { style: 'pipeDelimited' },
    deep: { style: 'deepObject', explode: true },
    spread: { style: 'form' },
    json: { contentType: 'application/json' },
  };
  const fields = { csv: list(string), pipes: list(integer), deep: point, json: list(integer) };
  const schema = object({ ...fields, spread: object({ y: integer }), plain: point });
  const api = await serveOperation(takesForm(schema, encoding));
  expect(
    await seen(api, 'csv=a%2Cb,c&pipes=1|2&deep[x]=1&y=2&json=[3]&plain={"x":4}&other=5'),
  ).toEqual({
    csv: ['a,b', 'c'],
    pipes: [1, 2],
    deep: { x: 1 },
    spread: { y: 2 },
    json: [3],
    plain: { x: 4 },
    other: '5',
  });
  expect([await seen(api, 'y=a'), await seen(api, 'json=[')]).toEqual([
    'spread.y type',
    'json style',
  ]);
});

test('the same value gets the same verdict as JSON and as a form', async () => {
  const names = fc.constantFrom('a', 'b', 'c');
  const scalar = fc.constantFrom(
    { type: 'integer', minimum: 1 },
    { type: 'number', maximum: 2 },
    { type: 'boolean' },
    { type: 'string', maxLength: 3, pattern: '^[x&]' },
    { type: 'integer', readOnly: true },
  );
  const objectOf = (field) =>
    fc.record({
      type: fc.constant('object'),
      properties: fc.dictionary(names, field, { minKeys: 1, noNullPrototype: true }),
      required: fc.subarray(['a']),
      additionalProperties: fc.boolean(),
    });
  const { field } = fc.letrec((tie) => ({
    field: fc.oneof(
      { maxDepth: 3 },
      scalar,
      tie('field').map((items) => list(items, { maxItems: 2 })),
      objectOf(tie('field')),
    ),
  }));
  // A form cannot spell an empty list or object. It also takes one value as a list of one, and 1 as true.
  const valueFor = (schema) => {
    if (schema.type === 'array') {
      return fc.array(valueFor(schema.items), { minLength: 1, maxLength: 3 });
    }
    if (schema.type !== 'object') {
      const fitting = { boolean: [true, false], string: ['x', '&=é', 'x+%1'] }[schema.type];
      return fc.constantFrom(...(fitting ?? [2, 2, 1.5, 3]), -5, 'wrong', { no: 'x' });
    }
    const fields = Object.entries(schema.properties).map(([name, it]) => [name, valueFor(it)]);
    return fc
      .record({ ...Object.fromEntries(fields), z: fc.constant('x') }, { requiredKeys: [] })
      .filter((value) => Object.keys(value).length > 0);
  };
  const trials = objectOf(field).chain((schema) =>
    fc.tuple(fc.constant(schema), fc.array(valueFor(schema), { minLength: 6, maxLength: 6 })),
  );
  const verdicts = new Set();
  const property = fc.asyncProperty(trials, async ([schema, values]) => {
    const api = await serveOperation(takes(schema, { [FORM]: { schema } }));
    for (const value of values) {
      const asJson = await seen(api, JSON.stringify(value), 'json');
      const asForm = await seen(api, stringify(value));
      if (typeof asJson === 'string') expect(asForm).toEqual(expect.any(String));
      else expect(asForm).toEqual(asJson);
      verdicts.add(typeof asJson);
    }
  });
  await fc.assert(property, { seed: 21, numRuns: 50 });
  expect([...verdicts].sort()).toEqual(['object', 'string']);
});
