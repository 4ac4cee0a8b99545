import { once } from 'node:events';
import { PassThrough, Readable } from 'node:stream';
import { buffer, text } from 'node:stream/consumers';
import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises';
import { gzipSync } from 'node:zlib';
import express5 from 'express';
import express4 from 'express4';
import fc from 'fast-check';
import { inputOf, quotagate } from 'quotagate';
import getRawBody from 'raw-body';
import { z } from 'zod';
import { clockAt, expresses, later, listen, rawRequest, send, serve, until } from '../support/http';

const gateWith = (options) =>
  quotagate({ limit: 9999, per: 'day', now: clockAt().now, ...options });
const event = { body: z.object({ id: z.string(), seen: z.boolean().default(true) }) };
const echo = (req, res) => send(res, 200, req.body);

async function post(url, body, headers = {}) {
  const options = { method: 'POST', headers: { 'Content-Type': 'application/json', ...headers } };
  const response = await fetch(url, { ...options, body });
  return { status: response.status, body: (await response.json()) as any };
}

const collect = (listenOn) => (req) =>
  new Promise((resolve) => {
    const chunks = [];
    listenOn(req, chunks).on('end', () => resolve(Buffer.concat(chunks)));
  });
const verified = (parser) => (req, res) =>
  new Promise((resolve, reject) => {
    const verify = (_req, _res, bytes) => resolve(bytes);
    parser({ type: () => true, limit: '1mb', verify })(req, res, (error) => reject(error));
  });

const READERS = {
  data: collect((req, chunks) => req.on('data', (chunk) => chunks.push(chunk))),
  readable: collect((req, chunks) =>
    req.on('readable', () => {
      for (let chunk; (chunk = req.read()) !== null;) chunks.push(chunk);
    }),
  ),
  'for await': (req) => buffer(req),
  pipe: (req) => buffer(req.pipe(new PassThrough({ highWaterMark: 64 }))),
  'web stream': (req) => buffer(Readable.toWeb(req) as any),
  fetch: (req) =>
    new Request('http://test/', { method: 'POST', body: req, duplex: 'half' }).arrayBuffer(),
  'raw-body': (req) => getRawBody(req),
  "Express 5's json": verified(express5.json),
  "Express 4's json": verified(express4.json),
  "Express 5's raw": verified(express5.raw),
};

const WAITS = { none: undefined, tick: () => null, turn: () => nextTurn(), long: () => sleep(5) };

test('a later reader gets the bytes that were sent, however they arrive', async () => {
  const anything = { maxBody: '1mb', schema: { body: true, optionalBody: true } };
  const gates = {
    measured: [gateWith({ maxBody: '1mb' })],
    checked: [gateWith(anything)],
    twice: [gateWith({ maxBody: '1mb' }), gateWith(anything)],
  };
  let trial;
  const waiting = (when) => async (_req, _res, next) => {
    const wait = WAITS[trial[when]];
    if (wait) await wait();
    next();
  };
  const app = express5().use(waiting('before'));
  for (const [name, stages] of Object.entries(gates)) app.use(`/${name}`, stages);
  app.use(waiting('after'), async (req, res) => {
    const got = Buffer.from(await READERS[trial.reader](req, res));
    send(res, 200, { bytes: got.length, isSame: got.equals(trial.sent) });
  });
  const api = await listen(app);

  const wait = fc.constantFrom(...Object.keys(WAITS));
  const trials = fc.record({
    gate: fc.constantFrom(...Object.keys(gates)),
    reader: fc.constantFrom(...Object.keys(READERS)),
    items: fc.constantFrom(-1, 0, 1, 60, 3000, 30_000),
    isChunked: fc.boolean(),
    writes: fc.array(fc.tuple(fc.constantFrom(1, 2, 10, 999, 16_384, 70_000), wait), {
      maxLength: 40,
    }),
    before: wait,
    beforeEnd: wait,
    after: wait,
  });
  const property = fc.asyncProperty(trials, async (given) => {
    const value = Array.from({ length: given.items }, (_, i) => `é${i}`);
    const sent = Buffer.from(given.items < 0 ? '' : JSON.stringify(value));
    trial = { ...given, sent };
    const raw = await rawRequest(api, `POST /${given.gate}`, {
      'Content-Type': 'application/json',
      ...(given.isChunked ? { 'Transfer-Encoding': 'chunked' } : { 'Content-Length': sent.length }),
    });
    raw.socket.setNoDelay();
    let rest = sent;
    for (const [size, pause] of [...given.writes, [Infinity, given.beforeEnd]] as any) {
      const piece = rest.subarray(0, size);
      if (piece.length === 0) break;
      rest = rest.subarray(piece.length);
      const parts = given.isChunked ? [`${piece.length.toString(16)}\r\n`, piece, '\r\n'] : [piece];
      raw.socket.write(Buffer.concat(parts.map((part) => Buffer.from(part))));
      await WAITS[pause]?.();
    }
    if (given.isChunked) raw.end();
    expect(await raw.answer()).toEqual({ status: 200, body: { bytes: sent.length, isSame: true } });
    raw.socket.destroy();
  });
  await fc.assert(property, { seed: 17, numRuns: 300, endOnFailure: true });
});

