// Opens each bundled store on a real server. Plain JavaScript, because child processes use it too.
const { Cluster, Redis } = require('ioredis');
const { Pool } = require('pg');
const { flexibleStore } = require('quotagate/flexible');
const { postgresStore } = require('quotagate/postgres');
const { redisStore } = require('quotagate/redis');
const { RateLimiterPostgres } = require('rate-limiter-flexible');
const { createClient, createCluster } = require('redis');

const host = '127.0.0.1';
const quiet = (client) => client.on('error', () => {});
const postgresAt = (port) => ({ port, host, user: 'test', database: 'postgres' });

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

/** Each gives `{ store, client, ready, close }`, with the client on its default settings. */
const open = {
  ioredis: (port, options) => ioredis(new Redis({ port, host, ...options })),
  'node-redis': (port, options) => nodeRedis(createClient({ socket: { port, host }, ...options })),
  'ioredis on Cluster': (port) => ioredis(new Cluster([{ port, host }])),
  'node-redis on Cluster': (port) =>
    nodeRedis(createCluster({ rootNodes: [{ socket: { port, host } }] })),
  /** `client` is a pool for the test's own queries. */
  postgresStore(port, options) {
    const client = quiet(new Pool(postgresAt(port)));
    const store = postgresStore(postgresAt(port), options);
    return { client, store, close: () => Promise.all([store.close(), client.end()]) };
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

module.exports = { open, postgresAt };
