import { exec, execFile, spawn } from 'node:child_process';
import { promisify } from 'node:util';
import { createWorkspaceApi } from '../../docs/examples/workspace/workspace-api';
import { scripts } from '../../package.json';
import { later, listen, until } from '../support/http';
import { startRedis } from '../support/servers';
import { connect, describeRedis } from '../support/shared';

/** The arguments with which Node runs an npm script, so that the test owns the process. */
const argumentsOf = (script) => [
  require.resolve('ts-node/dist/bin'),
  ...scripts[script].split(' ').slice(1),
];

/** Starts the examples, and runs each command that they print. Gives its title and last answer. */
async function followInstructions(env) {
  const child = spawn(process.execPath, argumentsOf('start'), {
    env: { ...process.env, PORT: '0', ...env },
  });
  later(() => child.kill());
  let printed = '';
  child.stdout.on('data', (data) => (printed += data));
  await until(() => printed.includes('Ctrl-C'));
  const results = [];
  for (const [, title, command] of printed.matchAll(/^# (\d+[^:]*):.*\n(.*)$/gm)) {
    const { stdout } = await promisify(exec)(command, { env: { ...process.env, no_proxy: '*' } });
    const status = [...stdout.matchAll(/HTTP\/1.1 (\d+)/g)].at(-1)[1];
    results.push([
      title,
      status === '429' ? `429 ${/"error":"(\w+)"[^{]*$/.exec(stdout)[1]}` : status,
    ]);
  }
  return results;
}

const EXPECTED = [
  '200',
  '200',
  '200',
  '422',
  '413',
  '429 rate_limit_exceeded',
  '429 daily_quota_exceeded',
  '200',
].map((title) => [title, title]);

test('each curl line that npm start prints does what it says', async () => {
  expect(await followInstructions({ REDIS_URL: '' })).toEqual(EXPECTED);
});

describeRedis('with REDIS_URL', () => {
  test('the examples count in Redis', async () => {
    const server = await startRedis();
    later(server.stop);
    expect(await followInstructions({ REDIS_URL: `redis://127.0.0.1:${server.port}` })).toEqual(
      EXPECTED,
    );
    const { client } = await connect('ioredis', server.port);
    expect((await client.keys('*')).join()).toMatch(/v1:plans:daily/);
  });
});

test('the bulk job finishes on the real clock, showing its progress', async () => {
  const { app } = createWorkspaceApi({ per: '3s' });
  const { url, server } = await listen(app);
  const seen = new Set();
  server.on('request', (_req, res) => res.on('finish', () => seen.add(res.statusCode)));
  const { stdout } = await promisify(execFile)(process.execPath, [
    ...argumentsOf('bulk-job'),
    '1800',
    url,
  ]);
  expect(stdout).toMatch(/200\/1800 done[^]*Finished: 1800 created, 0 failed/);
  expect([...seen]).toEqual([200, 201]);
}, 60_000);
