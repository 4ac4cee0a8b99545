import { exec, execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { cpSync, mkdtempSync, rmSync, symlinkSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { promisify } from 'node:util';
import { createWorkspaceApi } from '../../docs/examples/workspace/workspace-api';
import { scripts } from '../../package.json';
import { later, listen, until } from '../support/http';
import { startPostgres, startRedis } from '../support/servers';
import { describePostgres, describeRedis } from '../support/shared';

const DEFAULTS = { PORT: '0', DATABASE_URL: '', REDIS_URL: '' };

/** The arguments with which Node runs an npm script, so that the test owns the process. */
const argumentsOf = (script) => [
  require.resolve('ts-node/dist/bin'),
  ...scripts[script].split(' ').slice(1),
];

/** Starts the examples. Gives what they print, and a function that signals them and gives the exit code. */
async function start(env) {
  const child = spawn(process.execPath, argumentsOf('start'), {
    env: { ...process.env, ...DEFAULTS, ...env },
  });
  later(() => child.kill('SIGKILL'));
  let printed = '';
  child.stdout.on('data', (data) => (printed += data));
  await until(() => printed.includes('Ctrl-C'));
  const stop = async (signal) => (child.kill(signal), (await once(child, 'exit'))[0]);
  return { printed, stop };
}

/** Runs each printed command. Gives its title and last answer. */
async function followInstructions(printed) {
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
  '200',
  '429 too_many_concurrent',
  '202',
  '429 monthly_quota_exceeded',
  '409',
  '200',
  '200',
  '200',
  '200',
].map((title) => [title, title]);

/** Follows the instructions, stops the examples with `signal`, and starts them again. */
async function checkRestart(env, signal) {
  const first = await start(env);
  expect(await followInstructions(first.printed)).toEqual(EXPECTED);
  expect(await first.stop(signal)).toBe(0);

  const { printed } = await start(env);
  const [, url] = /Plans API: (\S+)/.exec(printed);
  const usage = await fetch(`${url}/usage`, { headers: { 'X-Api-Key': 'free-key-1' } });
  expect(await usage.json()).toMatchObject({ daily: { used: 60 } });

  // A stream and a batch of 10 tokens each. The batch may have been running at the signal.
  const [, paidUrl] = /Completions API: (\S+)/.exec(printed);
  const paid = await fetch(`${paidUrl}/v1/usage`, { headers: { 'X-Api-Key': 'pro-key' } });
  expect(await paid.json()).toMatchObject({ tokens: { used: 20 }, streams: { used: 0 } });

  // The made-up history covers several months, and the second start has not added it again.
  const [, dashboardUrl] = /Dashboard: (\S+)/.exec(printed);
  const page = await (await fetch(`${dashboardUrl}?key=acme&past=all`)).text();
  const months = [...page.matchAll(/<title>[^<]*–[^<]*: ([\d,]+)</g)];
  expect(months.length).toBeGreaterThanOrEqual(6);
  for (const [, used] of months) expect(Number(used.replaceAll(',', ''))).toBeLessThan(2e6);
}

test('each curl line that npm start prints works, Ctrl-C ends it, and the counts outlive it', async () => {
  const folder = mkdtempSync(join(tmpdir(), 'quotagate-'));
  later(() => rmSync(folder, { recursive: true }));
  await checkRestart({ SQLITE_FILE: join(folder, 'usage.db') }, 'SIGINT');
}, 60_000);

test('npm start builds a fresh checkout and serves it until Ctrl-C', async () => {
  // A copy, because the build would replace dist/ under the other tests.
  const cwd = mkdtempSync(join(tmpdir(), 'quotagate-'));
  later(() => rmSync(cwd, { recursive: true }));
  for (const path of ['package.json', 'tsconfig.json', 'bundle.mjs', 'lib', 'docs/examples']) {
    cpSync(path, join(cwd, path), { recursive: true });
  }
  symlinkSync(resolve('node_modules'), join(cwd, 'node_modules'));
  const env = { ...process.env, ...DEFAULTS, SQLITE_FILE: undefined };
  const npm = spawn('npm', ['start'], { cwd, env, detached: true });
  let printed = '';
  let isOver = false;
  for (const output of [npm.stdout, npm.stderr]) output.on('data', (data) => (printed += data));
  npm.on('close', () => (isOver = true));
  later(() => isOver || process.kill(-npm.pid, 'SIGKILL'));
  await until(() => isOver || printed.includes('Ctrl-C'), 120_000);

  expect(printed).toContain('Counting in SQLite (usage.db)');
  const [, url] = /Plans API: (\S+)/.exec(printed);
  const usage = await fetch(`${url}/usage`, { headers: { 'X-Api-Key': 'free-key-1' } });
  expect(usage.status).toBe(200);
  const [, dashboardUrl] = /Dashboard: (\S+)/.exec(printed);
  expect((await fetch(dashboardUrl)).status).toBe(200);

  process.kill(-npm.pid, 'SIGINT'); // A terminal signals the whole group.
  await until(() => isOver);
  await expect(fetch(dashboardUrl)).rejects.toThrow();
}, 180_000);

describe.each([
  [describeRedis, 'REDIS_URL', startRedis, (port) => `redis://127.0.0.1:${port}`],
  [
    describePostgres,
    'DATABASE_URL',
    startPostgres,
    (port) => `postgres://test@127.0.0.1:${port}/postgres`,
  ],
])('on a shared store', (describeServer, variable, startServer, urlAt) => {
  describeServer(`with ${variable}`, () => {
    test('the lines work, SIGTERM ends every connection, and the counts outlive it', async () => {
      const server = await startServer();
      later(server.stop);
      await checkRestart({ [variable]: urlAt(server.port) }, 'SIGTERM');
    }, 60_000);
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
