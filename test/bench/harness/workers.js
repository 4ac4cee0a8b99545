// Runs jobs in processes of their own. A job is `{ file, name, options }`: one of a module's `jobs`.
const { fork } = require('node:child_process');
const { mapValues, medians } = require('./numbers');

const WARM_UP_ROUNDS = 2;

/** The benchmark's Redis saves nothing, on purpose. */
const FLAGS = ['--expose-gc', '--disable-warning=QUOTAGATE_STORE_NOT_DURABLE'];

async function startWorker(job) {
  const child = fork(require.resolve('./worker-process'), [JSON.stringify(job)], {
    execArgv: [...process.execArgv.filter((flag) => flag.startsWith('--cpu-prof')), ...FLAGS],
    timeout: 300_000,
  });
  const exited = new Promise((_, reject) =>
    child.once('exit', () =>
      reject(new Error(`a job failed: ${job.name} ${JSON.stringify(job.options)}`)),
    ),
  );
  const reply = () =>
    Promise.race([exited, new Promise((resolve) => child.once('message', resolve))]);
  await reply();
  return {
    round(input = {}) {
      child.send(input);
      return reply();
    },
    // It exits by itself, so that --cpu-prof writes its profile.
    stop: () => child.connected && child.disconnect(),
  };
}

/** Runs the rounds of `jobs`, by name, in turn. Gives each one's medians. */
async function interleave(jobs, { rounds, runRound = (worker) => worker.round() }) {
  const names = Object.keys(jobs);
  const workers = {};
  const results = mapValues(jobs, () => []);
  try {
    for (const name of names) workers[name] = await startWorker(jobs[name]);
    for (let round = 0; round < WARM_UP_ROUNDS + rounds; round++) {
      for (let turn = 0; turn < names.length; turn++) {
        const name = names[(turn + round) % names.length];
        results[name].push(await runRound(workers[name], round));
      }
    }
    return mapValues(results, (all) => medians(all.slice(WARM_UP_ROUNDS)));
  } finally {
    for (const worker of Object.values(workers)) worker.stop();
  }
}

/** For what can be measured only once in a process. */
async function inFreshProcesses(job, { processes }) {
  const results = [];
  for (let i = 0; i < processes; i++) {
    const worker = await startWorker(job);
    results.push(await worker.round().finally(worker.stop));
  }
  return medians(results);
}

module.exports = { inFreshProcesses, interleave, startWorker };
