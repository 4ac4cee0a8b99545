import { quotagate, type GateRequest } from 'quotagate';
import type { ApiOptions } from '../example';
import { PLANS } from './customers';

const key = (req: GateRequest): string => req.customer.id;

export function createGate({ store, now }: ApiOptions) {
  return quotagate({
    name: 'completions',
    store,
    now,
    plans: PLANS,
    plan: (req) => req.customer.plan,
    limits: {
      requests: { limit: { free: 60, pro: 600 }, per: 'minute', key },
      tokenRate: {
        limit: { free: 10_000, pro: 200_000 },
        per: 'minute',
        algorithm: 'token-bucket',
        unit: 'tokens',
        key,
      },
      streams: { concurrent: { free: 1, pro: 10 }, key },
      tokens: {
        limit: { free: 50_000, pro: 1_000_000 },
        overage: { free: 0, pro: Infinity },
        per: 'month',
        anchor: (req) => req.customer.subscribedAt,
        timeZone: (req) => req.customer.timeZone,
        keep: '400d',
        unit: 'tokens',
        key,
        description: 'Shared by completions and batches',
      },
      credits: {
        limit: (req) => req.customer.creditsBought,
        per: 'lifetime',
        unit: 'credits',
        key,
      },
    },
    buckets: {
      plain: ['requests'],
      completion: ['requests', 'tokenRate', 'streams', 'tokens'],
      batch: ['tokens'],
      prepaid: ['requests', 'credits'],
    },
    bucket: 'plain',
  });
}

export type CompletionsGate = ReturnType<typeof createGate>;
