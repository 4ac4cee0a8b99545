// Nothing here is timed. Work is counted by a format's calls, or the input is one on which work
// that grows faster than the body would outlast any test.
import { bodyGuard, integer, list, object, string, times } from './guarded';

const large = { maxBody: '8mb' };
const self = { $ref: '#' };
const chain = (depth, card, last = card) =>
  depth === 1 ? last : { ...card, children: [chain(depth - 1, card, last)] };

function cards(branch, more = {}) {
  const base = object({ title: { ...string, format: 'counted' }, children: list(self) });
  const oneOf = ['a', 'b', 'c'].map((name) => ({
    allOf: [{ $ref: '#/$defs/base' }, branch(name)],
  }));
  return { $defs: { base }, oneOf, ...more };
}
const tagged = (name) => object({ kind: { const: name } }, { required: ['kind'] });
const untagged = (name) => object({ [name]: integer }, { required: [name] });

test.each([
  ['a tag', cards(tagged), { kind: 'c' }],
  ['a discriminator', cards(tagged, { discriminator: { propertyName: 'kind' } }), { kind: 'c' }],
  ['no tag', cards(untagged), { c: 1 }],
])('nested cards with %s are each checked a few times', async (_what, schema, fields) => {
  const counted = jest.fn(() => true);
  const post = await bodyGuard(schema, {}, { formats: { counted } });
  const card = { ...fields, title: '' };
  for (const [last, expected] of [
    [card, /^ok$/],
    [{ title: '' }, /^(children.0.){31}\w+ required$/],
    [{ ...card, x: 1 }, /^(children.0.){31}x additionalProperties$/],
  ] as const) {
    counted.mockClear();
    expect(await post(chain(32, card, last))).toMatch(expected);
    expect(counted.mock.calls.length).toBeGreaterThan(30);
    expect(counted.mock.calls.length).toBeLessThan(32 * 10);
  }
});

test.each([
  ['allOf', { allOf: [list(self), list(self)] }],
  ['if', { if: list(self), then: list(self), else: false }],
  ['not', list(self, { not: { not: list(self) } })],
  ['contains', list(self, { contains: self, minContains: 0, maxContains: 999 })],
  ['unevaluatedItems', { anyOf: [list(self), list(self)], unevaluatedItems: false }],
])('a deep valid body is served under %s twice over', async (_what, schema) => {
  const deep = JSON.parse('['.repeat(63) + ']'.repeat(63));
  expect(await (await bodyGuard(schema))(times(200, () => deep))).toBe('ok');
});

function linkedModels(count, model) {
  const next = () => list({ anyOf: times(count, (i) => ({ $ref: `#/$defs/${i}` })) });
  return { $ref: '#/$defs/0', $defs: { ...times(count, (i) => model(i, next())) } };
}

test('a large valid body is served under 200 linked models', async () => {
  const model = (i, next) => object({ [`f${i}`]: integer, next }, { required: [`f${i}`] });
  const post = await bodyGuard(linkedModels(200, model));
  expect(await post({ f0: 0, next: times(3000, () => ({ f199: 1, next: [{ f198: 1 }] })) })).toBe(
    'ok',
  );
});

test('work past the bound is a 422, and the next request starts afresh', async () => {
  const post = await bodyGuard(
    linkedModels(100, (i, next) => object({ [`f${i}`]: integer, next })),
  );
  expect(await post({ next: times(20_000, () => ({})) })).toBe('maxWork');
  expect(await post({ next: [{ next: [{ f1: 1, f99: 1 }] }] })).toBe('ok');
});

test('long lists are checked for uniqueItems and enum', async () => {
  const unique = await bodyGuard({ uniqueItems: true }, {}, large);
  const items = times(100_000, (id) => ({ id }));
  expect(await unique(items)).toBe('ok');
  expect(await unique([{ id: 50_000 }, ...items])).toBe('uniqueItems');
  const among = await bodyGuard(list({ enum: items }), {}, large);
  expect(await among(items)).toBe('ok');
});

test('uniqueItems in a plain schema does not follow a value past the depth limit', async () => {
  const post = await bodyGuard(list(string, { uniqueItems: true }));
  const deep = '['.repeat(20_000) + ']'.repeat(20_000);
  expect(await post.postText(`[${deep},${deep}]`)).toBe('maxDepth');
});

test.each([
  ['url', 'http://', 'a:'],
  ['url', 'http://', 'a'],
  ['uri', 'http://', 'a'],
  ['uri-reference', '//', 'a:'],
  ['iri', 'a:', '/é'],
  ['uri-template', '{', 'a,'],
  ['email', 'a@', 'a.'],
  ['idn-email', 'a@', 'é'],
  ['idn-hostname', '', '実'],
  ['byte', '', 'AAAA'],
  ['json-pointer', '', '/a'],
  ['regex', '', '\\p{L}'],
])('the format %s refuses %s and a million times %s', async (format, start, unit) => {
  const post = await bodyGuard({ format }, {}, large);
  expect(await post(`${start}${unit.repeat(1e6)} ~`)).toBe('format');
});

test('a data URI of megabytes is a valid uri', async () => {
  const post = await bodyGuard({ format: 'uri' }, {}, large);
  expect(await post(`data:image/png;base64,${'AAAA'.repeat(2e6)}`)).toBe('ok');
});
