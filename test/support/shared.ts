import { fork } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { Agent, get } from 'node:http';
import { connect as connectSocket, createServer } from 'node:net';
import { later } from './http';
import {
  hasMariaDb,
  hasPgBouncer,
  hasPostgres,
  hasRedis,
  startCluster,
  startMariaDb,
  startPostgres,
  startRedis,
} from './servers';
import { mysqlExample, open, startSqlite } from './stores';

export const describeRedis = hasRedis ? describe : describe.skip;
export const describePgBouncer = hasPostgres && hasPgBouncer ? describe : describe.skip;
export const describePostgres = hasPostgres ? describe : describe.skip;
export const describeMariaDb = hasMariaDb ? describe : describe.skip;

export const startRowTable = () => startMariaDb(mysqlExample().CREATE_TABLE);

/** libsql gets its own file, since two copies of SQLite in one process do not see each other's locks. */
function startSqliteFiles() {
  const [file, libsql] = [startSqlite(), startSqlite()];
  return { ...file, libsql, stop: () => [file, libsql].forEach(({ stop }) => stop()) };
}

const SERVERS = [
  ['Redis', describeRedis, startRedis, ['ioredis', 'node-redis']],
  ['Redis Cluster', describeRedis, startCluster, ['ioredis on Cluster', 'node-redis on Cluster']],
  ['PostgreSQL', describePostgres, startPostgres, ['postgresStore', 'PostgreSQL']],
  ['SQLite', describe, startSqliteFiles, ['sqlite', 'libsql']],
  ['MariaDB', describeMariaDb, startRowTable, ['MariaDB']],
];

/** Declares `suite` once for each client on each kind of server that `only` matches. */
export function describeStores(suite, only = /Redis|PostgreSQL/) {
  for (const [title, describeServer, start, kinds] of SERVERS as any) {
    if (!only.test(title)) continue;
    describeServer(title, () => {
      let server;
      beforeAll(async () => void (server = await start()));
      afterAll(() => server?.stop());
      describe.each(kinds)('through %s', (kind) => suite(kind, () => server[kind] ?? server));
    });
  }
}

/** Opens a store for the current test. */
export async function connect(kind, port, options?) {
  const opened = open[kind](port, options);
  later(opened.close);
  await opened.ready;
  return opened;
}

/** For tests of counting, which a pause of a busy machine must not turn into tests of outages. */
export const patient = () => ({ name: randomUUID(), storeTimeoutMs: 20_000 });

export async function startApp(kind, port, gate) {
  const setting = JSON.stringify({ kind, port, gate, nowMs: Date.UTC(2027, 0, 1, 12) });
  const child = fork(require.resolve('./app-process.js'), [setting], { execArgv: [] });
  const exited = once(child, 'exit');
  later(() => child.kill('SIGKILL'));
  const [appPort] = await Promise.race([
    once(child, 'message'),
    exited.then(() => Promise.reject(new Error('The app ended before it listened.'))),
  ]);
  return { child, url: `http://127.0.0.1:${appPort}`, stop: () => (child.disconnect(), exited) };
}

/**
 * Stands before a server, whose port may be a function. `intercept(bytes, direction)` sees all that
 * passes, and gives true to cut the connection instead, or 'drop' to lose just those bytes.
 */
export async function startProxy(port, intercept) {
  const proxy = createServer((inner) => {
    const outer = connectSocket(typeof port === 'function' ? port() : port, '127.0.0.1');
    for (const [from, to, direction] of [
      [inner, outer, 'request'],
      [outer, inner, 'reply'],
    ] as any) {
      from
        .setNoDelay()
        .on('error', () => {})
        .on('close', () => to.destroy());
      from.on('data', (bytes) => {
        const verdict = intercept(bytes, direction);
        if (!verdict) to.write(bytes);
        else if (verdict !== 'drop') from.destroy();
      });
    }
  }).listen(0, '127.0.0.1');
  await once(proxy, 'listening');
  later(() => void proxy.close());
  return (proxy.address() as any).port;
}

/** Sends `count` GETs from `callers` connections at once. Gives each one's status. */
export async function load(count, callers, urlOf, key = 'caller') {
  const agent = new Agent({ keepAlive: true });
  const seen = [];
  let next = 0;
  const caller = async () => {
    while (next < count) {
      const request = get(urlOf(next++), { agent, headers: { 'X-Key': key } });
      const [response] = await once(request, 'response');
      await once(response.resume(), 'end');
      seen.push(response.statusCode);
    }
  };
  await Promise.all(Array.from({ length: callers }, caller)).finally(() => agent.destroy());
  return seen;
}
