// Real servers for tests and the benchmark: on free loopback ports, in temporary folders.
const { execFileSync, spawn } = require('node:child_process');
const { once } = require('node:events');
const fs = require('node:fs');
const net = require('node:net');
const os = require('node:os');
const path = require('node:path');
const { setTimeout: sleep } = require('node:timers/promises');

function findProgram(name, moreFolders = []) {
  const folders = [...process.env.PATH.split(path.delimiter), ...moreFolders];
  return folders.map((folder) => path.join(folder, name)).find((file) => fs.existsSync(file));
}

function debianPostgresFolders() {
  const root = '/usr/lib/postgresql';
  return fs.existsSync(root) ? fs.readdirSync(root).map((v) => path.join(root, v, 'bin')) : [];
}

const redisProgram = findProgram('redis-server');
const initdbProgram = findProgram('initdb', debianPostgresFolders());
const pgBouncerProgram = findProgram('pgbouncer', ['/usr/sbin']);
const mariaDbProgram = findProgram('mariadbd', ['/usr/sbin']);

/** Below the ephemeral range, so that no outgoing connection takes it while its server is down. */
async function freePort() {
  for (;;) {
    const port = 10_000 + Math.floor(Math.random() * 20_000);
    const server = net.createServer().listen(port, '127.0.0.1');
    try {
      await once(server, 'listening');
      await new Promise((resolve) => server.close(resolve));
      return port;
    } catch (error) {
      if (error.code !== 'EADDRINUSE') throw error;
    }
  }
}

/** A process that can be frozen, killed and started again. `ready` is the line that it prints. */
function managed(dir, program, args, ready, options = {}) {
  let child;
  const isRunning = () => child && child.exitCode === null && child.signalCode === null;
  const server = {
    isRunning,
    pid: () => child.pid,
    start() {
      child = spawn(program, args, { cwd: dir, ...options });
      let log = '';
      return new Promise((resolve, reject) => {
        const read = (data) => ready.test((log = log.slice(-4000) + data)) && resolve(server);
        child.stdout.on('data', read);
        child.stderr.on('data', read);
        child.on('exit', () => reject(new Error(`${program} exited:\n${log}`)));
      });
    },
    freeze: () => child.kill('SIGSTOP'),
    thaw: () => child.kill('SIGCONT'),
    async kill(signal = options.killSignal ?? 'SIGKILL') {
      if (!isRunning()) return;
      child.kill(signal);
      await once(child, 'exit');
    },
    async stop() {
      await server.kill();
      fs.rmSync(dir, { recursive: true, force: true });
    },
  };
  return server;
}

const tempDir = () => fs.mkdtempSync(path.join(os.tmpdir(), 'quotagate-'));

const DURABLE = ['--appendonly', 'yes', '--appendfsync', 'no'];

/** Not started yet. By default it keeps its data when it is killed. */
async function redisServer(extra = DURABLE) {
  const port = await freePort();
  const args = ['--port', `${port}`, '--bind', '127.0.0.1', '--save', '', ...extra];
  return Object.assign(managed(tempDir(), redisProgram, args, /Ready to accept/), { port });
}

async function startRedis(extra) {
  return (await redisServer(extra)).start();
}

/** A plain client can use a cluster of one node, as it can a cluster behind one address. */
async function startCluster(size = 3) {
  const { Redis } = require('ioredis');
  const nodes = [];
  for (let i = 0; i < size; i++) {
    const busPort = await freePort();
    const flags = ['--cluster-enabled', 'yes', '--cluster-port', `${busPort}`, ...DURABLE];
    flags.push('--cluster-announce-ip', '127.0.0.1');
    nodes.push(Object.assign(await startRedis(flags), { busPort }));
  }
  const admins = nodes.map(({ port }) => new Redis(port, '127.0.0.1'));
  const bounds = [...nodes.keys(), size].map((i) => Math.round((i * 16_384) / size));
  for (const [i, admin] of admins.entries()) {
    await admin.call('CLUSTER', 'ADDSLOTSRANGE', bounds[i], bounds[i + 1] - 1);
    const { port, busPort } = nodes[(i + 1) % size];
    if (size > 1) await admin.call('CLUSTER', 'MEET', '127.0.0.1', port, busPort);
  }
  for (const admin of admins) {
    for (let tries = 0; !/cluster_state:ok/.test(await admin.call('CLUSTER', 'INFO')); tries++) {
      if (tries === 400) throw new Error('The cluster did not form');
      await sleep(50);
    }
    admin.disconnect();
  }
  return { nodes, port: nodes[0].port, stop: () => Promise.all(nodes.map((node) => node.stop())) };
}

