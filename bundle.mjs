// Joins the main entry's modules into one file, after tsc has run. Node loads that three times as fast.
import { readFileSync, writeFileSync } from 'node:fs';
import { build } from 'esbuild';

/**
 * These load on first use, from tsc's files. The JSON Schema engine also shares its caches with
 * quotagate/openapi.
 */
const LOADED_LATER = { './json-schema': 'schemas/json-schema', './inflate': 'http/body/inflate' };

const loadLater = {
  name: 'load-later',
  setup({ onResolve }) {
    onResolve({ filter: /^\./ }, ({ path, kind }) => {
      if (LOADED_LATER[path]) return { path: `./${LOADED_LATER[path]}.js`, external: true };
      // esbuild would wrap that module and its imports in functions, which slows every request.
      if (kind !== 'import-statement' && kind !== 'entry-point') {
        throw new Error(`import ${path} at the top of its file, or add it to LOADED_LATER`);
      }
    });
  },
};

const read = (file) => readFileSync(file, 'utf8');
const options = { bundle: true, platform: 'node', target: 'node20', packages: 'external' };

/** Gives the source files of which the output has some code. */
async function bundle(more) {
  const { outputs } = (await build({ ...options, ...more, metafile: true })).metafile;
  const inputs = Object.values(outputs).flatMap((output) => Object.entries(output.inputs));
  return inputs.filter(([, { bytesInOutput }]) => bytesInOutput > 0).map(([file]) => file);
}

const inMain = await bundle({
  entryPoints: ['lib/index.ts'],
  outfile: 'dist/index.js',
  plugins: [loadLater],
});
// esbuild declares each constant and class with `var`, which V8 must read again at every use.
writeFileSync('dist/index.js', read('dist/index.js').replace(/^var /gm, 'let '));

// The other entries load tsc's files, so a module that they share with the main one exists twice.
// It must have no state, and no class that is tested with instanceof, except for these.
const SAFE_TO_COPY = [
  ...['dates', 'latest', 'monthStarts', 'namesByUnit'], // Caches of pure functions.
  'failedCallbacks', // At worst, a warning is given twice.
  'Leases', // Each store makes its own, and none passes through the Store interface.
  'MemoryStore', // checkStore calls its own directly, and never gives it to a gate.
];
const STATE = /^(?:export )?(?:let (\w+)|const (\w+)\b.* = (?:new \w+(?:<.*>)?\(\)|\[\]|\{\});)/gm;

const entryPoints = Object.values(JSON.parse(read('package.json')).exports)
  .flatMap((entry) => entry.default?.replace(/^\.\/dist(.*)js$/, 'lib$1ts') ?? [])
  .filter((file) => file !== 'lib/index.ts')
  .concat(Object.values(LOADED_LATER).map((name) => `lib/${name}.ts`));
const inOthers = await bundle({ entryPoints, outdir: 'dist', write: false });
const source = [...new Set([...inMain, ...inOthers])].map(read).join('');
const problems = inMain
  .filter((file) => inOthers.includes(file))
  .flatMap((file) => {
    const classes = read(file).match(/(?<=\bclass )\w+/g) ?? [];
    const tested = classes.filter((name) => new RegExp(`instanceof ${name}\\b`).test(source));
    const state = [...read(file).matchAll(STATE)].map((found) => found[1] ?? found[2]);
    const unsafe = [...state, ...tested].filter((name) => !SAFE_TO_COPY.includes(name));
    return unsafe.map((name) => `${name} in ${file}`);
  });
if (problems.length > 0) throw new Error(`Two entries would each have a ${problems.join(', ')}`);
