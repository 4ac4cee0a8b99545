import { Client } from '@modelcontextprotocol/sdk/client/index.js';
import { StreamableHTTPClientTransport } from '@modelcontextprotocol/sdk/client/streamableHttp.js';
import { McpServer } from '@modelcontextprotocol/sdk/server/mcp.js';
import express from 'express';
import { z } from 'zod';
import { clockAt, later, listen, statuses } from '../support/http';
import { runRecipe } from '../support/recipes';

const search = { name: 'search', arguments: {} };
const call = (id, params = search) => ({ jsonrpc: '2.0', id, method: 'tools/call', params });
const ping = (id) => ({ jsonrpc: '2.0', id, method: 'ping' });
const notice = { jsonrpc: '2.0', method: 'notifications/initialized' };

/** The guide's server, with a quota of five tool calls a day. */
async function start() {
  const clock = clockAt();
  jest.spyOn(Date, 'now').mockImplementation(clock.now);
  const tool = jest.fn(() => ({ content: [], structuredContent: { hits: 1 } }));
  function makeServer() {
    const server = new McpServer({ name: 'search', version: '1' });
    server.registerTool('search', { outputSchema: { hits: z.number() } }, tool);
    return server;
  }
  const account = { id: 'ann' };
  const authenticate = (req, _res, next) => ((req.account = account), next());
  const app = express();
  const gate = await runRecipe('mcp.md', 'The gate', { app, authenticate, makeServer }, 'gate');
  const api = await listen(app);
  const onerror = jest.fn();

  async function connect() {
    const client = Object.assign(new Client({ name: 'agent', version: '1' }), { onerror });
    await client.connect(new StreamableHTTPClientTransport(new URL('/mcp', api.url)));
    later(() => client.close());
    await client.listTools();
    return client;
  }
  const post = (body, type = 'application/json') =>
    api
      .post('/mcp')
      .set({ Accept: 'application/json, text/event-stream', 'Content-Type': type })
      .serialize(JSON.stringify)
      .send(body);
  const counts = async () => ({
    ran: tool.mock.calls.length,
    used: (await gate.usage({ account })).calls.used,
  });
  return { clock, connect, post, counts, onerror };
}

test('connecting is free, and the sixth call is a tool error that says when to come back', async () => {
  const { clock, connect, counts, onerror } = await start();
  const client = await connect();
  expect(await counts()).toEqual({ ran: 0, used: 0 });
  for (let i = 0; i < 5; i++) {
    expect((await client.callTool(search)).structuredContent).toEqual({ hits: 1 });
  }
  const text = expect.stringMatching(/5 of 5 used.*2027-01-02T00:00:00Z/);
  for (const caller of [client, await connect()]) {
    expect(await caller.callTool(search)).toEqual({
      isError: true,
      content: [{ type: 'text', text }],
    });
  }
  expect(await counts()).toEqual({ ran: 5, used: 5 });
  clock.set('2027-01-02T00:00:00Z');
  expect((await client.callTool(search)).isError).toBeUndefined();
  expect(onerror).not.toHaveBeenCalled();
});

test('a batch pays for each call, and one that does not fit gets an answer to each request', async () => {
  const { post, counts } = await start();
  await post([call(1), call(2), ping(3), notice, call(4), call(5)]).expect(200);
  expect(await counts()).toEqual({ ran: 4, used: 4 });
  const { body } = await post([call(0), notice, ping('p'), call(7)]).expect(200);
  expect(body).toMatchObject([
    { id: 0, result: { isError: true } },
    { id: 'p', error: { code: -32000 } },
    { id: 7, result: { isError: true } },
  ]);
  expect(await counts()).toEqual({ ran: 4, used: 4 });
});

test('past the rate, other requests get a protocol error and a notification a 429', async () => {
  const { connect, post } = await start();
  const client = await connect();
  await statuses(57, () => post(notice).expect(202));
  await expect(client.listTools()).rejects.toThrow(/-32000: Too many requests/);
  expect((await client.callTool(search)).isError).toBe(true);
  expect((await post(notice).expect(429)).body.error).toBe('rate_limited');
});

test.each([
  ['application/json; charset=UTF-8', 1],
  ['Application/JSON;', 1],
  ['application/json; a', 1],
  ['application/x+json', 0],
  ['text/plain', 0],
])('a call sent as %s runs and is charged %i times', async (type, times) => {
  const { post, counts } = await start();
  await post(call(1), type).expect(times ? 200 : 415);
  expect(await counts()).toEqual({ ran: times, used: times });
});

test('what the SDK rejects is free, and a call that fails is not', async () => {
  const { post, counts } = await start();
  await post([call(1), { not: 'a message' }]).expect(400);
  await post(call(1)).set('Accept', 'text/html').expect(406);
  expect(await counts()).toEqual({ ran: 0, used: 0 });
  await post(call(1, { ...search, name: 'missing' })).expect(200, /isError/);
  expect(await counts()).toEqual({ ran: 0, used: 1 });
});
