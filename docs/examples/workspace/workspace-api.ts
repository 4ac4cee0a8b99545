import { createHash, randomBytes, randomUUID } from 'node:crypto';
import express, { type Express, type Request, type RequestHandler } from 'express';
import { clientAddress, limitBody, quotagate, uncounted, type Duration } from 'quotagate';
import { limitsPage } from 'quotagate/docs';
import type { Api, ApiOptions } from '../example';
import { verifyKey, workspaces } from './directory';
import { translate } from './messages';
import { createTokens, requireScope, TOKEN_LIFE_SEC } from './tokens';

export interface WorkspaceOptions extends ApiOptions {
  /** Must be the same in every process. */
  tokenSecret?: string;
  /** The window of a workspace's 600 requests. */
  per?: Duration;
}

export interface WorkspaceApi extends Api {
  /** What a workspace's assistant sends with its internal calls, which share the same budget. */
  assistantToken(workspaceId: string): string;
}

const text = (maxLength: number) => ({ type: 'string', minLength: 1, maxLength });

const credentials = {
  type: 'object',
  required: ['key_id', 'key_secret'],
  properties: { key_id: text(64), key_secret: text(256) },
};
const page = {
  type: 'object',
  required: ['title'],
  properties: { title: text(80), content: { type: 'string', maxLength: 60_000 } },
};
const pageId = { type: 'object', properties: { id: text(64) } };
const paging = {
  type: 'object',
  properties: { page: { type: 'integer', minimum: 1, maximum: 1_000_000 } },
};

/** At most `size` of `all`, from the page that the query names. */
function list<T>(req: Request, all: T[], size: number): { items: T[] } {
  const start = (Number(req.query.page ?? 1) - 1) * size;
  return { items: all.slice(start, start + size) };
}

const verifyCredentials: RequestHandler = (req, res, next) => {
  const auth = verifyKey(req.body.key_id, req.body.key_secret);
  if (!auth) return void res.status(401).json({ error: 'invalid_credentials' });
  req.auth = auth;
  next();
};

export function createWorkspaceApi(options: WorkspaceOptions = {}): WorkspaceApi {
  const { store, now = Date.now, per = 'minute' } = options;
  const tokens = createTokens(options.tokenSecret ?? randomBytes(32).toString('hex'), now);

  const gate = quotagate({
    name: 'workspace',
    store,
    now,
    limits: {
      workspace: {
        limit: 600,
        per,
        key: (req) => req.auth.workspaceId,
        description: "Per workspace, shared by its keys and its assistants' calls",
      },
      exchange: { limit: 20, per: 'minute' },
      exports: {
        limit: 5,
        per: 'minute',
        key: (req) => req.auth.personId,
        description: 'Per person',
      },
      syncs: {
        limit: 30,
        per: 'minute',
        key: (req) => req.auth.connectionId,
        description: 'Per connection',
      },
    },
    buckets: {
      user: ['workspace'],
      token: ['exchange'],
      person: ['exports'],
      connection: ['syncs'],
    },
    bucket: 'user',
    maxBody: '64kb',
    maxUrl: '16kb',
    routes: {
      'POST /v1/token': { bucket: 'token', schema: { body: credentials } },
      'GET /v1/pages': { maxBody: 'empty', schema: { query: paging } },
      'POST /v1/pages': { schema: { body: page } },
      'DELETE /v1/pages/:id': { maxBody: 'empty', schema: { params: pageId } },
      'POST /v1/media': { maxUpload: '10mb' },
      'POST /v1/exports': { bucket: 'person', maxBody: 'empty', schema: { query: paging } },
      'POST /v1/sync': { bucket: 'connection', maxBody: 'empty', schema: { query: paging } },
      'GET /v1/analytics': { maxBody: 'empty' },
    },
    // There is no `auth` yet on the token route.
    message: (refusal, req) => translate(refusal, workspaces[req.auth?.workspaceId]?.language),
  });

  const lockout = gate.lockout('token', {
    attempts: 5,
    within: '15m',
    lockFor: '15m',
    failed: (_req, res) => res.statusCode === 401,
    keys: { key: (req) => req.body.key_id, address: { key: clientAddress, attempts: 20 } },
  });

  const app = express();
  const limits = limitsPage(gate, { title: 'Workspace API limits' });
  app.get(
    '/limits',
    limitBody({ maxBody: 'empty' }),
    (_req, res) => void res.type('text/markdown').send(limits),
  );

  // A wrong secret costs nothing. It is the lockout that stops guessing.
  app.post('/v1/token', gate, lockout, uncounted(verifyCredentials), (req, res) => {
    res.json({ token: tokens.issue(req.auth), expires_in: TOKEN_LIFE_SEC });
  });

  app.use(tokens.authenticate, gate);
  addRoutes(app);

  const assistantToken = (workspaceId: string): string => {
    const id = `${workspaceId}-assistant`;
    return tokens.issue({ workspaceId, personId: id, connectionId: id, scopes: ['pages:read'] });
  };
  return { app, gate, assistantToken };
}

function addRoutes(app: Express): void {
  const pages = new Map<string, { id: string; workspaceId: string }>();
  const pagesOf = (workspaceId: string) =>
    [...pages.values()].filter((stored) => stored.workspaceId === workspaceId);
  const canRead = uncounted(requireScope('pages:read'));
  const canWrite = uncounted(requireScope('pages:write'));

  app.get('/v1/pages', canRead, (req, res) => {
    res.json(list(req, pagesOf(req.auth.workspaceId), 50));
  });

  app.post('/v1/pages', canWrite, (req, res) => {
    const created = { ...req.body, id: randomUUID(), workspaceId: req.auth.workspaceId };
    pages.set(created.id, created);
    res.status(201).json(created);
  });

  app.delete('/v1/pages/:id', canWrite, (req, res) => {
    if (pages.get(req.params.id)?.workspaceId !== req.auth.workspaceId) {
      return void res.status(404).json({ error: 'not_found' });
    }
    pages.delete(req.params.id);
    res.status(204).end();
  });

  app.post('/v1/media', canWrite, (req, res) => {
    const hash = createHash('sha256');
    req.on('data', (chunk) => hash.update(chunk));
    req.on('end', () => res.status(201).json({ sha256: hash.digest('hex') }));
  });

  app.post('/v1/exports', canRead, (req, res) => {
    res.json(list(req, pagesOf(req.auth.workspaceId), 1000));
  });

  app.post('/v1/sync', canRead, (req, res) => {
    const ids = pagesOf(req.auth.workspaceId).map(({ id }) => id);
    res.json(list(req, ids, 1000));
  });

  // This 403 is the handler's own answer, so it counts.
  app.get('/v1/analytics', canRead, (req, res) => {
    if (!workspaces[req.auth.workspaceId].features.includes('analytics')) {
      return void res.status(403).json({ error: 'feature_not_available' });
    }
    res.json({ pages: pagesOf(req.auth.workspaceId).length });
  });
}
