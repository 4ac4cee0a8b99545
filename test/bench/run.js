// npm run bench [-- part ...]. Exits with 1 if a required ratio does not hold.
const os = require('node:os');
const { Redis } = require('ioredis');
const { hasRedis, startRedis } = require('../support/servers');
const { afresh, compete, flood, medians } = require('./rounds');

const RIVALS = ['quotagate', 'express-rate-limit', 'rate-limiter-flexible'];
const WITH_FLOOR = [...RIVALS, 'a bare Map'];

function report(title, names, values, unit) {
  console.log(`\n${title}`);
  names.forEach((name, i) => {
    const ratio = i === 0 ? '' : `   first / this = ${(values[0] / values[i]).toFixed(2)}`;
    console.log(`  ${name.padEnd(28)}${values[i].toFixed(2).padStart(10)} ${unit}${ratio}`);
  });
}

function demand(what, value, least, most) {
  const holds = value >= least && value <= most;
  const bound = least > 0 ? `at least ${least}` : `at most ${most}`;
  console.log(`  ${holds ? 'holds' : 'FAILS'}: ${what} is ${value.toFixed(2)}, ${bound}`);
  if (!holds) process.exitCode = 1;
}

/** Each contender's CPU per request, less that of an empty stack. */
async function cpu(title, names, job, rounds = 15, runRound = undefined) {
  const jobs = ['empty', ...names].map((contender) => ({ job: 'cpu', contender, ...job }));
  const [empty, ...results] = await compete(jobs, rounds, runRound);
  const costsUs = results.map(({ cpuUs }) => cpuUs - empty.cpuUs);
  report(`${title}, CPU per request`, names, costsUs, 'µs');
  return { costsUs, results };
}

async function throughput(title, job) {
  const jobs = ['empty', ...RIVALS].map((contender) => ({
    job: 'http',
    contender,
    limits: 3,
    ...job,
  }));
  const load = async (worker, round) => flood((await worker.round()).port, round, 64, 100);
  // One process can be a few percent faster than the next for all its life, so several are tried.
  const heats = [];
  for (let i = 0; i < 5; i++) {
    const [bare, ...results] = await compete(jobs, 5, load);
    heats.push({ ...results.map(({ perSec }) => perSec / bare.perSec), perSec: bare.perSec });
  }
  const middle = medians(heats);
  const shares = RIVALS.map((_, i) => middle[i]);
  report(
    `${title}, HTTP throughput against bare Express's ${Math.round(middle.perSec)}/s`,
    RIVALS,
    shares,
    '',
  );
  console.log(`  quotagate's heats: ${heats.map((heat) => heat[0].toFixed(2)).join(', ')}`);
  return shares[0];
}

async function withRedis(work) {
  if (!hasRedis) throw new Error('This part of the benchmark needs redis-server on the PATH.');
  const server = await startRedis([]);
  const admin = new Redis(server.port, '127.0.0.1');
  try {
    await work(server.port, admin);
  } finally {
    admin.disconnect();
    await server.stop();
  }
}

