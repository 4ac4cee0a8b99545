import multer from 'multer';
import { routesFrom } from 'quotagate/openapi';
import { integer, object } from '../schemas/guarded';
import { catchWarnings, expresses, serve } from '../support/http';
import { documentOf, gateOf, ref, takes } from './documents';

const MULTIPART = 'multipart/form-data';
const schema = object({ n: integer });
const file = { type: 'string', format: 'binary' };
const only = (content) => ({ requestBody: { content } });

let warnings;
beforeEach(() => void (warnings = catchWarnings()));

describe.each(expresses)('a type that cannot be checked, on %s', (_name, express) => {
  async function operation(post, options = {}) {
    const document = documentOf({ '/': { post } }, { components: { schemas: { file } } });
    const api = await serve(express, gateOf(routesFrom(document, options)), multer().none());
    const status = async (type, text = 'a') => (await api.post('/').type(type).send(text)).status;
    return { api, status, multipart: () => api.post('/').field('n', 'x') };
  }

  test('gets 415 beside a checked type, also where a range would take it', async () => {
    for (const more of [{}, { '*/*': {} }]) {
      const { api, multipart } = await operation(
        takes(schema, { [MULTIPART]: { schema }, ...more }),
      );
      const { status, body } = await multipart();
      expect([status, api.handled]).toEqual([415, 0]);
      expect(body.message).not.toContain(MULTIPART);
      await api.post('/').send({ n: 1 }).expect(200);
    }
  });

  test("gets 415 under a range's schema", async () => {
    const { status } = await operation(only({ '*/*': { schema } }));
    expect([await status('text/plain'), await status('json', '{"n":1}')]).toEqual([415, 200]);
  });

  test.each([
    [MULTIPART, MULTIPART],
    [MULTIPART, 'multipart/*'],
    ['*/*', MULTIPART],
  ])('%s is let in by unchecked: [%p]', async (declared, named) => {
    const post = takes(schema, { [declared]: { schema }, 'text/xml': { schema } });
    const { multipart, status } = await operation(post, { unchecked: [named] });
    expect((await multipart()).body.body).toEqual({ n: 'x' });
    expect([await status('text/xml'), await status('json', '{"n":""}')]).toEqual([415, 422]);
  });

  test('unchecked does not lift the check of JSON or a form, nor add a type', async () => {
    const unchecked = ['application/json', 'application/x-www-form-urlencoded', 'text/xml'];
    const { status } = await operation(only({ 'application/*': { schema } }), { unchecked });
    expect([await status('json', '{"n":""}'), await status('form', 'n=x')]).toEqual([422, 422]);
    expect(await status('text/xml')).toBe(415);
  });

  test.each([
    ['no checked type', only({ 'image/png': { schema } })],
    ['JSON with no schema', only({ 'application/json': {}, 'image/png': { schema } })],
    ...[undefined, {}, true, file, ref('file'), { contentMediaType: 'image/png' }].map((it) => [
      `the schema ${JSON.stringify(it)}`,
      takes(schema, { 'image/png': { schema: it } }),
    ]),
  ])('passes with %s', async (_what, post) => {
    const { status } = await operation(post);
    expect([await status('image/png'), warnings]).toEqual([200, []]);
  });
});

test('one warning counts the operations and names the option', () => {
  const post = takes(schema, { [MULTIPART]: { schema } });
  const put = takes(schema, { 'text/xml': { schema: { $ref: 'other.yaml' } } });
  const paths = { '/a': { post, put }, '/b': { post, put: takes(schema) } };
  const document = documentOf(paths, { servers: [{ url: '/v1' }, { url: '/v2' }] });
  routesFrom(document);
  routesFrom(document, { unchecked: [MULTIPART, 'text/xml'] });
  expect(warnings).toEqual([
    expect.stringMatching(
      /3 of the operations .* unchecked: \['text\/xml', 'multipart\/form-data'\]/,
    ),
  ]);
});

test.each([[MULTIPART], [['multipart']], [['Text/XML']]])(
  'unchecked: %j throws',
  (unchecked: any) => {
    expect(() => routesFrom(documentOf({}), { unchecked })).toThrow(/unchecked must be a list/);
  },
);
