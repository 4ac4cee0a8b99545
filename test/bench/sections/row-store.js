// rowStore against postgresStore, in one process, on one PostgreSQL that waits for the disk.
const { Pool } = require('pg');
const { postgresStore } = require('quotagate/postgres');
const { rowStore } = require('quotagate/row-store');
const { hasPostgres, startPostgres } = require('../../support/servers');
const { postgresAt } = require('../../support/stores');
const { CREATE_TABLE, postgresBackend } = require('../fixtures/postgres-backend');
const { compete, gateContender } = require('../fixtures/sql-contenders');

const ROUND_MS = 500;
const BOUND = { required: 0.7, aim: 1, names: ['rowStore', 'postgresStore'] };

const LOADS = [
  { title: '64 callers, 1,000 keys', callers: 64, keys: 1000, ...BOUND },
  { title: '64 callers, one key', callers: 64, keys: 1, ...BOUND },
  { title: 'a lone caller', callers: 1, keys: 1000, ...BOUND },
];

/** Prints the figures, and gives the required bounds that were missed. */
async function run() {
  if (!hasPostgres) throw new Error('This part of the benchmark needs PostgreSQL.');
  const server = await startPostgres({ durable: true });
  // The server may stop before a connection that is being ended has closed.
  const pool = new Pool(postgresAt(server.port)).on('error', () => {});
  const stores = [rowStore(postgresBackend(pool)), postgresStore(postgresAt(server.port))];
  const contenders = stores.map((store) => gateContender(store));
  try {
    await pool.query(CREATE_TABLE);
    const missed = [];
    for (const load of LOADS) {
      missed.push(...(await compete('rowStore on PostgreSQL', contenders, load, ROUND_MS)));
    }
    return missed;
  } finally {
    await Promise.all(contenders.map(({ close }) => close()));
    await pool.end();
    await server.stop();
  }
}

module.exports = { run };
