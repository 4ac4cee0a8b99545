import { existsSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { chromium, type Browser } from 'playwright-core';
import { z } from 'zod';
import { expresses, later, serve } from '../support/http';
import { gateWith, integer, list, object, orNull, outcome, string } from './guarded';

const FORM = 'application/x-www-form-urlencoded';
const boolean = { type: 'boolean' };
const gateFor = (schema) => gateWith({ otherTypes: { [FORM]: schema }, unknownFields: 'allow' });

describe.each(expresses)('a form on %s', (_name, express) => {
  const post = async (schema, text, ...after) =>
    (await serve(express, gateFor(schema), ...after)).post('/').type(FORM).send(text);
  async function seen(schema, text, ...after) {
    const response = await post(schema, text, ...after);
    return response.status === 200 ? response.body.body : outcome(response);
  }

  test.each([
    ['a JSON Schema', object({ name: string })],
    ['a Standard Schema', z.looseObject({ name: z.string() })],
  ])('has the names that %s does not list nested', async (_what, schema) => {
    const text = 'name=x&address[city]=Leeds&tags[]=a&lines[0][n]=1&lines[1][n]=2';
    for (const after of [[], [express.urlencoded({ extended: true })]]) {
      expect(await seen(schema, text, ...after)).toEqual({
        name: 'x',
        address: { city: 'Leeds' },
        tags: ['a'],
        lines: [{ n: '1' }, { n: '2' }],
      });
    }
  });

  test('keeps a name with brackets that its JSON Schema lists', async () => {
    const schema = object({ 'ids[]': list(integer), 'one[]': integer, 'age[gte]': integer });
    expect(await seen(schema, 'ids[]=1&one[]=2&age[gte]=3')).toEqual({
      'ids[]': [1],
      'one[]': 2,
      'age[gte]': 3,
    });
  });

  test.each([
    ['v=on', boolean, { v: true }],
    ['v=on', string, { v: 'on' }],
    ['v=', integer, {}],
    ['v=', boolean, {}],
    ['v=', list(integer), {}],
    ['v=', { ...string, format: 'date' }, {}],
    ['v=', { enum: ['s', 'm'] }, {}],
    ['v=', string, { v: '' }],
    ['v=', orNull(integer), { v: null }],
    ['v=', { ...string, minLength: 1 }, 'v minLength'],
    ['v[age]=&v[n]=1', object({ age: integer, n: integer }), { v: { n: 1 } }],
    ['v[age]=', object({ age: integer }, { required: ['age'] }), 'v.age required'],
    ['v[]=&v[]=2', list(integer), { v: [2] }],
    ['v=&v=2', { type: 'array', prefixItems: [integer, integer] }, 'v.0 type'],
    ['v=[1,2]', list(integer), { v: [1, 2] }],
    ['v=["a","b"]', list(string), { v: ['a', 'b'] }],
    ['v=[{"n":1}]', list(object({ n: integer })), { v: [{ n: 1 }] }],
    ['v=[]', list(string), { v: [] }],
    ['v=["a","b"]', list(string, { maxItems: 1 }), 'v maxItems'],
    ['v=[1,]', list(integer), 'v style'],
    ['v=[draft]', list(string), { v: ['[draft]'] }],
    ['v=[1]', string, { v: '[1]' }],
    ['v[]=a', string, 'v type'],
    ['v=100%', string, { v: '100%' }],
    ['v=%EF%BB%BFa%0A', string, { v: '\ufeffa\n' }],
  ])('%s under %j gives %j', async (text, v, expected) => {
    expect(await seen(object({ v }), text)).toEqual(expected);
  });

  test.each([
    ['name=Zo%EB', "'name' has percent escapes that are not valid utf-8"],
    ['Zo%EB=1', 'not valid utf-8'],
    ['name=5%%20off', 'percent escapes'],
    ['name=a\n', 'line break'],
    ['name=a ', 'a space'],
    ['\ufeffname=a', 'byte order mark'],
    ['?name=a', '"?"'],
    ['name=a[0]=1', '%3D'],
    ['[name]=a', 'looks like JSON'],
    ['name]=a', "'name]' is not a name"],
    ['a[b]c=1', "'a[b]c' is not a name"],
    ['a[__proto__]=1', 'is not a name'],
    ['a=1&a[b]=2', "'a[b]' clashes"],
    ['a[b]=2&a[]=1', "'a[]' clashes"],
  ])('%j gets 400, naming the cause', async (text, cause) => {
    expect(await post(object({ name: string }), text)).toMatchObject({
      status: 400,
      body: { error: 'invalid_form', message: expect.stringContaining(cause) },
    });
  });
});

const executablePath = process.env.PATH.split(delimiter)
  .map((folder) => join(folder, 'chromium'))
  .find(existsSync);
const describeChromium = executablePath || process.env.REQUIRE_SERVERS ? describe : describe.skip;

describeChromium('in Chromium', () => {
  // A browser is several times slower while other suites share the processor.
  const TIMEOUT_MS = 120_000;
  let browser: Browser;
  beforeAll(async () => {
    if (!executablePath) throw new Error('Install chromium (on Debian: apt-get install chromium).');
    const args = ['--disable-gpu', '--disable-background-networking', '--disable-component-update'];
    browser = await chromium.launch({ executablePath, args });
  }, TIMEOUT_MS);
  afterAll(() => browser?.close(), TIMEOUT_MS);

  const html = `<form method="post">
    <input name="name"> <textarea name="note"></textarea>
    <input type="checkbox" name="gift"> <input type="checkbox" name="news">
    <input type="number" name="age"> <input type="date" name="born">
    <select name="size"><option value="">Choose<option>s</select>
    <input name="address[city]" value="Leeds"> <input type="number" name="address[floor]">
    <input type="number" name="lines[0][n]" value="2"> <input name="utm[source]" value="ad">
    <input type="checkbox" name="tags[]" value="a" checked> <input type="checkbox" name="tags[]" value="b">
    <input type="hidden" name="ids" value="[1,2]"> <button>Send</button>
  </form>`;
  const order = object({
    ...{ name: string, note: string, gift: boolean, news: boolean, age: integer },
    ...{ born: { ...string, format: 'date' }, size: { enum: ['s'] }, ids: list(integer) },
    ...{ address: object({ city: string, floor: integer }), lines: list(object({ n: integer })) },
  });

  test.each(expresses)(
    'a form arrives on %s as its author means it',
    async (_name, express) => {
      const form = express.Router().get('/', (_req, res) => res.send(html));
      const api = await serve(
        express,
        form,
        gateFor(order),
        express.urlencoded({ extended: true }),
      );
      const page = await browser.newPage();
      later(() => page.close());
      await page.goto(api.url);
      await page.fill('[name=name]', 'Zoë & 100% a[0]=b+c');
      await page.fill('[name=note]', 'one\ntwo\n');
      await page.check('[name=gift]');
      const answer = page.waitForResponse((it) => it.request().method() === 'POST');
      await page.click('button');
      expect((await (await answer).json()).body).toEqual({
        name: 'Zoë & 100% a[0]=b+c',
        note: 'one\r\ntwo\r\n',
        gift: true,
        address: { city: 'Leeds' },
        lines: [{ n: 2 }],
        utm: { source: 'ad' },
        tags: ['a'],
        ids: [1, 2],
      });
    },
    TIMEOUT_MS,
  );
});

describe.each(expresses)('a form that parsers could read in two ways, on %s', (_name, express) => {
  const stripping = z.object({ name: z.string().max(5) });
  async function seen(schema, parser, text) {
    const api = await serve(express, gateFor(schema), parser);
    const { status, body } = await api.post('/').type(FORM).send(text);
    return status === 200 ? body.body : body.error;
  }
  const withSentinel = () => express.urlencoded({ extended: true, charsetSentinel: true });

  test.each([
    ['{"admin":true,"x":"&name=a&y="}', express.json({ type: '*/*' }), 'invalid_form'],
    ['name=a&admin=1&x%5B%5D=é%', express.urlencoded({ extended: false }), 'invalid_form'],
    ['utf8=%26%2310003%3B&name=%C3%A9&admin=1', withSentinel(), 'invalid_form'],
    ['utf8=%E2%9C%93&name=%C3%A9&admin=1', withSentinel(), { name: 'é' }],
  ])('%s never brings a dropped field back', async (text, parser, expected) => {
    expect(await seen(stripping, parser, text)).toEqual(expected);
  });

  test.each([
    ['ok=0&ok=1', { ok: true }],
    ['ok=true&ok=false', { ok: true }],
    ['ok=0', { ok: false }],
    ['ok=1&ok=maybe', 'validation_failed'],
  ])('%s is a checkbox beside its hidden input', async (text, expected) => {
    const schema = { type: 'object', properties: { ok: boolean } };
    expect(await seen(schema, express.urlencoded({ extended: true }), text)).toEqual(expected);
  });
});
