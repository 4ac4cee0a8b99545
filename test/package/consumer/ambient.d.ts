// What the docs' snippets take for granted: the parts of an app that are not quotagate's.
import type { Server } from 'node:http';
import type { McpServer } from '@modelcontextprotocol/sdk/server/mcp.js';
import type { CanActivate, INestApplication } from '@nestjs/common';
import type { Application, Request, RequestHandler } from 'express';
import type { Redis } from 'ioredis';
import type { Gate } from 'quotagate';
import type { RateLimiterPostgres } from 'rate-limiter-flexible';

declare global {
  namespace Express {
    interface Request {
      auth: { workspaceId: string; token: string; clientId: string; scopes: string[] };
      apiKey: { id: string };
      account: { id: string; plan: string; language: string; groups: { plan: string }[] };
      user?: { id: string };
    }
  }

  type Account = Request['account'];

  const server: Server;
  const nest: INestApplication;
  const authGuard: CanActivate;
  const app: Application;
  const req: Request;
  const redis: Redis;
  const gate: Gate;
  const limiter: RateLimiterPostgres;
  const authenticate: RequestHandler;
  const createPage: RequestHandler;
  const exchangeToken: RequestHandler;
  const logIn: RequestHandler;
  const credentials: object;
  const page: object;
  const batch: object;
  function makeServer(): McpServer;
  function requireScope(scope: string): RequestHandler;
  function isOwner(req: Request): Promise<boolean>;
  function accountOf(upgrade: unknown): Account;
  function answer(message: unknown): string;
  function importRows(rows: unknown[]): Promise<number>;
  function retryIn(seconds: number | undefined): void;
  function check(items: unknown[]): unknown[];
  function sendEmail(accountId: string, text: string): Promise<void>;
}
