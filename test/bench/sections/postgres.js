// postgresStore against rate-limiter-flexible, on one PostgreSQL that waits for the disk.
const assert = require('node:assert');
const { setTimeout: sleep } = require('node:timers/promises');
const { Pool } = require('pg');
const { quotagate } = require('quotagate');
const { postgresStore } = require('quotagate/postgres');
const { RateLimiterPostgres } = require('rate-limiter-flexible');
const { hasPostgres, startPostgres } = require('../../support/servers');
const { postgresAt } = require('../../support/stores');

const LIMIT = 1e9;
const WINDOWS_SEC = [900, 3600, 86_400];
const ROUNDS = 7;
const ROUND_MS = 700;
const MANY_ROWS = 1_000_000;

const LOADS = [
  { title: '64 callers, 1,000 keys', callers: 64, keys: 1000, required: 4, aim: 8 },
  { title: '64 callers, one key', callers: 64, keys: 1, required: 10, aim: 30 },
  { title: 'A lone caller', callers: 1, keys: 1000, required: 0.8, aim: 1.2 },
];

/** Stands still, so that no window ends during a run. */
const MIDNIGHT_MS = Date.UTC(2027, 0, 1);

/** A contender's `decide(key)` charges three limits, and `countsOf` reads what it gave. */
function openQuotagate(port, table, { now = () => MIDNIGHT_MS, windowsSec = WINDOWS_SEC } = {}) {
  const limits = windowsSec.map((sec, i) => [
    `l${i}`,
    { limit: LIMIT, per: `${sec}s`, key: (req) => req.key },
  ]);
  const store = postgresStore(postgresAt(port), { table });
  const gate = quotagate({ name: 'bench', store, now, limits: Object.fromEntries(limits) });
  gate.on('storeDown', ({ error }) => assert.fail(error)); // It would measure something else.
  return {
    decide: (key) => gate.charge({ key }),
    countsOf: ({ usage }) => Object.values(usage).map(({ used }) => used),
    close: () => gate.close(),
  };
}

async function openFlexible(port, tableName) {
  const pool = new Pool(postgresAt(port));
  const limiters = [];
  for (const [i, duration] of WINDOWS_SEC.entries()) {
    const options = { storeClient: pool, tableName, keyPrefix: `l${i}`, points: LIMIT, duration };
    await new Promise((resolve, reject) => {
      limiters.push(
        new RateLimiterPostgres(options, (error) => (error ? reject(error) : resolve())),
      );
    });
  }
  return {
    decide: (key) => Promise.all(limiters.map((limiter) => limiter.consume(key))),
    countsOf: (results) => results.map(({ consumedPoints }) => consumedPoints),
    close: () => pool.end(),
  };
}

/** Keeps `callers` decisions under way for `ms`. Gives the decisions a second. */
async function drive(contender, callers, ms, nextKey) {
  const startMs = performance.now();
  let made = 0;
  const caller = async () => {
    for (; performance.now() - startMs < ms; made++) await contender.decide(nextKey());
  };
  await Promise.all(Array.from({ length: callers }, caller));
  return (1000 * made) / (performance.now() - startMs);
}

/** Each contender's median over rounds taken in turn, after one to warm up. */
async function compete(contenders, { title, callers, keys }) {
  const keyOf = (n) => `${title.length}-${(n * 7919) % keys}`;
  const runs = contenders.map((contender) => ({ contender, sent: 0, rates: [] }));
  const sample = async (contender) => contender.countsOf(await contender.decide(keyOf(0)));
  for (const run of runs) [run.before] = await sample(run.contender);
  for (let round = 0; round <= ROUNDS; round++) {
    for (const run of runs) {
      run.rates.push(await drive(run.contender, callers, ROUND_MS, () => keyOf(run.sent++)));
    }
  }
  for (const { contender, sent, before } of runs) {
    for (const used of await sample(contender)) {
      assert.equal(used, before + Math.ceil(sent / keys) + 1, 'it did not count');
    }
  }
  return runs.map(({ rates }) => rates.slice(1).sort((a, b) => a - b)[ROUNDS >> 1]);
}

async function printTable(heading, contenders) {
  console.log(`\n${heading}: decisions a second, three limits`);
  const missed = [];
  const table = {};
  for (const load of LOADS) {
    const [ours, theirs] = await compete(contenders, load);
    const ratio = Number((ours / theirs).toFixed(2));
    const { title, required, aim } = load;
    table[title] = {
      quotagate: Math.round(ours),
      'rate-limiter-flexible': Math.round(theirs),
      ratio,
      required,
      aim,
    };
    if (ratio < required) missed.push(`${heading}, ${title}: ${ratio} times, under ${required}`);
  }
  console.table(table);
  return missed;
}

/** Spreads other callers' rows among the ones that the loads use. */
async function fillTables(admin) {
  const name = `n % 30 || '-' || n % 1000 || '-' || n`;
  const series = `FROM generate_series(1, ${MANY_ROWS}) AS n`;
  const prefix = `'v1:bench:l2:86400000:calendar:${MIDNIGHT_MS / 1000}:'`;
  await admin.query(
    `INSERT INTO ours SELECT ${prefix} || ${name}, 1, NULL, now() + interval '1 day' ${series}`,
  );
  await admin.query(
    `INSERT INTO theirs SELECT 'l2:' || ${name}, 1, ${Date.now() + 86_400_000} ${series}`,
  );
  await admin.query('VACUUM ANALYZE');
  await admin.query('CHECKPOINT');
}

/**
 * A new key for every decision, in one-second windows. A row outlives its window by a minute, so
 * after that the table should hold about a minute's rows, however many have been made.
 */
async function watchGrowth(port, admin) {
  const contender = openQuotagate(port, 'churn', { now: Date.now, windowsSec: [1] });
  const perSecond = 2000;
  const table = {};
  let made = 0;
  const startMs = performance.now();
  for (let second = 1; second <= 120; second++) {
    await Promise.all(Array.from({ length: perSecond }, () => contender.decide(`${made++}`)));
    await sleep(Math.max(0, startMs + 1000 * second - performance.now()));
    const [{ count }] = (await admin.query('SELECT count(*)::int FROM churn')).rows;
    const span = `by ${20 * Math.ceil(second / 20)} s`;
    table[span] = { made, 'most rows': Math.max(count, table[span]?.['most rows'] ?? 0) };
  }
  await contender.close();
  console.log('\nPostgreSQL: rows in the table as windows expire');
  console.table(table);
  const isBounded = table['by 120 s']['most rows'] < 75 * perSecond;
  return isBounded ? [] : ['PostgreSQL: the table goes on growing as windows expire'];
}

/** Prints the figures, and gives the required bounds that were missed. */
async function run() {
  if (!hasPostgres) throw new Error('This part of the benchmark needs PostgreSQL.');
  const server = await startPostgres({ durable: true });
  const admin = new Pool(postgresAt(server.port));
  const contenders = [];
  try {
    contenders.push(openQuotagate(server.port, 'ours'), await openFlexible(server.port, 'theirs'));
    const missed = await printTable('PostgreSQL', contenders);
    await fillTables(admin);
    missed.push(...(await printTable('PostgreSQL with 1,000,000 rows', contenders)));
    return [...missed, ...(await watchGrowth(server.port, admin))];
  } finally {
    await Promise.all([admin.end(), ...contenders.map((contender) => contender.close())]);
    await server.stop();
  }
}

module.exports = { run };
