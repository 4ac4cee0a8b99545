import { createHash } from 'node:crypto';
import type { RequestHandler } from 'express';

export const PLANS = ['free', 'pro'] as const;
export type Plan = (typeof PLANS)[number];

export interface Customer {
  id: string;
  plan: Plan;
  /** Oldest first. An invoice needs the plan as it was. */
  formerPlans: { plan: Plan; untilMs: number }[];
  subscribedAt: string;
  timeZone: string;
  /** All that was ever bought. The gate counts what is spent. */
  creditsBought: number;
}

declare module 'express-serve-static-core' {
  interface Request {
    customer: Customer;
  }
}

export function sampleCustomers(): Record<Plan, Customer> {
  return {
    free: {
      id: 'free',
      plan: 'free',
      formerPlans: [],
      subscribedAt: '2024-03-15T18:00:00Z',
      timeZone: 'Asia/Tokyo',
      creditsBought: 10,
    },
    pro: {
      id: 'pro',
      plan: 'pro',
      formerPlans: [],
      subscribedAt: '2024-01-31T09:30:00-05:00',
      timeZone: 'America/New_York',
      creditsBought: 1000,
    },
  };
}

export function planAt(customer: Customer, atMs: number): Plan {
  return customer.formerPlans.find(({ untilMs }) => atMs < untilMs)?.plan ?? customer.plan;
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
