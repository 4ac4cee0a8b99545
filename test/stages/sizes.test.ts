import { AsyncLocalStorage } from 'node:async_hooks';
import { randomBytes } from 'node:crypto';
import { gzipSync } from 'node:zlib';
import express from 'express';
import multer from 'multer';
import { quotagate } from 'quotagate';
import {
  CHUNKED,
  clockAt,
  frameworks,
  listen,
  postChunked,
  rawRequest,
  send,
  serve,
  slowly,
  until,
} from '../support/http';

const gateWith = (options) => quotagate({ limit: 100, per: 'day', now: clockAt().now, ...options });
const spent = async (api) => (await api.get('/')).headers['x-quota-used'] - 1;
const jsonOf = (bytes) => JSON.stringify({ a: 'x'.repeat(bytes - 8) });
const anything = { body: true, optionalBody: true };

function countBytes(req, res) {
  let bytes = 0;
  req.on('data', (chunk) => (bytes += chunk.length)).on('end', () => send(res, 200, { bytes }));
}

describe.each(frameworks)('sizes on %s', (_name, framework) => {
  const parsers = framework.json ? framework : express;

  test('a declared length over the cap is refused before a byte is sent, for free', async () => {
    const api = await serve(framework, gateWith({ maxBody: '64kb' }));
    const raw = await rawRequest(api, 'POST /', { 'Content-Length': 65_537 });
    expect(await raw.answer()).toMatchObject({
      status: 413,
      body: { error: 'request_too_large', details: { max_bytes: 65_536, max_kb: 64 } },
    });
    expect(await spent(api)).toBe(0);
  });

  describe.each([
    ['at once', []],
    ['after async middleware', [slowly]],
  ])('a chunked body, met %s,', (_when, before) => {
    test.each([1024, 300_000])(
      'is served whole at a cap of %d, and refused for free a byte over',
      async (cap) => {
        const api = await serve(framework, ...before, gateWith({ maxBody: cap }), countBytes);
        expect(await postChunked(api, ['x'.repeat(cap - 24), 'y'.repeat(24)])).toEqual({
          status: 200,
          body: { bytes: cap },
        });
        expect((await postChunked(api, ['x'.repeat(cap - 24), 'y'.repeat(25)])).status).toBe(413);
        expect(await spent(api)).toBe(1);
      },
    );
  });

  test('a chunked body is refused as it passes the cap, without waiting for its end', async () => {
    const api = await serve(framework, gateWith({ maxBody: 10 }));
    const raw = await rawRequest(api, 'POST /', CHUNKED);
    raw.chunk('x'.repeat(11));
    expect((await raw.answer()).status).toBe(413);
    await raw.closed;
    expect(api.handled).toBe(0);
  });

  test("a measured body reaches the app's own parser intact", async () => {
    const raw = parsers.raw({ type: 'application/octet-stream' });
    const api = await serve(
      framework,
      gateWith({ maxBody: '1mb' }),
      parsers.json(),
      parsers.urlencoded({ extended: false }),
      raw,
      multer().any(),
    );
    const form = '--b\r\nContent-Disposition: form-data; name="a"\r\n\r\n1\r\n--b--\r\n';
    for (const [type, text, parsed] of [
      ['application/json', '{"a":1}', { a: 1 }],
      ['application/x-www-form-urlencoded', 'a=1', { a: '1' }],
      ['application/octet-stream', 'ab', { type: 'Buffer', data: [97, 98] }],
      ['multipart/form-data; boundary=b', form, { a: '1' }],
    ] as any) {
      expect(
        (await postChunked(api, [text[0], text.slice(1)], { 'Content-Type': type })).body.body,
      ).toEqual(parsed);
      expect((await api.post('/').type(type).send(text)).body.body).toEqual(parsed);
    }
  });

  test.each([{ maxBody: '1kb' }, { schema: anything }])(
    "waiting for a body keeps the request's async context under %p",
    async (options) => {
      const storage = new AsyncLocalStorage();
      const api = await serve(
        framework,
        (_req, _res, next) => storage.run('kept', next),
        gateWith(options),
        (_req, res) => send(res, 200, { context: storage.getStore() }),
      );
      expect((await postChunked(api, ['{}'])).body).toEqual({ context: 'kept' });
    },
  );

  test('after an earlier parser, the cap holds for declared, chunked and compressed bodies', async () => {
    const api = await serve(
      framework,
      parsers.json({ limit: '1mb' }),
      gateWith({ maxBody: '64kb' }),
    );
    for (const [bytes, status] of [
      [92_160, 413],
      [65_536, 200],
    ]) {
      const body = jsonOf(bytes);
      await api.post('/').type('json').send(body).expect(status);
      expect((await postChunked(api, [body])).status).toBe(status);
      const headers = { 'Content-Type': 'application/json', 'Content-Encoding': 'gzip' };
      expect((await fetch(api.url, { method: 'POST', headers, body: gzipSync(body) })).status).toBe(
        status,
      );
    }
    expect(
      (await postChunked(api, ['['.repeat(20_000) + ']'.repeat(20_000)])).body.details.rule,
    ).toBe('maxDepth');
  });

  test('a body schema brings a cap of 100 KB', async () => {
    const api = await serve(framework, gateWith({ schema: anything }));
    await api.post('/').type('json').send(jsonOf(102_400)).expect(200);
    await api.post('/').type('json').send(jsonOf(102_401)).expect(413);
  });

  test('a small gzip body that inflates to 1 GB is refused at the cap', async () => {
    // The broken end would make this a 400, were it ever reached.
    const bomb = Buffer.concat([
      ...Array(1024).fill(gzipSync(Buffer.alloc(2 ** 20))),
      Buffer.from([0x1f, 0x8b, 0]),
    ]);
    const api = await serve(framework, gateWith({ maxBody: '2mb', schema: anything }));
    expect(bomb.length).toBeLessThan(2 * 2 ** 20);
    const headers = { 'Content-Type': 'application/json', 'Content-Encoding': 'gzip' };
    expect((await fetch(api.url, { method: 'POST', headers, body: bomb })).status).toBe(413);
  });

  describe.each([
    ['alone', []],
    ['after a parser', [parsers.json()]],
  ])("maxBody: 'empty', %s,", (_when, before) => {
    test('takes nothing or {}', async () => {
      const api = await serve(framework, ...before, gateWith({ maxBody: 'empty' }));
      await api.delete('/').expect(200);
      for (const body of ['', '{}', ' {\r\n}\n']) {
        await api.delete('/').type('json').send(body).expect(200);
      }
      await api.delete('/').type('form').send('{}').expect(200);
      for (const chunks of [[], ['{', '}']]) {
        expect((await postChunked(api, chunks)).status).toBe(200);
      }
    });

    test('refuses anything else, for free', async () => {
      const api = await serve(framework, ...before, gateWith({ maxBody: 'empty' }));
      for (const [type, body] of [
        ['json', '{"a":1}'],
        ['json', '[]'],
        ['json', jsonOf(5000)],
        ['text', 'x'],
        ['text', 'null'],
      ]) {
        expect((await api.delete('/').type(type).send(body).expect(400)).body.error).toBe(
          'body_not_allowed',
        );
      }
      expect(await spent(api)).toBe(0);
    });
  });

  test('an upload reaches its handler while it is still being sent', async () => {
    let received = 0;
    const api = await serve(framework, gateWith({ maxUpload: 2000 }), (req, res) => {
      req.on('data', (chunk) => (received += chunk.length));
      countBytes(req, res);
    });
    const raw = await rawRequest(api, 'POST /', CHUNKED);
    raw.chunk('x'.repeat(1000));
    await until(() => received === 1000);
    raw.chunk('x'.repeat(1000));
    raw.end();
    expect(await raw.answer()).toEqual({ status: 200, body: { bytes: 2000 } });
  });

  test('an upload known to be too large before its handler starts is free', async () => {
    const api = await serve(
      framework,
      gateWith({
        maxUpload: 10,
        key: () => new Promise((resolve) => setTimeout(resolve, 30, 'a')),
      }),
    );
    expect((await api.post('/').send('x'.repeat(11)).expect(413)).body.error).toBe(
      'payload_too_large',
    );
    const raw = await rawRequest(api, 'POST /', CHUNKED);
    raw.chunk('x'.repeat(11));
    expect((await raw.answer()).status).toBe(413);
    expect([api.handled, await spent(api)]).toEqual([0, 0]);
  });

  test.each([true, false])(
    'an upload that overflows later gets 413, is aborted, and stays charged (client ends: %p)',
    async (ends) => {
      const seen = [];
      const api = await serve(framework, gateWith({ maxUpload: 1000 }), (req, res, next) => {
        if (req.method === 'GET') return next();
        req.on('data', (chunk) => seen.push(chunk.length)).on('end', () => seen.push('end'));
        req.on('error', (error) => {
          send(res, 500, {});
          seen.push(error.code);
        });
      });
      const raw = await rawRequest(api, 'POST /', CHUNKED);
      raw.chunk('x'.repeat(600));
      await until(() => seen.length === 1);
      raw.chunk('x'.repeat(600));
      if (ends) raw.end();
      expect(await raw.answer()).toMatchObject({
        status: 413,
        body: { error: 'payload_too_large' },
      });
      await until(() => seen.length === 2);
      expect([seen, await spent(api)]).toEqual([[600, 'QUOTAGATE_UPLOAD_ABORTED'], 1]);
    },
  );

  test('the 413 reaches clients that are still uploading', async () => {
    const body = randomBytes(8 * 2 ** 20);
    const capped = await serve(framework, gateWith({ maxBody: '64kb' }));
    const streamed = await serve(framework, gateWith({ maxUpload: '1mb' }), countBytes);
    for (let i = 0; i < 5; i++) {
      for (const { url } of [capped, streamed]) {
        for (const sent of [body, new Blob([body]).stream()]) {
          const response = await fetch(url, { method: 'POST', body: sent, duplex: 'half' });
          expect([response.status, ((await response.json()) as any).error]).toEqual([
            413,
            expect.stringMatching(/too_large/),
          ]);
        }
      }
    }
  });

  test('a client that asked for the connection to close can finish sending before it does', async () => {
    const api = await serve(framework, gateWith({ maxBody: 10 }));
    const raw = await rawRequest(api, 'POST /', {
      'Content-Length': 8 * 2 ** 20,
      Connection: 'close',
    });
    await raw.answer();
    expect(
      await new Promise((resolve) => raw.socket.write(Buffer.alloc(8 * 2 ** 20), resolve)),
    ).toBeFalsy();
    await raw.closed;
  });

  test('a kept-alive connection serves the next request after a 413', async () => {
    const api = await serve(framework, gateWith({ maxBody: 10, schema: anything }));
    const raw = await rawRequest(api, 'POST /', CHUNKED);
    raw.chunk('x'.repeat(500_000));
    raw.end();
    raw.socket.write('GET / HTTP/1.1\r\nHost: test\r\n\r\n');
    await until(() => raw.received.includes('HTTP/1.1 200'));
    expect(raw.received).toMatch(/^HTTP\/1.1 413/);
  });

  test('draining is bounded in size', async () => {
    const api = await serve(framework, gateWith({ maxBody: 10 }));
    let socket;
    api.server.on('connection', (opened) => (socket = opened));
    const raw = await rawRequest(api, 'POST /', { 'Content-Length': 2 ** 30 });
    const block = Buffer.alloc(2 ** 20);
    for (let i = 0; i < 200; i++) raw.socket.write(block);
    await raw.closed;
    expect(socket.bytesRead).toBeLessThan(66 * 2 ** 20);
  });

  describe.each([
    ['measured', { maxBody: '1kb' }, CHUNKED, '1\r\n{\r\n'],
    [
      'read',
      { schema: anything },
      { 'Content-Length': 50, 'Content-Type': 'application/json' },
      '{',
    ],
    ['expected to be empty', { maxBody: 'empty' }, CHUNKED, '1\r\n{\r\n'],
  ])('a body that is %s', (_how, options, headers, start) => {
    test('gets 408 if it stalls, for free', async () => {
      const api = await serve(framework, gateWith({ ...options, bodyTimeoutMs: 50 }));
      const raw = await rawRequest(api, 'POST /', headers);
      raw.socket.write(start);
      expect(await raw.answer()).toMatchObject({ status: 408, body: { error: 'request_timeout' } });
      expect([api.handled, await spent(api)]).toEqual([0, 0]);
    });

    test.each([[[]], [[slowly]]])('is dropped if it is aborted, for free', async (before) => {
      const arrived = [];
      const api = await serve(
        framework,
        (req, _res, next) => (arrived.push(req), next()),
        ...before,
        gateWith(options),
      );
      const raw = await rawRequest(api, 'POST /', headers);
      raw.socket.write(start);
      await until(() => arrived.length === 1);
      raw.socket.destroy();
      await until(() => arrived[0].destroyed);
      expect([await spent(api), api.handled]).toEqual([0, 1]);
    });
  });

  test('slow invalid requests hold none of the limit', async () => {
    const api = await serve(framework, gateWith({ limit: 1, schema: { body: { type: 'array' } } }));
    const slow = await Promise.all(
      Array.from({ length: 50 }, () => rawRequest(api, 'POST /', CHUNKED)),
    );
    for (const raw of slow) raw.chunk('{');
    await api.post('/').send([]).expect(200);
    for (const raw of slow) {
      raw.chunk('}');
      raw.end();
      expect((await raw.answer()).status).toBe(422);
    }
  });

  test('with serverOptions, a URL of 16 KB is served and a longer one gets a free JSON 414', async () => {
    const api = await serve(framework, gateWith({}));
    const url = (bytes) => `/?q=${'x'.repeat(bytes - 4)}`;
    await api.get(url(16_384)).expect(200);
    const { body } = await api.get(url(16_385)).expect(414).expect('X-Quota-Used', '1');
    expect(body).toMatchObject({
      error: 'uri_too_long',
      details: { max_bytes: 16_384, max_kb: 16 },
    });
    expect((await (await rawRequest(api, `GET http://test${url(16_384)}`)).answer()).status).toBe(
      200,
    );
    await (await listen(api.app, {})).get(url(16_384)).expect(431);
  });
});
