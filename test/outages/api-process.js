// One process of an API, which tells its parent its port and shuts down as docs/outages.md says.
// Its gate's clock stands at `nowMs`. With none, its system clock is `aheadMs` ahead.
const express = require('express');
const { quotagate } = require('quotagate');
const { open } = require('../support/stores');

async function main({ kind, port, nowMs, aheadMs = 0, gate: options, lockout: more }) {
  const realNow = Date.now;
  Date.now = () => realNow() + aheadMs;
  const { store, ready, close } = open[kind](port);
  await ready;
  const key = (req) => req.get('x-key');
  const gate = quotagate({ ...options, store, key, now: nowMs && (() => nowMs) });
  gate.on('storeDown', () => {});
  const lockout = gate.lockout('login', {
    attempts: 5,
    within: '15m',
    lockFor: '15m',
    failed: (_req, res) => res.statusCode === 401,
    keys: { key },
    ...more,
  });
  const server = express()
    .get('/login', lockout, (_req, res) => res.sendStatus(401))
    .get('/', gate, (_req, res) => res.end())
    .listen(0, '127.0.0.1', () => process.send(server.address().port));
  process.once('SIGTERM', () => server.close(() => gate.close().then(close)));
}

main(JSON.parse(process.argv[2]));
