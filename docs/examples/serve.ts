// Serves both examples on loopback. PORT (3000) is the first one's, and 0 picks free ones.
import { once } from 'node:events';
import { createServer, type RequestListener } from 'node:http';
import type { AddressInfo } from 'node:net';
import { Redis } from 'ioredis';
import { serverOptions, type Store } from 'quotagate';
import { redisStore } from 'quotagate/redis';
import { createPlansApi } from './plans/app';
import { createWorkspaceApi } from './workspace/app';

async function listen(app: RequestListener, port: number): Promise<string> {
  const server = createServer(serverOptions, app).listen(port, '127.0.0.1');
  await once(server, 'listening');
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
}

function openStore(url: string | undefined): Store | undefined {
  // The gate reports an outage once; ioredis would report each attempt to reconnect.
  return url ? redisStore(new Redis(url).on('error', () => {})) : undefined;
}

async function main(): Promise<void> {
  const { PORT = '3000', REDIS_URL, TOKEN_SECRET } = process.env;
  const port = Number(PORT);
  const store = openStore(REDIS_URL);
  const workspace = await listen(
    createWorkspaceApi({ store, tokenSecret: TOKEN_SECRET }).app,
    port,
  );
  const plans = await listen(createPlansApi({ store }), port && port + 1);

  console.log(`Workspace API: ${workspace}\nPlans API:     ${plans}`);
  console.log(`Counting in ${store ? 'Redis' : 'memory'}.\n${instructions(workspace, plans)}`);
}

function instructions(workspace: string, plans: string): string {
  const json = "-H 'Content-Type: application/json'";
  const post = (key: string, path: string): string =>
    `curl -si '${plans}${path}' -H 'X-Api-Key: ${key}' ${json}`;
  const sixtyItems = `$(yes '{"text":"hi"}' | head -n 60 | paste -sd, -)`;
  const untilRefused = `--fail-early --fail-with-body | grep -Eo 'HTTP/1.1 .*|^\\{"error.*'`;
  return `
# 200: a success, with the quota in its headers and body
${post('basic-key-1', '/spam/check')} -d '{"text":"hello"}'

# 422: a bad body, which leaves X-Quota-Used as it was
${post('basic-key-1', '/spam/check')} -d '{"text":42}'

# 413: a body over the cap
head -c 300000 /dev/zero | ${post('basic-key-1', '/spam/check')} --data-binary @-

# 429 rate_limit_exceeded: calls as fast as curl can make them
${post('basic-key-2', '/spam/check?n=[1-130]')} -d '{"text":"hello"}' ${untilRefused}

# 429 daily_quota_exceeded: batches of 60 on a plan of 100 a day
${post('free-key-1', '/spam/batch?n=[1-3]')} -d "{\\"items\\":[${sixtyItems}]}" ${untilRefused}

# 200: a token for the workspace API
curl -si ${workspace}/v1/token ${json} -d '{"key_id":"acme-sync","secret":"acme-sync-secret"}'

# 200: the page of limits that each API publishes
curl -si ${workspace}/limits ${plans}/limits

Stop with Ctrl-C.`;
}

main().catch((error: Error) => {
  console.error(`Could not start: ${error.message}. Set PORT to use other ports.`);
  process.exit(1);
});
