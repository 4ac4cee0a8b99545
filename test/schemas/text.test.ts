import fc from 'fast-check';
import express from 'express';
import { z } from 'zod';
import { expresses, frameworks, listen, serve } from '../support/http';
import { gateWith, integer, list, object, orNull, outcome, string } from './guarded';

const boolean = { type: 'boolean' };
const number = { type: 'number' };

describe.each(frameworks)('a query on %s', (_name, framework) => {
  /** The query that the handler sees, or the refusal. */
  async function seen(query, search) {
    const response = await (await serve(framework, gateWith({ query }))).get(`/?${search}`);
    return response.status === 200 ? response.body.query : outcome(response);
  }

  test.each([
    ['false', orNull(boolean), false],
    ['0', orNull(integer), 0],
    ['0', { type: ['null', 'integer'] }, 0],
    ['', orNull(integer), null],
    ['null', orNull(integer), null],
    ['', orNull(string), ''],
    ['null', orNull(string), 'null'],
    ['True', boolean, true],
    ['FALSE', boolean, false],
    ['1', boolean, true],
    ['0', boolean, false],
    ['1', { type: ['boolean', 'integer'] }, 1],
    ['161335', { oneOf: [integer, string] }, '161335'],
    ['5', { anyOf: [{ const: 'all' }, integer] }, 5],
    ['all', { anyOf: [integer, { const: 'all' }] }, 'all'],
    ['5', { allOf: [{ type: ['string', 'integer'] }, integer] }, 5],
    ['2', { enum: [1, 2] }, 2],
    ['007', integer, 7],
    ['007', string, '007'],
    ['-9007199254740991', integer, -9007199254740991],
    ['9007199254740993', { anyOf: [integer, string] }, '9007199254740993'],
    ['1.50', number, 1.5],
    ['1e21', number, 1e21],
    ['0.10000000000000001', number, 0.1],
    ['7', list(integer), [7]],
    ['7', { oneOf: [integer, list(integer)] }, 7],
    ['a,b', list(string), ['a,b']],
    ['1&v=true', { type: 'array', prefixItems: [integer, boolean] }, [1, true]],
  ])('v=%s under %j is %j', async (text, v, value) => {
    expect(await seen(object({ v }), `v=${text}`)).toEqual({ v: value });
  });

  test.each([
    ['0', orNull({ ...integer, minimum: 1 }), 'minimum'],
    ['0', { minimum: 1 }, 'minimum'],
    ['false', orNull(integer), 'anyOf'],
    ['true', integer, 'type'],
    ['9007199254740993', integer, 'type'],
    ['9007199254740993', number, 'type'],
    ['1.0000000000000000001', integer, 'type'],
    ['1e-999', number, 'type'],
    ['1e999', number, 'type'],
    ['0x10', integer, 'type'],
    ['%205', integer, 'type'],
    ['1.5', integer, 'type'],
    ['', boolean, 'type'],
    ['2', boolean, 'type'],
    ['x', { type: 'array', items: { $ref: '#/properties/v' } }, 'type'],
  ])('v=%s under %j is refused', async (text, v, rule) => {
    expect(await seen(object({ v }), `v=${text}`)).toMatch(new RegExp(`^v(.0)? ${rule}$`));
  });

  test.each([
    ['id[]=1', { id: [1] }],
    ['id%5B%5D=1&id%5B%5D=2', { id: [1, 2] }],
    ['id[0]=1&id[1]=2', { id: [1, 2] }],
    ['id=1&id[]=2', { id: [1, 2] }],
    ['id[]=x', 'id.0 type'],
    ['id[a]=1', 'id type'],
    ['[id]=x', 'id.0 type'],
    ['page[]=1&page[]=2', 'page type'],
    ['filter[size]=3', { filter: { size: 3 } }],
    ['filter[size]=x', 'filter.size type'],
    ['tag[]=x', 'tag[].0 type'],
    ['age[gte]=x', 'age[gte] type'],
  ])('%s is read alike under every parser', async (search, expected) => {
    const query = object({
      id: list(integer),
      page: integer,
      filter: object({ size: integer }),
      'tag[]': list(integer),
      'age[gte]': integer,
    });
    expect(await seen(query, search)).toEqual(expected);
  });

  test('a name with brackets is there under the name that its schema gives', async () => {
    const query = object({ 'age[gte]': integer }, { additionalProperties: false });
    expect(await seen(query, 'age[gte]=3')).toMatchObject({ 'age[gte]': 3 });
  });

  test('one field may choose the type of another', async () => {
    const kind = (name, v) => object({ kind: { const: name }, v }, { required: ['kind'] });
    const query = { oneOf: [kind('count', integer), kind('name', string)] };
    expect(await seen(query, 'kind=count&v=1')).toEqual({ kind: 'count', v: 1 });
    expect(await seen(query, 'kind=name&v=1')).toEqual({ kind: 'name', v: '1' });
  });
});

