// One app, run on the release that recorded the counters and on today's code that must open them.
const { once } = require('node:events');
const express = require('express');

const RECORDED_MS = Date.UTC(2027, 0, 1, 12, 0, 30);
const KEYS = ['acct_1', 'Zoë {x}', 'k'.repeat(150), '#1'];

/** `get(path, key)` gives the status and the body. */
async function startScenario({ quotagate }, store, now, smooth) {
  const key = (req) => decodeURIComponent(req.headers['x-key']);
  const limits = {
    daily: { limit: 100, per: 'day', key },
    'per month': { limit: 2e9, per: 'month', key },
    sharded: { limit: 100, per: '15m', key, shardBy: () => 'account' },
    address: { limit: 100, per: 'hour' },
    ...(smooth && {
      sliding: { limit: 100, per: 'minute', algorithm: 'sliding', key },
      bucket: { limit: 100, per: 'day', algorithm: 'token-bucket', key },
    }),
  };
  const gate = quotagate({ name: 'my api', store, now, limits, cost: 3, storeTimeoutMs: 20_000 });
  const lockout = gate.lockout('login', {
    attempts: 3,
    within: '15m',
    lockFor: '15m',
    failed: (_req, res) => res.statusCode === 401,
    keys: { key },
  });
  const answer = (status) => (_req, res) => res.status(status).json({});
  const server = express()
    .get('/', gate, answer(200))
    .get('/usage', async (req, res) => res.json(await gate.usage(req)))
    .get('/login', lockout, answer(401))
    .get('/ceiling', gate.ceiling({ name: 'edge', limit: 3, per: 'hour' }), answer(200))
    .listen(0, '127.0.0.1');
  await once(server, 'listening');
  return {
    async get(path, caller = KEYS[0]) {
      const headers = { 'X-Key': encodeURIComponent(caller) };
      const response = await fetch(`http://127.0.0.1:${server.address().port}${path}`, { headers });
      return { status: response.status, body: await response.json() };
    },
    close: () => server.close().closeAllConnections(),
  };
}

/** The limits of a paid API, whose callers are `{ id }`. */
function billingGate({ quotagate }, store, now) {
  const key = (req) => req.id;
  const own = { anchor: () => '2026-10-31T09:30:00Z', timeZone: () => 'Asia/Tokyo' };
  const limits = {
    tokens: {
      limit: 150,
      overage: Infinity,
      per: 'month',
      keep: '400d',
      unit: 'tokens',
      key,
      ...own,
    },
    local: { limit: 1000, per: 'day', keep: '7d', timeZone: 'Europe/Paris', key },
    credits: { limit: 1000, per: 'lifetime', key },
    streams: { concurrent: 9, key },
  };
  return quotagate({ name: 'bills', store, now, limits, storeTimeoutMs: 20_000 });
}

/** The nth key spends 100 n, and keeps its slot. */
async function spendOnBills(library, store) {
  const gate = billingGate(library, store, () => RECORDED_MS);
  for (const [i, id] of KEYS.entries()) await gate.charge({ id }, { cost: 100 * (i + 1) });
}

/** An allowance that spills to credits, and a plan with overage. Callers are `{ id, plan }`. */
function accountsGate({ quotagate }, store, now) {
  const key = (req) => req.id;
  const limits = {
    tokens: { limit: 100, per: 'month', keep: '400d', unit: 'tokens', spillTo: 'credits', key },
    credits: { limit: 50, per: 'lifetime', unit: 'tokens', key },
    calls: { limit: (req) => req.plan ?? 10, overage: Infinity, per: 'month', keep: '400d', key },
  };
  return quotagate({
    name: 'accounts',
    store,
    now,
    limits,
    overrides: true,
    storeTimeoutMs: 20_000,
  });
}

/** Leaves two holds open, a period whose plan has changed, and an override of each kind. */
async function spendOnAccounts(library, store) {
  const gate = accountsGate(library, store, () => RECORDED_MS);
  const charge = (caller, tokens, calls, reserve) =>
    gate.charge(caller, { cost: { tokens, calls }, reserve });
  await charge({ id: KEYS[1] }, 60, 0, { tokens: 30 });
  await charge({ id: KEYS[1] }, 0, 0, { tokens: 40 });
  await charge({ id: 'downgraded', plan: 100 }, 0, 80);
  await charge({ id: 'downgraded', plan: 10 }, 0, 50);
  await charge({ id: 'unlimited', plan: Infinity }, 0, 7);
  await gate.override('tokens', 'contract', { limit: 5000, note: 'signed in Malmö' });
  await gate.override('tokens', 'partner', { limit: Infinity });
  await gate.override('tokens', KEYS[2], { add: 25, for: '7d' });
  await gate.override('calls', KEYS[3], { block: true, for: '1h' });
}

module.exports = {
  accountsGate,
  billingGate,
  KEYS,
  RECORDED_MS,
  spendOnAccounts,
  spendOnBills,
  startScenario,
};
