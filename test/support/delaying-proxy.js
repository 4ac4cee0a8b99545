const { once } = require('node:events');
const { connect, createServer } = require('node:net');

/** Stands before the server on loopback's `port`, and holds each of its replies for `delayMs`. */
async function startDelayingProxy(port, delayMs) {
  const proxy = createServer({ noDelay: true }, (client) => {
    const server = connect({ port, host: '127.0.0.1', noDelay: true });
    client.on('error', () => {}).on('close', () => server.destroy());
    server.on('error', () => {}).on('close', () => client.destroy());
    client.pipe(server).on('data', (bytes) => setTimeout(() => client.write(bytes), delayMs));
  }).listen(0, '127.0.0.1');
  await once(proxy, 'listening');
  return { port: proxy.address().port, stop: () => void proxy.close() };
}

module.exports = { startDelayingProxy };
