import express, { type Express, type Request } from 'express';
import { quotagate, quotaOf, type Store } from 'quotagate';
import { limitsPage } from 'quotagate/docs';
import { authenticate, PLANS } from './accounts';

const message = {
  type: 'object',
  required: ['text'],
  properties: { text: { type: 'string', maxLength: 4000 } },
};
const batch = {
  type: 'object',
  required: ['items'],
  properties: { items: { type: 'array', minItems: 1, maxItems: 500, items: message } },
};

const perKey = {
  key: (req: Request) => req.apiKey.id,
  shardBy: (req: Request) => req.account.id,
  code: 'rate_limit_exceeded',
  description: 'Per API key',
};

function check({ text }: { text: string }): { spam: boolean } {
  return { spam: /free money|click here|you have won/i.test(text) };
}

export function createPlansApi(options: { store?: Store; now?: () => number } = {}): Express {
  const gate = quotagate({
    ...options,
    name: 'plans',
    plans: PLANS,
    plan: (req) =>
      req.account.groups.filter((group) => group.role === 'manager').map((group) => group.plan),
    limits: {
      rate: {
        limit: { free: 60, basic: 60, pro: 600, business: 1800 },
        per: 'minute',
        ...perKey,
      },
      spike: {
        algorithm: 'token-bucket',
        limit: { free: 10, basic: 10, pro: 50, business: 150 },
        burst: { free: 20, basic: 20, pro: 100, business: 300 },
        per: 'second',
        ...perKey,
      },
      daily: {
        limit: { free: 100, basic: 1000, pro: 10_000, business: 50_000 },
        per: 'day',
        key: (req) => req.account.id,
        description: 'Per account, shared by its keys',
      },
    },
    maxBody: '256kb',
  });

  const app = express();
  app.use(gate.ceiling({ name: 'address', limit: 6000, per: 'minute' }));
  app.get('/limits', (_req, res) => {
    res.type('text/markdown').send(limitsPage(gate, { title: 'Spam check API limits' }));
  });
  app.use(authenticate);
  app.use(
    gate.ceiling({
      name: 'account',
      limit: 5000,
      per: 'minute',
      key: (req) => req.account.id,
      description: 'Per account',
    }),
  );

  app.post(
    '/spam/check',
    gate.route({ label: 'POST /spam/check', schema: { body: message } }),
    (req, res) => void res.json({ ...check(req.body), quota: quotaOf(req) }),
  );

  app.post(
    '/spam/batch',
    gate.route({
      label: 'POST /spam/batch',
      schema: { body: batch },
      cost: { daily: (req) => req.body.items.length },
    }),
    (req, res) => void res.json({ results: req.body.items.map(check), quota: quotaOf(req) }),
  );

  app.get('/usage', gate.route({ label: 'GET /usage', skip: true }), async (req, res) => {
    res.json(await gate.usage(req));
  });

  return app;
}