/** A folder and the options to run in it. The SQL servers refuse to run as root. */
function unprivileged() {
  const dir = tempDir();
  const user = process.getuid?.() === 0 ? { uid: 65_534, gid: 65_534 } : {};
  if (user.uid) fs.chownSync(dir, user.uid, user.gid);
  return { dir, options: { cwd: dir, env: { ...process.env, LC_ALL: 'C' }, ...user } };
}

/** Gives a folder with a new `data` in it. The user `test` needs no password, and all others do. */
function initPostgres() {
  const { dir, options } = unprivileged();
  const template = process.env.POSTGRES_TEMPLATE;
  if (template) execFileSync('cp', ['-Rp', path.join(template, 'data'), dir], options);
  else {
    const args = ['-D', 'data', '-U', 'test', '-A', 'trust', '-E', 'UTF8', '-N'];
    execFileSync(fs.realpathSync(initdbProgram), args, options);
    const rules = 'host all test 127.0.0.1/32 trust\nhost all all 127.0.0.1/32 scram-sha-256\n';
    fs.writeFileSync(path.join(dir, 'data', 'pg_hba.conf'), rules);
  }
  return { dir, options };
}

/** Only a `durable` one waits for the disk. */
async function startPostgres({ durable = false } = {}) {
  const { dir, options } = initPostgres();
  const port = await freePort();
  const args = ['-D', 'data', '-p', `${port}`, '-h', '127.0.0.1', '-k', ''];
  if (!durable) args.push('-F');
  const postgres = path.join(path.dirname(fs.realpathSync(initdbProgram)), 'postgres');
  const server = managed(dir, postgres, args, /ready to accept/, {
    ...options,
    killSignal: 'SIGINT',
  });
  // Each connection is a process of its own, which a signal to the server does not reach.
  const signalAll = (signal) => {
    process.kill(server.pid(), 'SIGSTOP');
    for (const pid of childrenOf(server.pid())) process.kill(pid, signal);
    process.kill(server.pid(), signal);
  };
  return Object.assign(await server.start(), {
    port,
    freeze: () => signalAll('SIGSTOP'),
    thaw: () => server.isRunning() && signalAll('SIGCONT'),
    /** With no checkpoint and no goodbye to clients, so that the next start recovers from the log. */
    crash: () => server.kill('SIGQUIT'),
  });
}

function childrenOf(pid) {
  return execFileSync('pgrep', ['-P', `${pid}`], { encoding: 'utf8' })
    .trim()
    .split('\n')
    .map(Number);
}

/** In transaction mode, with fewer connections to `postgres` than the tests make to it. */
async function startPgBouncer(postgres) {
  const { dir, options } = unprivileged();
  const port = await freePort();
  const settings = `[databases]
postgres = host=127.0.0.1 port=${postgres.port}
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = ${port}
unix_socket_dir =
auth_type = trust
auth_file = users.txt
pool_mode = transaction
default_pool_size = 3
server_round_robin = 1
`;
  fs.writeFileSync(path.join(dir, 'pgbouncer.ini'), settings);
  fs.writeFileSync(path.join(dir, 'users.txt'), '"test" ""\n');
  const server = managed(dir, pgBouncerProgram, ['pgbouncer.ini'], /process up/, options);
  return Object.assign(await server.start(), { port });
}

/** It has the database `test`, and no accounts: making their tables would take seconds. */
async function startMariaDb(setUpSql) {
  const { dir, options } = unprivileged();
  const port = await freePort();
  const statements = ['CREATE DATABASE IF NOT EXISTS test', 'USE test', setUpSql];
  fs.writeFileSync(path.join(dir, 'init.sql'), `${statements.join(';\n')};\n`);
  const args = [
    '--no-defaults',
    `--datadir=${dir}`,
    `--socket=${dir}/socket`,
    `--init-file=${dir}/init.sql`,
    `--port=${port}`,
    '--bind-address=127.0.0.1',
    '--skip-grant-tables',
    '--innodb-log-file-size=8M',
    '--innodb-flush-log-at-trx-commit=2',
  ];
  const server = managed(dir, mariaDbProgram, args, /ready for connections/, options);
  return Object.assign(await server.start(), { port });
}

module.exports = {
  hasRedis: redisProgram !== undefined,
  hasPostgres: initdbProgram !== undefined,
  hasPgBouncer: pgBouncerProgram !== undefined,
  hasMariaDb: mariaDbProgram !== undefined,
  redisServer,
  startRedis,
  initPostgres,
  startCluster,
  startPostgres,
  startPgBouncer,
  startMariaDb,
};