describe.each(expresses)('behind a body schema on %s', (_name, express) => {
  const [sent, checked] = ['{"id":"a","more":1}', { id: 'a', seen: true }];
  const zipped = { 'Content-Encoding': 'gzip' };

  test("a parser's verify and limit apply", async () => {
    const verify = (req) => {
      if (!req.headers['x-signature']) throw Object.assign(new Error('Unsigned'), { status: 401 });
    };
    const parser = express.json({ verify, limit: 30 });
    const { url } = await serve(express, gateWith({ schema: event }), parser, echo);
    const signed = { 'X-Signature': '1' };
    expect((await post(url, sent)).status).toBe(401);
    expect((await post(url, gzipSync(sent), zipped)).status).toBe(401);
    expect((await post(url, sent.padEnd(31), signed)).status).toBe(413);
    expect((await post(url, sent, signed)).body).toEqual(checked);
    expect((await post(url, gzipSync(sent), { ...signed, ...zipped })).body).toEqual(checked);
  });

  test('a raw parser gives bytes, also in a wrapper and just before express.json', async () => {
    const raw = express.raw({ type: 'application/json' });
    const wrapped = (req, res, next) => raw(req, res, next);
    const { url } = await serve(
      express,
      gateWith({ schema: event }),
      wrapped,
      express.json(),
      echo,
    );
    expect((await post(url, sent)).body).toEqual(Buffer.from(sent).toJSON());
  });

  const own = (req, _res, next) => ((req.body = { ...req.body, own: 1 }), next());
  const read = async (req, _res, next) => (await buffer(req), next());
  const parse = async (req, _res, next) => ((req.body = JSON.parse(await text(req))), next());

  test.each([
    ['a parser with a reviver', [express.json({ reviver: (_key, value) => value || 0 })], checked],
    ['a parser written by hand', [parse], checked],
    ["the app's own value", [own], { ...checked, own: 1 }],
    ["a parser and the app's own value", [express.json(), own], { ...checked, own: 1 }],
    ["the app's own value and a parser", [own, express.json()], { ...checked, own: 1 }],
    ["a reader and the app's own value", [read, own], { ...checked, own: 1 }],
  ])('req.body and inputOf after %s', async (_what, stages, body) => {
    const { url } = await serve(express, gateWith({ schema: event }), ...stages, (req, res) =>
      send(res, 200, [req.body, inputOf(req)]),
    );
    expect((await post(url, sent)).body).toEqual([body, { body: checked }]);
  });

  test('an output that is false outlasts a parser', async () => {
    const gate = gateWith({ schema: { body: event.body.transform(() => false) } });
    const { url } = await serve(express, gate, express.json(), echo);
    expect((await post(url, sent)).body).toBe(false);
  });

  test('a listener before the gate and a parser after it both get the body once', async () => {
    let seen = '';
    const watch = (req, _res, next) => (req.on('data', (chunk) => (seen += chunk)), next());
    const raw = express.text({ type: () => true });
    const { url } = await serve(express, watch, gateWith({ schema: event }), raw, echo);
    expect([(await post(url, sent)).body, seen]).toEqual([sent, sent]);
  });

  test('a request that nothing else reads still closes', async () => {
    let isClosed = false;
    const watch = (req, _res, next) => (req.on('close', () => (isClosed = true)), next());
    const { url } = await serve(express, watch, gateWith({ schema: event }));
    expect((await post(url, sent)).status).toBe(200);
    await until(() => isClosed);
  });

  test('inputOf gives the converted values of the route table', async () => {
    const numbers = { properties: { id: { type: 'integer' }, 'x-n': { type: 'integer' } } };
    const schema = { params: numbers, query: numbers, headers: numbers };
    const app = express().use(gateWith({ routes: { '/pages/:id': { schema } } }));
    const api = await listen(app.get(['/pages/:id', '/'], (req, res) => res.json(inputOf(req))));
    expect((await api.get('/pages/7?id=8').set('X-N', '9')).body).toEqual({
      params: { id: 7 },
      query: { id: 8 },
      headers: expect.objectContaining({ 'x-n': 9 }),
    });
    await api.get('/').expect({});
  });

  test.each([
    [sent, {}],
    [gzipSync(sent), zipped],
  ])('fake timers do not hold a request up', async (body, headers) => {
    const api = await serve(express, gateWith({ schema: event }), express.json(), echo);
    const length = { 'Content-Type': 'application/json', 'Content-Length': body.length };
    jest.useFakeTimers();
    later(() => jest.useRealTimers());
    const { socket } = await rawRequest(api, 'POST /', { ...length, ...headers });
    socket.write(body);
    expect(String(await once(socket, 'data'))).toMatch(/^HTTP\/1.1 200/);
  });
});

test('chunks may be Uint8Arrays, as on Deno', async () => {
  const pieces = ['{"id"', ':"é', '"}'].map((piece) => new TextEncoder().encode(piece));
  const req: any = Readable.from(pieces, { objectMode: false });
  const read = req.read.bind(req);
  req.read = (size) => ((chunk) => chunk && new Uint8Array(chunk))(read(size));
  const headers = { 'content-type': 'application/json', 'transfer-encoding': 'chunked' };
  Object.assign(req, { method: 'POST', url: '/', ip: '203.0.113.7', headers });
  const res: any = { setHeader() {}, getHeader() {}, on() {} };
  await new Promise((resolve) => gateWith({ schema: event })(req, res, resolve));
  expect([req.body.id, await text(req)]).toEqual(['é', '{"id":"é"}']);
});

test('compressed bodies that arrive together each get their own value', async () => {
  const { url } = await serve(express5, gateWith({ maxBody: '6mb', schema: event }), echo);
  const ids = Array.from({ length: 20 }, (_, i) => `${i}`.repeat(20_000));
  const answers = ids.map((id) =>
    post(url, gzipSync(JSON.stringify({ id })), { 'Content-Encoding': 'gzip' }),
  );
  expect((await Promise.all(answers)).map(({ body }) => body.id)).toEqual(ids);
});
