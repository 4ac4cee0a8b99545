import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { brotliCompressSync, constants } from 'node:zlib';
import { CHUNKED, later, rawRequest } from '../support/http';

/** A server in a process with a small heap. It answers with how far its memory has ever grown. */
async function serveCapped(options) {
  const source = `
    const gate = require('quotagate').quotagate({ limit: 999, per: 'day', ...${JSON.stringify(options)} });
    const before = process.memoryUsage.rss();
    // Sampled, because on Linux a child's maxRSS starts at its parent's.
    let peak = before;
    const grownMb = () => ((peak = Math.max(peak, process.memoryUsage.rss())) - before) / 2 ** 20;
    gate.on('refused', grownMb);
    const server = require('http')
      .createServer((req, res) => gate(req, res, () => res.end(JSON.stringify({ mb: grownMb() }))))
      .listen(0, '127.0.0.1', () => console.log(server.address().port));`;
  const child = spawn(process.execPath, ['--max-old-space-size=64', '-e', source]);
  later(() => child.kill());
  return { port: parseInt((await once(child.stdout, 'data'))[0]) };
}

const times = (count, make) => Promise.all(Array.from({ length: count }, make)) as Promise<any[]>;

test.each([
  ['measured', {}],
  ['read', { schema: { body: true } }],
])('60 bodies of one-byte chunks that are %s fit a heap of 64 MB', async (_how, options) => {
  const api = await serveCapped({ maxBody: '64kb', bodyTimeoutMs: 60_000, ...options });
  const bodies = await times(60, () => rawRequest(api, 'POST /', CHUNKED));
  for (const raw of bodies) raw.socket.write('1\r\n \r\n'.repeat(20_000));
  for (const raw of bodies) {
    raw.chunk('{}');
    raw.end();
    expect((await raw.answer()).status).toBe(200);
  }
});

test('100 brotli bodies that ask for a 16 MB window take tens of MB in all', async () => {
  const api = await serveCapped({ schema: { body: true, optionalBody: true } });
  const params = { [constants.BROTLI_PARAM_LGWIN]: 24, [constants.BROTLI_PARAM_QUALITY]: 2 };
  const bomb = brotliCompressSync(Buffer.alloc(2 ** 24, ' '), { params });
  const headers = { 'Content-Encoding': 'br', 'Content-Length': bomb.length };
  const bodies = await times(100, () => rawRequest(api, 'POST /', headers));
  for (const raw of bodies) raw.socket.write(bomb);
  for (const raw of bodies) expect((await raw.answer()).status).toBe(413);
  expect((await (await rawRequest(api, 'GET /')).answer()).body.mb).toBeLessThan(100);
});
