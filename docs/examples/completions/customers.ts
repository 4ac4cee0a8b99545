import { createHash } from 'node:crypto';
import type { RequestHandler } from 'express';
import type { Grant } from 'quotagate';

export const PLANS = ['free', 'pro'] as const;
export type Plan = (typeof PLANS)[number];

export interface Customer {
  id: string;
  plan: Plan;
  /** Oldest first. An invoice needs the plans as they were. */
  formerPlans: { plan: Plan; untilMs: number }[];
  /** Their months start on this day, at this time in UTC. */
  subscribedAt: string;
  /** All that was ever bought. The gate counts what is spent. */
  creditsBought: number;
  /** Free credits that expire. The gate counts what is spent of each. */
  promotions: Grant[];
}

declare module 'express-serve-static-core' {
  interface Request {
    customer: Customer;
  }
}

/** Credits that last until the end of the calendar month. Each month's has an id of its own. */
export function monthlyPromotion(amount: number, nowMs: number): Grant {
  const now = new Date(nowMs);
  const expires = new Date(Date.UTC(now.getUTCFullYear(), now.getUTCMonth() + 1));
  return { id: `promotion-${now.toISOString().slice(0, 7)}`, amount, expires };
}

export function sampleCustomers(nowMs = Date.now()): Record<Plan, Customer> {
  return {
    free: {
      id: 'free',
      plan: 'free',
      formerPlans: [],
      subscribedAt: '2024-03-15T18:00:00Z',
      creditsBought: 4,
      promotions: [monthlyPromotion(4, nowMs)],
    },
    pro: {
      id: 'pro',
      plan: 'pro',
      formerPlans: [],
      subscribedAt: '2024-01-31T14:30:00Z',
      creditsBought: 1000,
      promotions: [],
    },
  };
}

/** Every plan that the customer had at some time from `startMs` up to `endMs`. */
export function plansDuring(customer: Customer, startMs: number, endMs: number): Plan[] {
  const history = [...customer.formerPlans, { plan: customer.plan, untilMs: Infinity }];
  const first = history.findIndex(({ untilMs }) => untilMs > startMs);
  const last = history.findIndex(({ untilMs }) => untilMs >= endMs);
  return history.slice(first, last + 1).map(({ plan }) => plan);
}

const digest = (secret: string): string => createHash('sha256').update(secret).digest('hex');

/** Each sample customer has one key, such as `pro-key`. */
export function authenticate(customers: Customer[]): RequestHandler {
  const byDigest = new Map(customers.map((customer) => [digest(`${customer.id}-key`), customer]));
  return (req, res, next) => {
    const customer = byDigest.get(digest(req.get('x-api-key') ?? ''));
    if (!customer) return void res.status(401).json({ error: 'invalid_api_key' });
    req.customer = customer;
    next();
  };
}
