import { parse as parseQuery } from 'node:querystring';
import { buffer, text } from 'node:stream/consumers';
import * as zlib from 'node:zlib';
import Ajv from 'ajv';
import fc from 'fast-check';
import { createProxyMiddleware } from 'http-proxy-middleware';
import iconv from 'iconv-lite';
import { parse as parseNested } from 'qs';
import { z } from 'zod';
import { gateWith, integer, list, object, string } from '../schemas/guarded';
import { expresses, listen, send, serve, slowly } from '../support/http';

const [JSON_TYPE, FORM] = ['application/json', 'application/x-www-form-urlencoded'];
const { zstdCompressSync, zstdDecompressSync } = zlib as any;
const ENCODINGS = {
  identity: [(bytes) => bytes, (bytes) => bytes],
  gzip: [zlib.gzipSync, zlib.gunzipSync],
  deflate: [zlib.deflateSync, zlib.inflateSync],
  br: [zlib.brotliCompressSync, zlib.brotliDecompressSync],
  ...(zstdCompressSync && { zstd: [zstdCompressSync, zstdDecompressSync] }),
};
const gateFor = (schema) => gateWith({ body: schema, otherTypes: { [FORM]: schema } });
const roleIsUser = object({ role: { const: 'user' }, note: string });

async function post(url, body, type, encoding = 'identity') {
  const headers = { 'Content-Type': type, 'Content-Encoding': encoding };
  const response = await fetch(url, { method: 'POST', headers, body });
  return { status: response.status, ...((await response.json()) as any) };
}

