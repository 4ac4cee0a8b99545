// Compiled where Express's types are not installed: callbacks get Node's request.
import { createServer } from 'node:http';
import { counterId, memoryStore, quotagate, serverOptions, type Store } from 'quotagate';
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

// A store has four methods. What only the bundled stores have is not public.
const store: Store = {
  charge: (counters) => ({ charged: true, used: counters.map(({ cost }) => cost) }),
  refund: async (counters) => counters.map(counterId),
  // @ts-expect-error: a counter's chain is internal
  read: (counters) => counters.map(({ spills }) => Number(spills)),
  reset() {},
};
quotagate({ name: 'api', store, limit: 1, per: 'minute' });
// @ts-expect-error: so is listing
void memoryStore().list;