const parts = {
  async memory() {
    const three = (await cpu('Three limits in memory', WITH_FLOOR, { limits: 3, count: 50_000 }))
      .costsUs;
    demand('against express-rate-limit', three[0] / three[1], 0, 0.5);
    demand('against rate-limiter-flexible', three[0] / three[2], 0, 1);
    const one = (await cpu('One limit in memory', WITH_FLOOR, { limits: 1, count: 50_000 }))
      .costsUs;
    demand('against express-rate-limit', one[0] / one[1], 0, 0.6);
  },

  async express() {
    await cpu('Three limits in memory, inside Express 5', WITH_FLOOR, {
      limits: 3,
      count: 10_000,
      express: true,
    });
    await cpu('One limit in memory, inside Express 5', WITH_FLOOR, {
      limits: 1,
      count: 10_000,
      express: true,
    });
  },

  redis: () =>
    withRedis(async (redisPort, admin) => {
      const count = 20_000;
      const counting = async (worker) => {
        await admin.call('CONFIG', 'RESETSTAT');
        const result = await worker.round();
        const scripts = (await admin.info('commandstats')).matchAll(
          /cmdstat_eval\w*:calls=(\d+),usec=(\d+)/g,
        );
        const [calls, usec] = [...scripts].reduce(
          ([c, u], row) => [c + +row[1], u + +row[2]],
          [0, 0],
        );
        return { ...result, commands: calls / count, redisUs: usec / count };
      };
      const job = { limits: 3, count, callers: 64, redisPort };
      const { costsUs, results } = await cpu(
        'Three limits on Redis, 64 callers',
        RIVALS,
        job,
        9,
        counting,
      );
      demand('against the cheaper peer', costsUs[0] / Math.min(...costsUs.slice(1)), 0, 0.5);
      report(
        "Redis's own time in scripts, per request",
        RIVALS,
        results.map((r) => r.redisUs),
        'µs',
      );
      report(
        'Commands per request',
        RIVALS,
        results.map((r) => r.commands),
        '',
      );
      demand('commands per request', results[0].commands, 0, 1);
    }),

  lone: () =>
    withRedis(async (redisPort) => {
      for (const limits of [1, 3]) {
        const jobs = [
          ...RIVALS.map((contender) => ({ contender })),
          { contender: 'quotagate', sendsAtOnce: true },
        ];
        const base = { job: 'cpu', limits, count: 3000, redisPort };
        const results = await compete(
          jobs.map((job) => ({ ...base, ...job })),
          9,
        );
        const title = `A lone caller on Redis with ${limits} limit(s), time per request`;
        report(
          title,
          [...RIVALS, 'quotagate, without batching'],
          results.map((r) => r.elapsedUs),
          'µs',
        );
      }
    }),

  async http() {
    await throughput('Three limits in memory', {});
    await withRedis(async (redisPort) => {
      demand('the share', await throughput('Three limits on Redis', { redisPort }), 0.8, Infinity);
    });
  },

  async heap() {
    for (const keys of [100_000, 1_000_000]) {
      const sizes = [];
      for (const contender of WITH_FLOOR) {
        sizes.push((await afresh({ job: 'heap', contender, keys }, 1)).bytes);
      }
      report(`Heap per 24-character key, at ${keys} keys`, WITH_FLOOR, sizes, 'B');
      demand('bytes per key', sizes[0], 0, 100);
    }
  },

  async json() {
    const names = ['quotagate', 'express.json, then ajv'];
    for (const combined of [false, true]) {
      const jobs = names.map((contender) => ({ job: 'json', contender, count: 500, combined }));
      const costsUs = (await compete(jobs, 15)).map(({ cpuUs }) => cpuUs);
      report(
        `A 64 KB JSON body under ${combined ? 'allOf' : 'a plain schema'}, CPU`,
        names,
        costsUs,
        'µs',
      );
      if (!combined) demand('against express.json and ajv', costsUs[0] / costsUs[1], 0, 1);
    }
  },

  async scale() {
    const cases = {
      '10 routes': { routes: 10 },
      '1,000 routes': { routes: 1000 },
      '10,000 keys': { keys: 10_000 },
      '1,000,000 keys': { keys: 1e6, count: 1e6 },
      'a bare Map, 10,000 keys': { contender: 'a bare Map', keys: 10_000 },
      'a bare Map, 1,000,000': { contender: 'a bare Map', keys: 1e6, count: 1e6 },
    };
    const jobs = [{ contender: 'empty' }, ...Object.values(cases)];
    const base = { job: 'cpu', contender: 'quotagate', count: 100_000 };
    const [empty, ...results] = await compete(
      jobs.map((job) => ({ ...base, ...job })),
      7,
    );
    const costsUs = results.map(({ cpuUs }) => cpuUs - empty.cpuUs);
    const names = Object.keys(cases);
    report(
      'One limit with a route table, CPU per request',
      names.slice(0, 2),
      costsUs.slice(0, 2),
      'µs',
    );
    report('One limit with many keys, CPU per request', names.slice(2), costsUs.slice(2), 'µs');
  },

  async window() {
    const [result] = await compete([{ job: 'windowEnd', contender: 'quotagate', keys: 1e6 }], 3);
    const requests = ['at the end, or at expiry', 'just before'];
    report(
      'A lone request as a window of 1,000,000 keys ends',
      requests,
      [result.slowestUs, result.ordinaryUs],
      'µs',
    );
    report('Heap', ['a minute after the end', 'before it'], [result.leftMb, result.heldMb], 'MB');
  },

  async load() {
    const { plainMs, schemaMs } = await afresh({ job: 'load' }, 9);
    report('Start-up', ['loading, and a gate', 'the first JSON Schema'], [plainMs, schemaMs], 'ms');
  },
};

async function main(chosen) {
  const unknown = chosen.find((name) => !Object.hasOwn(parts, name));
  if (unknown) {
    throw new Error(`No part is named ${unknown}. Choose from ${Object.keys(parts).join(', ')}.`);
  }
  console.log(`Node ${process.version}, ${os.arch()}, ${os.availableParallelism()} cores`);
  for (const name of chosen.length > 0 ? chosen : Object.keys(parts)) await parts[name]();
}

main(process.argv.slice(2)).catch((error) => {
  console.error(error);
  process.exitCode = 1;
});