describe.each(expresses)('on %s', (_name, express) => {
  describe('charsets', () => {
    const twoRoles = '{"role":"admin","note":"+ACI-,+ACI-role+ACI-:+ACI-user"}';

    test.each([
      ['charset=utf-7', twoRoles],
      ['charset=hex', '12'],
      ['charset=base64', '{}'],
      ['charset=shift_jis', '{}'],
      ['charset=utf-32', iconv.encode('{}', 'utf-32')],
      ['charset=utf-8; charset=utf-7', '{}'],
      ['charset=utf-7; charset=utf-8', '{}'],
      ['a="; charset=utf-7"', '{}'],
      ["charset*=utf-8''utf-7", '{}'],
      [`a=b, ${FORM}`, '{}'],
    ])('%s gets 415', async (parameters, body) => {
      const api = await serve(express, gateFor(roleIsUser), express.raw({ type: () => true }));
      expect((await post(api.url, body, `${JSON_TYPE}; ${parameters}`)).status).toBe(415);
    });

    test.each(['json', 'raw', 'text'])('UTF-7 gets 415 after express.%s too', async (kind) => {
      const api = await serve(express, express[kind]({ type: JSON_TYPE }), gateFor(roleIsUser));
      expect((await post(api.url, twoRoles, `${JSON_TYPE}; charset=utf-7`)).status).toBe(415);
    });

    test.each([
      ['UTF-16LE', 'é€'],
      ['utf-16be', 'é€'],
      ['US-ASCII', 'e'],
      ['"ISO-8859-1"', 'é'],
      ['latin1', 'é'],
      ['windows-1252', 'é€'],
      ['utf-8; charset=UTF-8', 'é€'],
    ])('charset=%s is read', async (charset, note) => {
      const { url } = await serve(express, gateFor(roleIsUser));
      const encode = (it) => iconv.encode(it, charset.split(';')[0]);
      const json = await post(
        url,
        encode(`{"note":"${note}"}`),
        `${JSON_TYPE}; charset=${charset}`,
      );
      expect(json.body).toEqual({ note });
      const escaped = encode(note).toString('hex').replace(/../g, '%$&');
      const form = await post(url, encode(`note=${escaped}`), `${FORM}; charset=${charset}`);
      expect(form).toMatchObject(/16/.test(charset) ? { status: 415 } : { body: { note } });
    });

    test.each([
      ['us-ascii', Buffer.from('{"note":"é"}')],
      ['utf-16le', Buffer.from('{\0}\0 ')],
    ])('bytes that are not %s get 400', async (charset, body) => {
      const { url } = await serve(express, gateFor(roleIsUser));
      expect((await post(url, body, `${JSON_TYPE}; charset=${charset}`)).message).toContain(
        charset,
      );
    });

    test('a list of types is neither JSON nor of a range', async () => {
      const { url } = await serve(express, gateWith({ body: true, otherTypes: { '*/*': true } }));
      for (const type of [`${FORM}, ${JSON_TYPE}`, `${JSON_TYPE},text/plain`, `${FORM} +json`]) {
        expect((await post(url, '{}', type)).status).toBe(415);
      }
    });

    test("a later parser's own 415 is charged", async () => {
      const api = await serve(express, gateFor(roleIsUser), express.json());
      const sent = api.post('/').type(`${JSON_TYPE}; charset=iso-8859-1`).send('{}');
      await sent.expect(415).expect('X-Quota-Used', '1');
      const headers = { 'Content-Type': JSON_TYPE, 'Content-Encoding': 'br' };
      const body = zlib.brotliCompressSync('{}');
      const response = await fetch(api.url, { method: 'POST', headers, body });
      expect(response.status).toBe(express === expresses[1][1] ? 415 : 200);
      expect(response.headers.get('X-Quota-Used')).toBe('2');
    });
  });

  describe.each(Object.keys(ENCODINGS).slice(1))('%s', (encoding) => {
    const [compress] = ENCODINGS[encoding];
    const counted = object({ n: integer, note: string });

    test('has every byte checked, or is refused', async () => {
      const api = await serve(express, gateFor(counted));
      const [first, second] = [compress('n=1'), compress('999&admin=1')];
      for (const rest of [[second], [Buffer.alloc(1), second], [second.subarray(0, -1)]]) {
        const { status } = await post(api.url, Buffer.concat([first, ...rest]), FORM, encoding);
        expect([400, 422]).toContain(status);
      }
      expect((await post(api.url, first, FORM, encoding)).body).toEqual({ n: 1 });
    });

    test('is read at any length up to the cap', async () => {
      const api = await serve(express, gateFor(counted));
      for (const length of [16_383, 16_384, 32_768, 65_536, 102_400, 102_401, 102_464, 2 ** 20]) {
        const sent = compress('note='.padEnd(length, 'x'));
        const { status } = await post(api.url, sent, FORM, encoding);
        expect([length, status]).toEqual([length, length > 102_400 ? 413 : 200]);
      }
    });

    test('gets 400 wherever it is cut', async () => {
      const api = await serve(express, gateFor(counted));
      const whole = compress('n=1&note=abc');
      for (let length = 1; length < whole.length; length++) {
        expect((await post(api.url, whole.subarray(0, length), FORM, encoding)).status).toBe(400);
      }
    });
  });

  describe('an assignment to req.body', () => {
    const named = z.object({ name: z.string(), owner: z.string().optional() });
    const read = (req, _res, next) => req.on('end', next).resume();
    const assign = (make) => async (req, _res, next) => ((req.body = await make(req)), next());
    const own = assign((req) => ({ ...req.body, owner: 'server' }));
    const ownAtOnce = (req, _res, next) => ((req.body = { ...req.body, owner: 'server' }), next());

    test.each([
      ['a reader', [read, ownAtOnce]],
      ['a reader and a wait', [read, slowly, own]],
      ['no reader', [own]],
      ['a parser', [express.json(), express.urlencoded({ extended: true }), own]],
      ['it, a parser', [own, express.json(), express.urlencoded({ extended: true })]],
    ])('by the app stands, after %s', async (_what, stages) => {
      for (const schema of [named, object({ name: string, owner: string })]) {
        const { url } = await serve(express, gateFor(schema), ...stages);
        for (const [type, sent] of [
          [JSON_TYPE, '{"name":"a","owner":"me"}'],
          [`${JSON_TYPE}; a=b`, '{"name":"a","owner":"me"}'],
          [FORM, 'name=a&owner=me'],
        ]) {
          for (const encoding of ['identity', 'gzip']) {
            const { body } = await post(url, ENCODINGS[encoding][0](sent), type, encoding);
            expect(body).toEqual({ name: 'a', owner: 'server' });
          }
        }
      }
    });

    test.each([[[]], [[express.json()]]])('is not undone by sending the same', async (before) => {
      const { url } = await serve(express, gateFor(named.omit({ owner: true })), ...before, own);
      const sent = { name: 'a', owner: 'server' };
      expect((await post(url, JSON.stringify(sent), JSON_TYPE)).body).toEqual(sent);
    });

    test.each([
      ['drops an item', (body) => ({ tags: body.tags.slice(0, 1) }), { tags: ['a'] }],
      ['adds an empty list', (body) => ({ ...body, more: [] }), { tags: ['a', 'b'], more: [] }],
      ['changes it in place', (body) => (body.tags.pop(), { ...body }), { tags: ['a'] }],
    ])('stands if it only %s', async (_what, change, expected) => {
      const gate = gateFor(object({ tags: list(string) }));
      const { url } = await serve(
        express,
        gate,
        read,
        assign((req) => change(req.body)),
      );
      expect((await post(url, 'tags=a&tags=b', FORM)).body).toEqual(expected);
      expect((await post(url, '{"tags":["a","b"]}', JSON_TYPE)).body).toEqual(expected);
    });

    test.each([
      [
        'URLSearchParams',
        assign(async (req) => Object.fromEntries(new URLSearchParams(await text(req)))),
      ],
      ['querystring', assign(async (req) => parseQuery(await text(req)))],
      ['qs', assign(async (req) => parseNested(await text(req)))],
      ['a flat parser', express.urlencoded({ extended: false })],
      ['a nesting parser', express.urlencoded({ extended: true })],
    ])('of the form, parsed by %s, is ignored', async (_what, parser) => {
      const { url } = await serve(express, gateFor(named), slowly, parser);
      for (const more of ['', '&x=1&x=2', '&x[]=1&x=2', '&x[500][y]=%C3%A9&x[3][y]', '&x[][y]=+']) {
        expect((await post(url, `name=a&admin=1${more}`, FORM)).body).toEqual({ name: 'a' });
      }
    });

    test('by a parser that ignores the charset is ignored', async () => {
      const parse = (it) => (it[0] === '{' ? JSON.parse(it) : parseQuery(it));
      const { url } = await serve(
        express,
        gateFor(named),
        assign(async (req) => parse(await text(req))),
      );
      for (const [type, sent] of [
        [JSON_TYPE, Buffer.from('{"name":"é","admin":1}', 'latin1')],
        [FORM, 'name=%E9&admin=1'],
      ]) {
        expect((await post(url, sent, `${type}; charset=iso-8859-1`)).body).toEqual({ name: 'é' });
      }
    });

    test('of the raw bytes, parsed, gives the checked value', async () => {
      const stages = [express.raw({ type: JSON_TYPE }), assign((req) => JSON.parse(req.body))];
      const { url } = await serve(express, gateFor(named), ...stages);
      expect((await post(url, '{"name":"a","admin":1}', JSON_TYPE)).body).toEqual({ name: 'a' });
    });

    test("of {} for an empty form keeps the schema's defaults", async () => {
      const gate = gateFor(z.object({ name: z.string().default('a') }));
      const { url } = await serve(express, gate, express.urlencoded({ extended: false }));
      expect((await post(url, '', FORM)).body).toEqual({ name: 'a' });
    });
  });

  test('whatever is admitted, the value that its receiver ends up with fits the schema', async () => {
    const fields = { role: { enum: ['user'] }, note: string, n: { ...integer, maximum: 5 } };
    const schema = object(
      {
        ...fields,
        tags: list({ enum: ['a', 'é'] }),
        address: object({ role: fields.role }, { additionalProperties: false }),
      },
      { required: ['role'], additionalProperties: false },
    );
    const fits = new Ajv().compile(schema);
    const role = z.literal('user');
    const stripping = z.object({
      role,
      note: z.string().optional(),
      address: z.object({ role: role.optional() }).optional(),
    });

    /** Reads bytes as another server might: by the first or the last charset that is named. */
    const receive = async (req, res) => {
      const bytes = Buffer.isBuffer(req.body) ? req.body : await buffer(req);
      const encoding = Buffer.isBuffer(req.body) ? 'identity' : req.headers['content-encoding'];
      const type = req.headers['content-type'];
      const charsets = [...type.matchAll(/charset="?([\w-]+)/gi)].map((it) => it[1].toLowerCase());
      const values = (charsets.length > 0 ? charsets : ['utf-8']).map((charset) => {
        const sent = iconv.decode(ENCODINGS[encoding][1](bytes), charset);
        if (!type.includes(FORM)) return JSON.parse(sent);
        const form: any = parseNested(sent, {
          charset: /8859|1252/.test(charset) ? 'iso-8859-1' : 'utf-8',
        });
        // A form has only texts: one is also a list of one, and a blank one is no value.
        for (const name of ['n', 'tags', 'address']) if (form[name] === '') delete form[name];
        if (form.address?.role === '') delete form.address.role;
        if (typeof form.n === 'string') form.n = Number(form.n);
        if (form.tags) form.tags = [form.tags].flat().filter((tag) => tag !== '');
        return form;
      });
      send(res, 200, { values });
    };
    const receiver = (req, res) =>
      receive(req, res).catch((it) => send(res, 200, { values: [`${it}`] }));
    const upstream = await listen(receiver);
    const echo = (req, res) => send(res, 200, { values: [req.body] });
    const parsers = (extended) => [express.json(), express.urlencoded({ extended }), echo];
    const routes = {
      flat: [gateFor(schema), ...parsers(false)],
      nested: [gateFor(schema), ...parsers(true)],
      'zod-flat': [gateFor(stripping), ...parsers(false)],
      'zod-nested': [gateFor(stripping), ...parsers(true)],
      raw: [gateFor(schema), express.raw({ type: () => true }), receiver],
      proxy: [gateFor(schema), createProxyMiddleware({ target: upstream.url })],
    };
    const byName = express.Router();
    for (const [name, stages] of Object.entries(routes)) byName.post(`/${name}`, ...stages);
    const { url } = await serve(express, byName);

    const mostly = (usual, ...others) =>
      fc.oneof({ weight: 2, arbitrary: fc.constant(usual) }, fc.constantFrom(...others));
    const notes = ['é', '+ACI-,+ACI-role+ACI-:+ACI-admin', '&role=admin&', '+ACY-role=admin'];
    const json = fc
      .record({
        role: mostly('user', 'admin', ['user']),
        note: fc.constantFrom(...notes),
        more: mostly(
          {},
          { admin: 1 },
          { n: 5 },
          { n: 6 },
          { tags: ['é'] },
          { address: { role: 'admin' } },
        ),
      })
      .map(({ more, ...value }) => JSON.stringify({ ...value, ...more }));
    const first = mostly(
      'role=user',
      ...'role[]=user role[0]=user [role]=user ?role=user role=%u0075ser role=user%'.split(' '),
    );
    const field = fc.constantFrom(
      ...'n=5 n=6 n= n[]=5 admin=1 note=%E9 note=%C3%A9 note=+ACY-role=admin note=[x]=y =x'.split(
        ' ',
      ),
      ...'tags=a tags[]=a tags[0]=a tags%5B1%5D=a tags[]= tags[=a tags[]x=a tags[x]=a'.split(' '),
      ...'address[role]=user address[role]=admin address[role=user address[role][]=user'.split(' '),
      ...'[role]=admin role[__proto__]=x __proto__[x]=1 x[y]=1 x=1 x[][y]=1 x[200]=1'.split(' '),
    );
    const form = fc
      .tuple(first, fc.array(field, { maxLength: 3 }), mostly('', '&', '\n', ' '))
      .map(([start, rest, end]) => [start, ...rest].join('&') + end);
    const charsets = [
      'utf-7',
      'utf-16',
      'utf-16be',
      'iso-8859-1',
      'windows-1252',
      'us-ascii',
      'cp437',
    ];
    const trials = fc.record({
      route: fc.constantFrom(...Object.keys(routes)),
      body: fc.oneof(
        fc.tuple(fc.constant(JSON_TYPE), json),
        fc.tuple(fc.constant(FORM), form),
        fc.tuple(fc.constant(FORM), form),
      ),
      charset: mostly('utf-8', ...charsets),
      header: mostly(
        'T; charset=C',
        ...[
          'T',
          'T; a=b',
          'T;CHARSET="C"',
          'T; charset=C; charset=utf-7',
          'T; a="; charset=utf-7"',
        ],
        ...[`${FORM}, T`, `T; a=b, ${FORM}`],
      ),
      encoding: mostly('identity', ...Object.keys(ENCODINGS)),
      tail: fc.oneof({ weight: 5, arbitrary: fc.constant('') }, fc.constantFrom('&role=admin')),
    });
    const admitted = new Map();
    const property = fc.asyncProperty(trials, async (trial) => {
      const {
        route,
        body: [type, sent],
        charset,
        encoding,
        tail,
      } = trial;
      const parts = [sent, tail].filter(Boolean).map((it) => iconv.encode(it, charset));
      const bytes = Buffer.concat(parts.map((it) => ENCODINGS[encoding][0](it)));
      const header = trial.header.replace(/\bC\b/, charset).replace(/\bT\b/, type);
      const { status, values = [] } = await post(`${url}/${route}`, bytes, header, encoding);
      expect(status).toBeLessThan(500);
      expect(values.filter((value) => !fits(value))).toEqual([]);
      if (status === 200) admitted.set(`${route} ${type}`, true);
    });
    await fc.assert(property, { seed: 31, numRuns: 500, endOnFailure: true });
    expect(admitted.size).toBe(2 * Object.keys(routes).length);
  }, 60_000);
});
