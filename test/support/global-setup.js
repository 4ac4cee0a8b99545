const { rmSync } = require('node:fs');
const { hasMariaDb, hasPgBouncer, hasPostgres, hasRedis, initPostgres } = require('./servers');

/** Says once which suites will be skipped. With REQUIRE_SERVERS set, a skip is a failure. */
function findServers() {
  const missing = [
    !hasRedis && 'redis-server',
    !hasPostgres && 'postgresql',
    !hasPgBouncer && 'pgbouncer',
    !hasMariaDb && 'mariadb-server',
  ].filter(Boolean);
  if (missing.length === 0) return;
  const advice = `To run the suites that need them, install ${missing.join(' and ')} (on Debian: apt-get install ${missing.join(' ')}).`;
  if (process.env.REQUIRE_SERVERS) throw new Error(`Servers are missing. ${advice}`);
  console.warn(`\nSome servers are missing, so their suites are skipped. ${advice}\n`);
}

/** Dozens of suites start a PostgreSQL, and a copy takes far less time than `initdb`. */
function makePostgresTemplate() {
  const dir = (process.env.POSTGRES_TEMPLATE = initPostgres().dir);
  process.on('exit', () => rmSync(dir, { recursive: true, force: true }));
}

module.exports = function setUp() {
  findServers();
  if (hasPostgres) makePostgresTemplate();
};
