const assert = require('node:assert');
const { fork } = require('node:child_process');
const { once } = require('node:events');
const net = require('node:net');
const { keyFor } = require('./drive');

const WARM_UP_ROUNDS = 2;

async function startJob(job) {
  const child = fork(require.resolve('./jobs'), [JSON.stringify(job)], {
    execArgv: ['--expose-gc'],
    timeout: 300_000,
  });
  const reply = () =>
    new Promise((resolve, reject) => {
      const fail = () => reject(new Error(`This job failed: ${JSON.stringify(job)}`));
      child
        .once('exit', fail)
        .once('message', (message) => (child.off('exit', fail), resolve(message)));
    });
  await reply();
  return { round: () => (child.send('go'), reply()), stop: () => child.kill() };
}

function medians(results) {
  const median = (values) => values.sort((a, b) => a - b)[values.length >> 1];
  const fields = Object.keys(results[0]);
  return Object.fromEntries(fields.map((field) => [field, median(results.map((r) => r[field]))]));
}

/** Gives each job a process, runs their rounds in turn, and gives each job's medians. */
async function compete(jobs, rounds, runRound = (worker) => worker.round()) {
  const workers = [];
  try {
    for (const job of jobs) workers.push(await startJob(job));
    const results = jobs.map(() => []);
    for (let round = 0; round < WARM_UP_ROUNDS + rounds; round++) {
      for (let turn = 0; turn < jobs.length; turn++) {
        const i = (turn + round) % jobs.length;
        results[i].push(await runRound(workers[i], round));
      }
    }
    return results.map((all) => medians(all.slice(WARM_UP_ROUNDS)));
  } finally {
    for (const worker of workers) worker.stop();
  }
}

/** For what can be measured only once in a process. */
async function afresh(job, times) {
  const results = [];
  for (let i = 0; i < times; i++) {
    const worker = await startJob(job);
    results.push(await worker.round().finally(worker.stop));
  }
  return medians(results);
}

/** Sends `each` requests on each of `callers` loopback connections, and checks their counts. */
async function flood(port, round, callers, each) {
  const keyOf = (caller) => keyFor(round * callers + caller);
  const call = async (_, caller) => {
    const socket = net.connect(port, '127.0.0.1').setNoDelay().setEncoding('latin1');
    socket.setTimeout(10_000, () => socket.destroy(new Error('The server stopped answering')));
    const request = `GET / HTTP/1.1\r\nHost: bench\r\nX-Key: ${keyOf(caller)}\r\n\r\n`;
    let left = each;
    socket.on('data', (response) => {
      assert(response.startsWith('HTTP/1.1 200') && response.endsWith('}'), response);
      if (--left > 0) socket.write(request);
      else socket.destroy();
    });
    socket.write(request);
    await once(socket, 'close');
  };
  const startMs = performance.now();
  await Promise.all(Array.from({ length: callers }, call));
  const perSec = (1000 * callers * each) / (performance.now() - startMs);
  const check = await fetch(`http://127.0.0.1:${port}/used`, { headers: { 'X-Key': keyOf(0) } });
  for (const used of await check.json()) assert.equal(used, each + 1, 'it did not count');
  return { perSec };
}

module.exports = { afresh, compete, flood, medians };
