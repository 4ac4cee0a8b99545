// A gate that uses no billing feature, against the same gate of the last release, inside Express.
const { execFileSync } = require('node:child_process');
const { mkdtempSync, rmSync, symlinkSync } = require('node:fs');
const { createRequire } = require('node:module');
const { tmpdir } = require('node:os');
const { join } = require('node:path');
const { COMMIT } = require('../../support/previous-release');
const { clockFromMidnight, manyLimits } = require('../fixtures/gates');
const { keyOf } = require('../fixtures/keys');
const { compareInExpress } = require('../harness/added-time');
const { connectRedis } = require('../harness/redis-server');

const ROOT = join(__dirname, '../../..');

const contender = (name, limits, load) => ({
  async setUp({ redisPort }) {
    const store = redisPort && load()('quotagate/redis').redisStore(await connectRedis(redisPort));
    const options = {
      name: `${name}${process.pid}`,
      store,
      limits: manyLimits(limits, { key: keyOf }),
      now: clockFromMidnight(),
    };
    return [load()('quotagate').quotagate(options)];
  },
});

// The servers are other processes, and find the release's folder in their environment.
const released = () => createRequire(`${process.env.PREVIOUS_RELEASE}/package.json`);

const both = (limits) => ({
  'this build': contender('now', limits, () => require),
  'the last release': contender('before', limits, released),
});

const NO_SLOWER = [{ against: 'the last release', atMost: 1 }];

const comparisons = {
  'Three limits in memory, by release': { keys: 1000, contenders: both(3), bounds: NO_SLOWER },
  'One limit on Redis, by release': { onRedis: true, contenders: both(1), bounds: NO_SLOWER },
};

/** With its own compiler settings and bundling, since they change its speed. */
function buildAsPublished(folder) {
  const files = ['lib', 'package.json', 'tsconfig.json', 'bundle.mjs'];
  const input = execFileSync('git', ['archive', COMMIT, ...files], {
    cwd: ROOT,
    maxBuffer: 2 ** 26,
  });
  const node = (...args) => execFileSync(process.execPath, args, { cwd: folder });
  execFileSync('tar', ['-x', '-C', folder], { input });
  symlinkSync(join(ROOT, 'node_modules'), join(folder, 'node_modules'));
  node(require.resolve('typescript/bin/tsc'), '--noCheck', '--declaration', 'false');
  node('bundle.mjs');
}

async function run(only) {
  const folder = (process.env.PREVIOUS_RELEASE = mkdtempSync(join(tmpdir(), 'quotagate-')));
  try {
    buildAsPublished(folder);
    return await compareInExpress(__filename, { only, timed: 2000 });
  } finally {
    rmSync(folder, { recursive: true });
  }
}

module.exports = { comparisons, run };
