// gate.copyFrom against batched charges to the same store. `copy:100000` tries fewer counts.
const assert = require('node:assert');
const { quotagate } = require('quotagate');
const { startPostgres, startRedis } = require('../../support/servers');
const { open, startSqlite } = require('../../support/stores');
const { MIDNIGHT_MS } = require('../fixtures/sql-contenders');
const { heapBytes } = require('../harness/heap-size');
const { report } = require('../harness/report');
const { inFreshProcesses } = require('../harness/workers');

const COUNTS = 1_000_000;
const CHARGES = 50_000;
const CALLERS = 500;
const TARGETS = [
  ['SQLite', 'sqlite', startSqlite],
  ['PostgreSQL', 'postgresStore', startPostgres],
  ['Redis', 'ioredis', startRedis],
];

function gateOn(store, name) {
  const tokens = { limit: 100, overage: Infinity, per: 'month', keep: '400d', key: ({ id }) => id };
  const options = { name, store, now: () => MIDNIGHT_MS, storeTimeoutMs: 20_000 };
  return quotagate({ ...options, limits: { tokens } }).on('storeDown', ({ error }) =>
    assert.fail(error),
  );
}

/** Charges `count` new keys, of which one in ten has overage. Gives the charges a second. */
async function fill(gate, count) {
  const startMs = performance.now();
  let next = 0;
  async function caller() {
    for (let i; (i = next++) < count;) {
      await gate.charge({ id: `acct_${COUNTS + i}` }, i % 10 ? undefined : { cost: 150 });
    }
  }
  await Promise.all(Array.from({ length: CALLERS }, caller));
  return (1000 * count) / (performance.now() - startMs);
}

const copyJob =
  ({ file, kind, port, count }) =>
  async () => {
    const [source, target] = [open.sqlite(file), open[kind](port)];
    await target.ready;
    // Charges are timed before the copy and after it, since a fuller store is slower.
    const before = await fill(gateOn(target.store, 'before'), CHARGES);
    const gate = gateOn(target.store, 'copied');
    const heaps = [];
    const onProgress = ({ counts }) =>
      counts > (heaps.length + 0.5) * (count / 5) && heaps.push(heapBytes());
    const startMs = performance.now();
    const { counts } = await gate.copyFrom(source.store, { onProgress });
    const copied = (1000 * count) / (performance.now() - startMs);
    const { tokens } = await gate.usage({ id: `acct_${COUNTS}` });
    assert.deepEqual([counts, tokens.overage], [count, 50], 'it did not copy');
    const charged = (before + (await fill(gateOn(target.store, 'after'), CHARGES))) / 2;
    await Promise.all([source.close(), target.close()]);
    return { charged, copied, growthMb: (Math.max(...heaps) - heaps[0]) / 1e6 };
  };

async function run(word) {
  const count = Number(word ?? COUNTS);
  const file = startSqlite();
  const missed = [];
  try {
    const source = open.sqlite(file.port);
    await fill(gateOn(source.store, 'copied'), count).finally(source.close);
    for (const [title, kind, start] of TARGETS) {
      const server = await start();
      const options = { file: file.port, kind, port: server.port, count };
      const job = { file: __filename, name: 'copyJob', options };
      const { charged, copied, growthMb } = await inFreshProcesses(job, { processes: 1 }).finally(
        server.stop,
      );
      missed.push(
        ...report({
          title: `${count.toLocaleString('en')} billed counts, from SQLite to ${title}`,
          unit: 'counts/s',
          values: { 'gate.copyFrom': copied, 'batched charges': charged },
          bounds: [
            { against: 'batched charges', atLeast: 0.5 },
            { what: 'the growth of the heap in MB', value: growthMb, atMost: 10 },
          ],
        }),
      );
    }
  } finally {
    file.stop();
  }
  return missed;
}

module.exports = { jobs: { copyJob }, run };
