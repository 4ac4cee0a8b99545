// Compiled where Express's types are not installed: callbacks get Node's request.
import { createServer } from 'node:http';
import { quotagate, serverOptions } from 'quotagate';
import 'quotagate/client';
import 'quotagate/docs';
import 'quotagate/flexible';
import 'quotagate/openapi';
import 'quotagate/postgres';
import 'quotagate/redis';
import 'quotagate/row-store';
import 'quotagate/testing';

const gate = quotagate({ limit: 1, per: 'minute', key: (req) => req.headers.authorization });
createServer(serverOptions, (req, res) => gate(req, res, () => res.end()));

// @ts-expect-error: `req` is not `any`
quotagate({ limit: 1, per: 'minute', key: (req) => req.ip });
