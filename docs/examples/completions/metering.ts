import { quotagate, type GateRequest } from 'quotagate';
import type { ApiOptions } from '../example';
import { PLANS } from './customers';

const anchor = (req: GateRequest): string => req.customer.subscribedAt;

export function createGate({ store, now }: ApiOptions) {
  return quotagate({
    name: 'completions',
    store,
    now,
    overrides: true,
    key: (req) => req.customer.id,
    plans: PLANS,
    plan: (req) => req.customer.plan,
    limits: {
      requests: { limit: { free: 60, pro: 600 }, per: 'minute' },
      tokenRate: {
        limit: { free: 10_000, pro: 200_000 },
        per: 'minute',
        algorithm: 'token-bucket',
        unit: 'tokens',
      },
      streams: { concurrent: { free: 1, pro: 10 } },
      tokens: {
        limit: { free: 50_000, pro: 1_000_000 },
        overage: { free: 0, pro: Infinity },
        per: 'month',
        anchor,
        keep: '400d',
        unit: 'tokens',
        description: 'Shared by completions and batches',
      },
      credits: {
        limit: { free: 6, pro: 400 },
        per: 'month',
        anchor,
        keep: '400d',
        unit: 'credits',
        spillTo: 'promotions',
        description: 'For images. Promotions are spent after these, and bought credits last',
      },
      promotions: {
        grants: (req) => req.customer.promotions,
        unit: 'credits',
        spillTo: 'boughtCredits',
      },
      boughtCredits: {
        limit: (req) => req.customer.creditsBought,
        per: 'lifetime',
        unit: 'credits',
      },
      // A job is a plain object, with no headers.
      repeats: { once: (req) => req.headers?.['idempotency-key'] },
    },
    buckets: {
      plain: ['requests'],
      completion: ['requests', 'tokenRate', 'streams', 'tokens', 'repeats'],
      batch: ['tokens'],
      image: ['requests', 'credits', 'repeats'],
    },
    bucket: 'plain',
  });
}

export type CompletionsGate = ReturnType<typeof createGate>;
