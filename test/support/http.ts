import { once } from 'node:events';
import { createServer } from 'node:http';
import { connect as connectSocket } from 'node:net';
import connect from 'connect';
import express5 from 'express';
import express4 from 'express4';
import { serverOptions, usageOf } from 'quotagate';
import supertest from 'supertest';

export const expresses = [
  ['Express 5', express5],
  ['Express 4', express4],
];
export const frameworks = [...expresses, ['Connect', connect]];

const cleanups = [];
afterEach(async () => {
  for (const cleanup of cleanups.splice(0).reverse()) await cleanup();
  jest.restoreAllMocks();
});

/** Runs after the current test. */
export function later(cleanup) {
  cleanups.push(cleanup);
}

/** A supertest agent for `app` on a loopback port, with its `url` and `port`. */
export async function listen(app, options: any = serverOptions) {
  const server = createServer(options, app).listen({ port: 0, host: '127.0.0.1', backlog: 4096 });
  await once(server, 'listening');
  later(() => {
    server.closeAllConnections();
    server.close();
  });
  const { port } = server.address() as any;
  const url = `http://127.0.0.1:${port}`;
  return Object.assign(supertest(url), { url, port, server });
}

export function send(res, status, body) {
  res.statusCode = status;
  res.setHeader('Content-Type', 'application/json');
  res.end(JSON.stringify(body));
}

// eslint-disable-next-line @typescript-eslint/no-unused-vars
export function showError(error, _req, res, _next) {
  send(res, error.status ?? 500, { fault: error.code ?? error.error, message: error.message });
}

/** Serves `stages`, then a handler that echoes the request and counts its runs in `handled`. */
export async function serve(framework, ...stages) {
  const app = framework();
  for (const stage of stages) app.use(stage);
  app.use((req, res) => {
    api.handled++;
    send(res, 200, { body: req.body, query: req.query, usage: usageOf(req) });
  });
  app.use(showError);
  const api = Object.assign(await listen(app), { app, handled: 0 });
  return api;
}

/** The statuses of `count` requests, made one after another. */
export async function statuses(count, request) {
  const seen = [];
  for (let i = 0; i < count; i++) seen.push((await request(i)).status);
  return seen;
}

/** How often each value occurs. */
export function tally(values) {
  const counts = {};
  for (const value of values) counts[value] = (counts[value] ?? 0) + 1;
  return counts;
}

/** A clock that stands still at `time` on 1 January 2027, or at a full date. */
export function clockAt(time = '12:00:00') {
  const parse = (text) => Date.parse(text.includes('T') ? text : `2027-01-01T${text}Z`);
  const clock = {
    ms: parse(time),
    now: () => clock.ms,
    set: (text) => void (clock.ms = parse(text)),
    advance: (ms) => void (clock.ms += ms),
  };
  return clock;
}

/** The app's `key` for tests: the X-Key header, which may be percent-encoded. */
export const byKey = (req) => decodeURIComponent(req.headers['x-key'] ?? 'anyone');

/** A connection on which a test writes a request byte by byte. */
export async function rawRequest(api, line, headers = {}) {
  const socket = connectSocket(api.port, '127.0.0.1').on('error', () => {});
  later(() => socket.destroy());
  await once(socket, 'connect');
  const raw = {
    socket,
    received: '',
    closed: new Promise((resolve) => socket.on('close', resolve)),
    chunk: (data) => socket.write(`${Buffer.byteLength(data).toString(16)}\r\n${data}\r\n`),
    end: () => socket.write('0\r\n\r\n'),
    async answer() {
      await until(() => /\r\n\r\n[^]*\}/.test(raw.received));
      const body = JSON.parse(/\{[^]*\}/.exec(raw.received)[0]);
      return { status: Number(raw.received.slice(9, 12)), body };
    },
  };
  socket.on('data', (data) => (raw.received += data));
  const head = Object.entries({ Host: 'test', ...headers }).map((pair) => `${pair.join(': ')}\r\n`);
  socket.write(`${line} HTTP/1.1\r\n${head.join('')}\r\n`);
  return raw;
}

export const CHUNKED = { 'Transfer-Encoding': 'chunked', 'Content-Type': 'application/json' };

/** Sends `chunks` as a chunked POST. */
export async function postChunked(api, chunks, headers = {}) {
  const raw = await rawRequest(api, 'POST /', { ...CHUNKED, ...headers });
  for (const chunk of chunks) raw.chunk(chunk);
  raw.end();
  return raw.answer();
}

/** Waits for a condition, not for a time. */
export async function until(condition, timeoutMs = 20_000) {
  const deadline = performance.now() + timeoutMs;
  while (!(await condition())) {
    if (performance.now() > deadline) throw new Error(`Still not true: ${condition}`);
    await new Promise((resolve) => setTimeout(resolve, 5));
  }
}

/** Collects process warnings in place of printing them. */
export function catchWarnings() {
  const warnings = [];
  jest.spyOn(process, 'emitWarning').mockImplementation((text) => void warnings.push(text));
  return warnings;
}

/** Middleware that lets the event loop turn, as authentication would. */
export const slowly = (_req, _res, next) => setTimeout(next, 20);
