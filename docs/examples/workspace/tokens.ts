import { createHmac, timingSafeEqual } from 'node:crypto';
import type { RequestHandler } from 'express';
import type { Auth } from './directory';

declare module 'express-serve-static-core' {
  interface Request {
    auth: Auth;
  }
}

export const TOKEN_LIFE_SEC = 15 * 60;

export interface Tokens {
  issue(auth: Auth): string;
  authenticate: RequestHandler;
}

/** Signed tokens, which any process with the same secret accepts. */
export function createTokens(secret: string, now: () => number): Tokens {
  const sign = (claims: string): Buffer => createHmac('sha256', secret).update(claims).digest();

  function verify(token: string): Auth | undefined {
    const [claims, signature = ''] = token.split('.');
    const [given, expected] = [Buffer.from(signature, 'base64url'), sign(claims)];
    if (given.length !== expected.length || !timingSafeEqual(given, expected)) return undefined;
    const { auth, expiresMs } = JSON.parse(Buffer.from(claims, 'base64url').toString());
    return now() < expiresMs ? auth : undefined;
  }

  return {
    issue(auth) {
      const expiresMs = now() + TOKEN_LIFE_SEC * 1000;
      const claims = Buffer.from(JSON.stringify({ auth, expiresMs })).toString('base64url');
      return `${claims}.${sign(claims).toString('base64url')}`;
    },
    authenticate(req, res, next) {
      const auth = verify(/^Bearer +(\S+)$/i.exec(req.get('authorization') ?? '')?.[1] ?? '');
      if (!auth) return void res.status(401).json({ error: 'invalid_token' });
      req.auth = auth;
      next();
    },
  };
}

export function requireScope(scope: string): RequestHandler {
  return (req, res, next) => {
    if (req.auth.scopes.includes(scope)) next();
    else res.status(403).json({ error: 'insufficient_scope', scope });
  };
}
