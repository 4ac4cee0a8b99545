// Opens each bundled store on a real server. Plain JavaScript, because child processes use it too.
const fs = require('node:fs');
const os = require('node:os');
const path = require('node:path');
const { Cluster, Redis } = require('ioredis');
const { Pool } = require('pg');
const { flexibleStore } = require('quotagate/flexible');
const { postgresStore } = require('quotagate/postgres');
const { redisStore } = require('quotagate/redis');
const { rowStore } = require('quotagate/row-store');
const { sqliteStore } = require('quotagate/sqlite');
const { RateLimiterPostgres } = require('rate-limiter-flexible');
const { mapBackend } = require('./map-backend');

const host = '127.0.0.1';
const quiet = (client) => client.on('error', () => {});
const postgresAt = (port) => ({ port, host, user: 'test', database: 'postgres' });
const mariaDbAt = (port) => ({ port, host, user: 'test', database: 'test' });

function ioredis(client) {
  const ready = new Promise((resolve) => quiet(client).once('ready', resolve));
  return { client, ready, store: redisStore(client), close: () => client.disconnect() };
}

function nodeRedis(client) {
  const ready = quiet(client)
    .connect()
    .catch(() => {});
  return {
    client,
    ready,
    store: redisStore(client),
    close: () => client.isOpen && client.destroy(),
  };
}

/** SQLite has no server: this makes a folder, and its `port` is the path of a file there. */
function startSqlite() {
  const dir = fs.mkdtempSync(path.join(os.tmpdir(), 'quotagate-'));
  const stop = () => fs.rmSync(dir, { recursive: true, force: true });
  const port = path.join(dir, 'usage.db');
  // Processes that switch a file to WAL mode at the same moment can fail, so it is done here, once.
  const database = new (require('@photostructure/sqlite').DatabaseSync)(port);
  database.exec('PRAGMA journal_mode = WAL');
  database.close();
  return { port, stop };
}

/** On the settings that docs/sqlite.md gives. The store and the test share `client`. */
function sqlite(Database, file, options) {
  const client = new Database(file);
  client.exec('PRAGMA busy_timeout = 5000; PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL');
  const store = sqliteStore(client, options);
  let closing;
  return { client, store, close: () => (closing ??= store.close().then(() => client.close())) };
}

let example;

/** The docs' backend for MariaDB and MySQL, compiled here because a child process cannot load TypeScript. */
function mysqlExample() {
  if (example) return example;
  const source = fs.readFileSync(
    path.join(__dirname, '../../docs/examples/mysql-backend.ts'),
    'utf8',
  );
  const { code } = require('esbuild').transformSync(source, { loader: 'ts', format: 'cjs' });
  const compiled = {};
  new Function('module', 'require', code)(compiled, require);
  return (example = compiled.exports);
}

/** Each gives `{ store, client, ready, close }`, with the client on its default settings. */
const open = {
  ioredis: (port, options) => ioredis(new Redis({ port, host, ...options })),
  'node-redis': (port, options) =>
    nodeRedis(require('redis').createClient({ socket: { port, host }, ...options })),
  'ioredis on Cluster': (port) => ioredis(new Cluster([{ port, host }])),
  'node-redis on Cluster': (port) =>
    nodeRedis(require('redis').createCluster({ rootNodes: [{ socket: { port, host } }] })),
  /** `client` is a pool for the test's own queries. */
  postgresStore(port, options) {
    const client = quiet(new Pool(postgresAt(port)));
    const store = postgresStore(postgresAt(port), options);
    return { client, store, close: () => Promise.all([store.close(), client.end()]) };
  },
  /** With the interface of node:sqlite. */
  sqlite: (file, options) => sqlite(require('@photostructure/sqlite').DatabaseSync, file, options),
  /** With the interface of better-sqlite3. */
  libsql: (file, options) => sqlite(require('libsql'), file, options),
  /** Through rowStore. `client` is the backend. */
  MariaDB(port) {
    const client = mysqlExample().mysqlBackend(mariaDbAt(port));
    const store = rowStore(client);
    let closing;
    return { client, store, close: () => (closing ??= store.close().then(client.close)) };
  },
  /** Through rowStore. Its `port` is the Map, so only one process can share it. */
  Map(rows) {
    const client = mapBackend(rows);
    return { client, store: rowStore(client), close: () => {} };
  },
  /** Through flexibleStore. */
  PostgreSQL(port) {
    const client = quiet(new Pool(postgresAt(port)));
    let limiter;
    const ready = new Promise((resolve, reject) => {
      const options = { storeClient: client, tableName: 'counters', points: 1, duration: 1 };
      limiter = new RateLimiterPostgres(options, (error) => (error ? reject(error) : resolve()));
    });
    return { client, limiter, ready, store: flexibleStore(limiter), close: () => client.end() };
  },
};

/** How many checks `checkStore` runs on a store that has every feature. */
const FULL_CHECKS = 43;

module.exports = { FULL_CHECKS, mariaDbAt, mysqlExample, open, postgresAt, startSqlite };
