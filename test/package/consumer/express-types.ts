// Compiles only if right names need no cast and each wrong one is an error.
import express, { type Request, type RequestHandler } from 'express';
import {
  clientAddress,
  meter,
  quotagate,
  quotaOf,
  refuse,
  settle,
  uncounted,
  type Middleware,
} from 'quotagate';
import { flexibleStore } from 'quotagate/flexible';
import type { RateLimiterMongo } from 'rate-limiter-flexible';
import { createClient } from 'quotagate/client';
import { instrument } from 'quotagate/otel';
import { redisStore } from 'quotagate/redis';
import { Cluster } from 'ioredis';
import { createClient as createRedis, createCluster } from 'redis';

const one = { limit: 1, per: 'minute' } as const;

app.use(quotagate({ limit: 100, per: 'minute' }));
app.use(quotagate({ ...one, key: (req: Request & { tenant: string }) => req.tenant }));
app.use(
  quotagate({
    ...one,
    key: (req) => req.get('x-key') ?? req.ip,
    skip: async (req) => req.path === '/',
  }),
);
app.use(uncounted((req, res, next) => (req.user ? next() : res.status(401).json({}))));
express.Router().use(meter({ ...one, cost: (req) => req.rawBody?.length ?? 0 }));

const workspace = quotagate({
  limits: {
    workspace: { limit: 600, per: 'minute', key: (req) => req.auth.workspaceId },
    exchange: { limit: 20, per: 'minute' },
  },
  buckets: { user: ['workspace'], token: ['exchange'] },
  bucket: 'user',
  maxBody: '64kb',
  routes: {
    'POST /v1/token': { bucket: 'token', schema: { body: credentials } },
    'DELETE /v1/pages/:id': { maxBody: 'empty', bucket: (req) => (req.user ? 'user' : 'token') },
    'POST /v1/media': { maxUpload: '10mb' },
    'GET /health': { skip: true },
  },
});
app.use(authenticate, workspace);
app.post('/v1/pages', uncounted(requireScope('pages:write')), createPage);
app.get('/v1/pages/:id', workspace.route(), (req, res) => res.send(req.params.id.trim()));

const plans = quotagate({
  name: 'api',
  store: redisStore(redis),
  plans: ['free', 'pro'],
  plan: (req) => req.account.groups.map((group) => group.plan),
  limits: {
    rate: { limit: { free: 60, pro: 600 }, per: 'minute', key: (req) => req.apiKey.id },
    daily: { limit: { free: 100, pro: 10_000 }, per: 'day', key: (req) => req.account.id },
  },
});
app.use(plans.ceiling({ name: 'flood', limit: 6000, per: 'minute' }), authenticate);
app.post(
  '/spam/batch',
  plans.route({ schema: { body: batch }, cost: { daily: (req) => req.body.items.length } }),
  (req, res) => res.json({ results: check(req.body.items), quota: quotaOf(req) }),
);
plans.usage(req).then((usage) => usage.daily.remaining.toFixed());
plans.on('threshold', ({ percent, usage }) => percent + usage.used);
instrument(plans);
quotagate({ ...one, plans: ['free', 'pro'], plan: async (req) => (req.user ? 'pro' : undefined) });
quotagate({ plans: ['free', 'pro'], plan: () => ['pro'], limit: { free: 1, pro: 2 }, per: '15m' });
quotagate({
  key: (req) => req.account.id,
  limits: { weekly: { limit: 5, per: 'week' }, yearly: { limit: 50, per: 'year' } },
})
  .usage(req)
  .then((usage) => usage.weekly.remaining);

const lockout = workspace.lockout('token', {
  attempts: 5,
  within: '15m',
  lockFor: '15m',
  failed: (_req, res) => res.statusCode === 401,
  keys: { key: (req) => req.body.key_id, address: { key: clientAddress, attempts: 20 } },
});
app.post('/v1/token', lockout, exchangeToken);
lockout
  .status('address', '::1')
  .then(({ attemptsLeft, lockedUntil }) => lockedUntil ?? attemptsLeft);

const ownsPage: Middleware = (req, res, next) =>
  refuse(req, res, next, { status: 403, error: 'not_owner', message: 'Not yours.' });
const audit: RequestHandler = (req, _res, next) => next(req.user ? undefined : new Error('who?'));
quotagate({
  ...one,
  stages: [audit, async (req, res, next) => (req.user ? next() : res.sendStatus(401))],
  routes: { 'PUT /pages/:id': { stages: [ownsPage] } },
});

