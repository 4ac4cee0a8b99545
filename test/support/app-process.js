// One process of an API: node app-process.js '{"kind","port","nowMs","gate"}'. It tells its parent
// its port, and closes its server and its client when the parent disconnects.
const express = require('express');
const { quotagate } = require('quotagate');
const { open } = require('./stores');

async function main({ kind, port, nowMs, gate: options }) {
  const { store, ready, close } = open[kind](port);
  await ready;
  for (const [name, limit] of Object.entries(options.limits)) {
    limit.key = (req) => `${name}-${req.get('x-key')}`;
  }
  const gate = quotagate({ ...options, store, now: () => nowMs });
  const outages = [];
  gate.on('storeDown', ({ error }) => outages.push(error.message));
  const lockout = gate.lockout('login', {
    attempts: 5,
    within: '15m',
    lockFor: '15m',
    failed: (_req, res) => res.statusCode === 401,
    keys: { key: (req) => req.get('x-key') },
  });
  const server = express()
    .get('/usage', async (req, res) => res.json(await gate.usage(req)))
    .get('/outages', (_req, res) => res.json(outages))
    .get('/login', lockout, (_req, res) => setTimeout(() => res.sendStatus(401), 20))
    .get('/', gate, (_req, res) => res.end())
    .listen({ port: 0, host: '127.0.0.1', backlog: 4096 }, () =>
      process.send(server.address().port),
    );
  server.keepAliveTimeout = 0; // On a busy machine it would close a connection that is being reused.
  process.once('disconnect', () => {
    server.closeAllConnections();
    server.close(close);
  });
}

main(JSON.parse(process.argv[2]));
