const { hasRedis, startRedis } = require('../../support/servers');

/** Gives `work` the port of a Redis that keeps nothing on disk. */
async function withRedis(work) {
  if (!hasRedis) throw new Error('it needs redis-server on the PATH');
  const server = await startRedis([]);
  try {
    return await work(server.port);
  } finally {
    await server.stop();
  }
}

async function connectRedis(port) {
  const { Redis } = require('ioredis');
  const client = new Redis(port, '127.0.0.1');
  await client.ping();
  return client;
}

module.exports = { connectRedis, withRedis };