async function runJob({ account }: Request) {
  const charge = await plans.charge({ account }, { bucket: 'default', cost: { daily: 40 } });
  if (!charge.ok) return charge.refusal.retry_after_sec;
  await charge.refund();
  return charge.usage.daily.used + (await plans.usage({ account })).daily.remaining;
}
runJob(req).then(() => plans.close());

const accountId = (req: Request) => req.account.id;
const ai = quotagate({
  plans: ['free', 'pro'],
  plan: (req) => req.account.plan,
  limits: {
    streams: { concurrent: { free: 1, pro: 10 }, lease: '10s', key: accountId },
    credits: { limit: (req) => req.account.groups.length, per: 'lifetime', key: accountId },
    tokens: {
      limit: { free: 100_000, pro: 5_000_000_000 },
      overage: { free: 0, pro: Infinity },
      per: 'month',
      unit: 'tokens',
      anchor: async () => new Date(),
      timeZone: (req) => req.account.language,
      keep: '400d',
      key: accountId,
    },
  },
});
app.use(ai.ceiling({ name: 'all', concurrent: 100, skip: (_req, res) => res.locals.isStaff }));
app.use(quotagate({ concurrent: 2 }), (req, res) => settle(req, { tokens: 5 }).then(res.json));
ai.usage({ account: req.account }, { at: new Date() }).then((usage) => usage.tokens.overage);
ai.charge({}).then((charge) => charge.settle({ tokens: 5 }).then(charge.release));

createClient({
  baseUrl: 'https://api.example',
  token: async () => ({ token: 't', expiresIn: 900 }),
});
[new Cluster([]), createRedis(), createCluster({ rootNodes: [] })].map((client) =>
  redisStore(client),
);

// @ts-expect-error: a bucket
workspace.route({ bucket: 'usr' });
// @ts-expect-error: a bucket, from a function
workspace.route({ bucket: () => 'usr' });
// @ts-expect-error: the default bucket
quotagate({ limits: { a: one }, buckets: { user: ['a'] }, bucket: 'usr' });
// @ts-expect-error: a bucket in the route table
quotagate({ limits: { a: one }, buckets: { user: ['a'] }, routes: { '/': { bucket: 'usr' } } });
// @ts-expect-error: a limit in a bucket
quotagate({ limits: { rate: one }, buckets: { user: ['rat'] } });
// @ts-expect-error: a limit in a cost
plans.route({ cost: { dayly: 2 } });
// @ts-expect-error: a limit in a job's cost
plans.charge({}, { cost: { dayly: 2 } });
// @ts-expect-error: a field that no request has
plans.charge({ acount: req.account });
// @ts-expect-error: a limit to settle
ai.charge({}).then((charge) => charge.settle({ tokns: 5 }));
// @ts-expect-error: a window is required
quotagate({ limit: 1 });
// @ts-expect-error: slots have no window
quotagate({ concurrent: 1, per: 'day' });
// @ts-expect-error: a limit to reset
plans.reset('dayly', 'key');
// @ts-expect-error: a limit to override
plans.override('dayly', 'key', null);
// @ts-expect-error: a limit to adjust
plans.adjust('dayly', 'key', -1);
plans.overrides().then(([row]) => plans.override(row.limit, row.key, row.override));
plans.on('override', (event) => plans.override(event.limit, event.key, event.override));
// @ts-expect-error: a limit in the usage
plans.usage(req).then((usage) => usage.dayly);
// @ts-expect-error: a plan in a map
quotagate({ plans: ['free'], plan: () => 'free', limit: { free: 1, por: 2 }, per: 'day' });
// @ts-expect-error: a plan left out of a map
plans.ceiling({ name: 'roof', limit: { free: 1 }, per: 'day' });
// @ts-expect-error: a plan from a function
quotagate({ ...one, plans: ['free', 'pro'], plan: (req) => (req.user ? 'por' : 'free') });
// @ts-expect-error: a lockout's key
lockout.unlock('adress', '203.0.113.7');
// @ts-expect-error: an event
plans.on('refuse', () => {});
// @ts-expect-error: a period
quotagate({ limit: 1, per: 'minutes' });
// @ts-expect-error: an option
quotagate({ ...one, maxbody: 1 });
// @ts-expect-error: `req` is not `any`
quotagate({ ...one, key: (req) => req.nothing });

// The methods of this limiter have other options than those of the rest.
declare const mongo: RateLimiterMongo;
flexibleStore(mongo);
