import { createHash } from 'node:crypto';
import type { RequestHandler } from 'express';

export const PLANS = ['free', 'basic', 'pro', 'business'] as const;

export interface Account {
  id: string;
  groups: { plan: (typeof PLANS)[number]; role: 'manager' | 'member' }[];
}

declare module 'express-serve-static-core' {
  interface Request {
    apiKey: { id: string };
    account: Account;
  }
}

const accounts: Account[] = [
  { id: 'free', groups: [{ plan: 'business', role: 'member' }] },
  { id: 'basic', groups: [{ plan: 'basic', role: 'manager' }] },
  {
    id: 'pro',
    groups: [
      { plan: 'pro', role: 'manager' },
      { plan: 'basic', role: 'manager' },
    ],
  },
  { id: 'business', groups: [{ plan: 'business', role: 'manager' }] },
];

const digest = (secret: string): string => createHash('sha256').update(secret).digest('hex');

/** By hash. Each sample account has two keys, such as `pro-key-1` and `pro-key-2`. */
const keys = new Map(
  accounts.flatMap((account) =>
    [1, 2].map((n) => [digest(`${account.id}-key-${n}`), { id: `${account.id}-${n}`, account }]),
  ),
);

export const authenticate: RequestHandler = (req, res, next) => {
  const key = keys.get(digest(req.get('x-api-key') ?? ''));
  if (!key) return void res.status(401).json({ error: 'invalid_api_key' });
  req.apiKey = { id: key.id };
  req.account = key.account;
  next();
};
