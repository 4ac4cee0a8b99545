// Serves the examples on loopback, on ports counting up from PORT (3000). 0 picks free ones.
import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { Redis } from 'ioredis';
import { serverOptions } from 'quotagate';
import { redisStore } from 'quotagate/redis';
import type { Example } from './example';
import { plans } from './plans';
import { workspace } from './workspace';

const EXAMPLES: Example[] = [workspace, plans];

async function main(): Promise<void> {
  const { PORT = '3000', REDIS_URL } = process.env;
  // The gate reports an outage once; ioredis would report each attempt to reconnect.
  const redis = REDIS_URL ? new Redis(REDIS_URL).on('error', () => {}) : undefined;
  for (const [index, example] of EXAMPLES.entries()) {
    const { app } = example.create({ store: redis && redisStore(redis) });
    const port = Number(PORT) && Number(PORT) + index;
    const server = createServer(serverOptions, app).listen(port, '127.0.0.1');
    await once(server, 'listening');
    const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
    console.log(`${example.title}: ${url}\n${example.commands(url)}`);
  }
  console.log(`Counting in ${redis ? 'Redis' : 'memory'}. Stop with Ctrl-C.`);
}

main().catch((error: Error) => {
  console.error(`Could not start: ${error.message}. Set PORT to use other ports.`);
  process.exit(1);
});
