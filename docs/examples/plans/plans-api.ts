import express from 'express';
import { quotagate, quotaOf } from 'quotagate';
import { limitsPage } from 'quotagate/docs';
import type { Api, ApiOptions } from '../example';
import { authenticate, PLANS } from './accounts';

const message = {
  type: 'object',
  required: ['text'],
  properties: { text: { type: 'string', maxLength: 4000 } },
};
// The smallest plan's day, so that every valid batch fits an unspent quota.
const MAX_BATCH = 100;
const batch = {
  type: 'object',
  required: ['items'],
  properties: { items: { type: 'array', minItems: 1, maxItems: MAX_BATCH, items: message } },
};

function check({ text }: { text: string }): { spam: boolean } {
  return { spam: /free money|click here|you have won/i.test(text) };
}

export function createPlansApi(options: ApiOptions = {}): Api {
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
        key: (req) => req.apiKey.id,
        shardBy: (req) => req.account.id,
        code: 'rate_limit_exceeded',
        description: 'Per API key',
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

  return { app, gate };
}
