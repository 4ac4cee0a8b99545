// Counts the commands that a stack sends to Redis for one request, as Redis itself reports them.
const assert = require('node:assert');
const { setTimeout: sleep } = require('node:timers/promises');
const express = require('express');
const { keyFor } = require('../fixtures/keys');
const { connect, requestText, serve, statusOf } = require('./connection');
const { connectRedis } = require('./redis-server');

const REQUESTS = 50;

/** Long enough that what follows one answer is not batched with the next request. */
const GAP_MS = 10;

async function callsPerRequest(stack, redisPort) {
  const server = await serve(express().use(stack, (_req, res) => res.json({ ok: true })));
  const connection = await connect(server.port);
  async function send() {
    const response = await connection.send(requestText({ headers: { 'X-Key': keyFor(0) } }));
    assert.equal(statusOf(response), 200, response);
    await sleep(GAP_MS);
  }
  await send(); // The first one also loads the scripts.

  const admin = await connectRedis(redisPort);
  const monitor = await admin.monitor();
  let calls = 0;
  const counted = new Promise((resolve) =>
    monitor.on('monitor', (_time, [command], source) => {
      if (command === 'echo') resolve(calls);
      else if (source !== 'lua') calls++;
    }),
  );
  for (let i = 0; i < REQUESTS; i++) await send();
  await admin.echo('done');
  return { calls: (await counted) / REQUESTS };
}

module.exports = { callsPerRequest };
