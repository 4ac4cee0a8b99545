// What the docs' snippets take for granted: the parts of an app that are not quotagate's.
import type { Application, Request, RequestHandler } from 'express';
import type { Redis } from 'ioredis';
import type { Gate } from 'quotagate';

declare global {
  namespace Express {
    interface Request {
      auth: { workspaceId: string };
      apiKey: { id: string };
      account: { id: string; plan: string; language: string; groups: { plan: string }[] };
      user?: { id: string };
    }
  }

  const app: Application;
  const req: Request;
  const redis: Redis;
  const gate: Gate;
  const authenticate: RequestHandler;
  const createPage: RequestHandler;
  const exchangeToken: RequestHandler;
  const logIn: RequestHandler;
  const credentials: object;
  const page: object;
  const batch: object;
  function requireScope(scope: string): RequestHandler;
  function check(items: unknown[]): unknown[];
  function sendEmail(accountId: string, text: string): Promise<void>;
}