test('a number that is served is the number that was sent', async () => {
  const api = await serve(express, gateWith({ query: object({ n: integer, x: number }) }));
  const property = fc.asyncProperty(
    fc.bigInt({ min: -(2n ** 54n), max: 2n ** 54n }),
    fc.double({ noNaN: true, noDefaultInfinity: true }),
    async (n, x) => {
      const { status, body } = await api.get('/').query({ n: String(n), x: String(x) });
      expect(status).toBe(Number.isSafeInteger(Number(n)) ? 200 : 422);
      if (status === 200) expect([BigInt(body.query.n), body.query.x]).toEqual([n, x + 0]);
    },
  );
  await fc.assert(property, { seed: 9, numRuns: 150 });
});

test.each(expresses)('path values are converted without loss on %s', async (_name, framework) => {
  const gate = gateWith(undefined);
  const app = framework();
  for (const [name, id] of Object.entries({ any: { oneOf: [integer, string] }, integer })) {
    const route = gate.route({ schema: { params: object({ id }) } });
    app.get(`/${name}/:id`, route, (req, res) => res.json(req.params));
  }
  const api = await listen(app);
  await api.get('/any/161335').expect({ id: '161335' });
  await api.get('/integer/161335').expect({ id: 161335 });
  await api.get('/integer/9007199254740993').expect(422);
});

describe.each(frameworks)('headers on %s', (_name, framework) => {
  const echo = (req, res) =>
    res.setHeader('Content-Type', 'application/json').end(JSON.stringify(req.headers));

  test('are checked and converted like a query', async () => {
    const headers = object(
      { 'x-page': integer, 'x-ids': list(integer), accept: list(string) },
      { required: ['x-page'] },
    );
    const api = await serve(framework, gateWith({ headers }), echo);
    const { body } = await api.get('/').set({ 'X-Page': '2', 'X-Ids': '1, 2', Accept: 'a/b, c/d' });
    expect(body).toMatchObject({ 'x-page': 2, 'x-ids': [1, 2], accept: 'a/b, c/d' });
    expect((await api.get('/').expect(422)).body.details).toEqual({
      in: 'headers',
      field: 'x-page',
      rule: 'required',
    });
    expect(outcome(await api.get('/').set('X-Page', 'two'))).toBe('x-page type');
  });

  test('that a Standard Schema leaves out stay on the request', async () => {
    const headers = z.object({ 'x-page': z.coerce.number() });
    const api = await serve(framework, gateWith({ headers }), echo);
    const { body } = await api.get('/').set({ 'X-Page': '2', 'X-Other': 'a' });
    expect(body).toMatchObject({ 'x-page': 2, 'x-other': 'a' });
  });
});

test('a header named in capitals throws at set-up', () => {
  expect(() => gateWith({ headers: object({ 'X-Page': integer }) })).toThrow(/'X-Page' in lower/);
});
