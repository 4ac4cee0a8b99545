import { once } from 'node:events';
import http2 from 'node:http2';
import express from 'express';
import request from 'supertest';
import { quotagate, refund, usageOf } from 'quotagate';

const newGate = () => quotagate({ limit: 5, per: 'minute', key: () => 'ann', now: () => 0 });

describe.each([
  ['replaces res.locals', (_req, res) => void (res.locals = {})],
  ['replaces req.rawHeaders', (req) => void (req.rawHeaders = [...req.rawHeaders])],
  ['replaces req.headers', (req) => void (req.headers = { ...req.headers })],
  ["removes the request's listeners", (req) => void req.removeAllListeners()],
  ['spreads the request', (req) => ({ ...req })],
  ['inherits from the request', (req) => Object.create(req)],
])('an app that %s', (_name, change) => {
  test.each(['res', 'no res'])('keeps its one charge, with %s on the request', async (link) => {
    const gate = newGate();
    const app = express()
      .use((req, _res, next) => (link === 'res' || delete req.res, next()))
      .use(gate, (req, res) => {
        const changed = change(req, res) ?? req;
        gate(changed, res, async () => {
          const charged = usageOf(changed).default.used;
          await refund(changed);
          res.end(`${charged}, then ${usageOf(req).default.used}`);
        });
      });
    expect((await request(app).get('/')).text).toBe('1, then 0');
  });
});

test('a charge made on a copy of the request belongs to the request', async () => {
  const gate = newGate();
  const app = express()
    .use((req, res, next) => gate(Object.create(req), res, next))
    .use(gate, (req, res) => res.json(usageOf(req).default.used));
  expect((await request(app).get('/')).body).toBe(1);
});

test('a gate before Express and the same gate inside it charge once', async () => {
  const gate = newGate();
  const app = express().use(gate, (req, res) => res.json(usageOf(req).default.used));
  const server = (req, res) => gate(req, res, () => app(req, res));
  expect((await request(server).get('/')).body).toBe(1);
});

test('mock requests that share one response are each charged, and stay plain data', () => {
  const gate = newGate();
  const res: any = { setHeader() {}, getHeader() {} };
  const used = [1, 2].map(() => {
    const req: any = { url: '/', headers: {} };
    gate(req, res, () => {});
    expect(JSON.stringify([req, res])).toBe('[{"url":"/","headers":{}},{}]');
    return usageOf(req).default.used;
  });
  expect(used).toEqual([1, 2]);
});

test('each HTTP/2 request on one connection has a charge of its own', async () => {
  const gate = newGate();
  const server = http2.createServer((req: any, res: any) =>
    gate(req, res, () => gate(req, res, () => res.end(`${usageOf(req).default.used}`))),
  );
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const client = http2.connect(`http://127.0.0.1:${(server.address() as any).port}`);
  const get = async () => (await client.request().toArray()).join('');
  try {
    expect([await get(), await get()]).toEqual(['1', '2']);
  } finally {
    client.close();
    server.close();
  }
});
