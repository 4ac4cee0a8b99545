// Builds the last release from git's history, so that a test can run it beside today's code.
const { execFileSync } = require('node:child_process');
const fs = require('node:fs');
const path = require('node:path');
const { transformSync } = require('esbuild');

const COMMIT = 'ec1df04';
const ROOT = path.join(__dirname, '../..');

const git = (...args) =>
  execFileSync('git', args, { cwd: ROOT, maxBuffer: 2 ** 26, stdio: 'pipe' });

/** False in a shallow clone, or in a copy without history. */
function hasPreviousRelease() {
  try {
    return git('cat-file', '-t', COMMIT).length > 0;
  } catch (error) {
    if (process.env.REQUIRE_SERVERS) throw error;
    return false;
  }
}

/** Gives a folder from which `quotagate` is that release. It is under node_modules, for its dependencies. */
function buildPreviousRelease() {
  const cache = path.join(ROOT, 'node_modules/.cache');
  fs.mkdirSync(cache, { recursive: true });
  const dir = fs.mkdtempSync(path.join(cache, 'quotagate-'));
  execFileSync('tar', ['-x', '-C', dir], { input: git('archive', COMMIT, 'lib', 'package.json') });
  fs.renameSync(path.join(dir, 'lib'), path.join(dir, 'dist'));
  for (const name of fs.readdirSync(path.join(dir, 'dist'), { recursive: true })) {
    if (!name.endsWith('.ts')) continue;
    const file = path.join(dir, 'dist', name);
    const options = {
      loader: 'ts',
      format: 'cjs',
      target: 'es2023',
      supported: { 'dynamic-import': false },
    };
    fs.writeFileSync(
      file.replace(/ts$/, 'js'),
      transformSync(fs.readFileSync(file, 'utf8'), options).code,
    );
  }
  return dir;
}

module.exports = { COMMIT, buildPreviousRelease, hasPreviousRelease };
