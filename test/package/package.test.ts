import { execFile } from 'node:child_process';
import * as fs from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { transformSync } from 'esbuild';

const ROOT = join(__dirname, '../..');
const read = (path) => fs.readFileSync(join(ROOT, path), 'utf8');
const PAGES = [
  'README.md',
  ...fs
    .readdirSync(join(ROOT, 'docs'))
    .filter((name) => name.endsWith('.md'))
    .map((name) => `docs/${name}`),
];
const snippetsOf = (page) =>
  [...read(page).matchAll(/^```ts\n([^]*?)^```$/gm)].map(([, code]) => code);
const bin = (name) => join(ROOT, 'node_modules/.bin', name);

// npm tells its scripts about this project through the environment, which would mislead another npm.
const env = Object.fromEntries(
  Object.entries(process.env).filter(
    ([name]) => !/^npm_(package|lifecycle|config_local_prefix)/.test(name),
  ),
);

function run(cwd, program, ...args) {
  return new Promise<string>((resolve, reject) => {
    execFile(program, args, { cwd, env }, (error, stdout) =>
      error ? reject(new Error(`${error.message}\n${stdout}`)) : resolve(stdout.trim()),
    );
  });
}

let work, source, tarball;

async function appWith(name, from, borrowed = []) {
  const app = join(work, name);
  fs.mkdirSync(app);
  fs.writeFileSync(join(app, 'package.json'), '{ "private": true }');
  await run(app, 'npm', 'install', '--prefer-offline', from);
  for (const dependency of borrowed) {
    const link = join(app, 'node_modules', dependency);
    fs.mkdirSync(dirname(link), { recursive: true });
    fs.symlinkSync(join(ROOT, 'node_modules', dependency), link);
  }
  return app;
}

function compile(app, files, skipLibCheck) {
  for (const [name, code] of Object.entries(files)) {
    fs.writeFileSync(join(app, name), code as string);
  }
  const compilerOptions = {
    strict: true,
    module: 'node16',
    target: 'es2023',
    lib: ['es2023'],
    types: ['node'],
    noEmit: true,
    skipLibCheck,
  };
  fs.writeFileSync(
    join(app, 'tsconfig.json'),
    JSON.stringify({ compilerOptions, files: Object.keys(files) }),
  );
  return run(app, bin('tsc'));
}

jest.setTimeout(300_000);

// Packing builds, so it happens in a copy: other suites are using this checkout's build.
beforeAll(async () => {
  work = fs.mkdtempSync(join(tmpdir(), 'quotagate-package-'));
  source = join(work, 'source');
  for (const path of [
    'lib',
    'package.json',
    'package-lock.json',
    'tsconfig.json',
    'bundle.mjs',
    'docs',
    '.gitignore',
    'README.md',
    'LICENSE',
    'CHANGELOG.md',
  ]) {
    fs.cpSync(join(ROOT, path), join(source, path), { recursive: true });
  }
  await run(source, 'git', 'init');
  await run(source, 'git', 'add', '.');
  await run(
    source,
    'git',
    '-c',
    'user.name=test',
    '-c',
    'user.email=test@example.invalid',
    '-c',
    'commit.gpgsign=false',
    'commit',
    '-m',
    'Copy',
  );
  fs.symlinkSync(join(ROOT, 'node_modules'), join(source, 'node_modules'));
  tarball = join(source, (await run(source, 'npm', 'pack')).split('\n').at(-1));
});
afterAll(() => fs.rmSync(work, { recursive: true, force: true }));

test('publint and attw find nothing', async () => {
  expect(await run(work, bin('publint'), 'run', tarball, '--strict')).toContain('All good');
  expect(await run(work, bin('attw'), tarball)).toContain('No problems found');
});

test.each([
  ['npm pack', () => tarball],
  ['a git URL', () => `git+file://${source}`],
])(
  "installed from %s, it runs the README's first snippet by require and by import",
  async (how, from) => {
    const app = await appWith(how.replaceAll(' ', '-'), from(), ['express']);
    const [first] = snippetsOf('README.md');
    const program = `import express from 'express';
    import { createClient } from 'quotagate/client';
    import { limitsPage } from 'quotagate/docs';
    import { flexibleStore } from 'quotagate/flexible';
    import { routesFrom } from 'quotagate/openapi';
    import { redisStore } from 'quotagate/redis';
    import { rowStore } from 'quotagate/row-store';
    import { checkStore } from 'quotagate/testing';
    import { validate } from 'quotagate';
    Date.now = () => 0;
    const app = express();
    ${first}
    app.use(validate({ query: { type: 'object' } }), (req, res) => res.end());
    const server = app.listen(0, '127.0.0.1', async () => {
      const seen = [];
      while (seen.length < 101) seen.push((await fetch('http://127.0.0.1:' + server.address().port)).status);
      console.log(seen.indexOf(429), [createClient, limitsPage, flexibleStore, redisStore, routesFrom, rowStore, checkStore].every(Boolean));
      server.close();
    });`;
    fs.writeFileSync(join(app, 'app.mjs'), program);
    fs.writeFileSync(
      join(app, 'app.cjs'),
      program.replace(/import (.*) from (.*);/g, 'const $1 = require($2);'),
    );
    for (const file of ['app.mjs', 'app.cjs']) {
      expect(await run(app, process.execPath, file)).toBe('100 true');
    }
  },
);

test('an entry point loads only what it needs', async () => {
  const app = await appWith('loading', tarball);
  const loadedBy = async (code) =>
    (
      await run(app, process.execPath, '-p', `${code}; Object.keys(require.cache).join('\\n')`)
    ).split('\n');
  expect(
    (await loadedBy("require('quotagate/client')")).filter(
      (file) => !file.includes('/dist/client/'),
    ),
  ).toEqual([]);
  const gateWith = (more) => `require('quotagate').quotagate({ limit: 1, per: 'day', ${more} })`;
  expect((await loadedBy(gateWith(''))).join()).not.toContain('/ajv/');
  expect((await loadedBy(gateWith('schema: { body: {} }'))).join()).toContain('/ajv/');
});

test("its types stand without Express's", async () => {
  const app = await appWith('node-types', tarball, ['@types/node']);
  expect(await compile(app, { 'app.ts': read('test/package/consumer/node-types.ts') }, false)).toBe(
    '',
  );
});

test("in a strict app, the docs' snippets compile and misspelt names do not", async () => {
  const borrowed = [
    '@types',
    '@opentelemetry',
    'express',
    'cors',
    'ioredis',
    'redis',
    'pg',
    'rate-limiter-flexible',
    'zod',
    'valibot',
    'express-rate-limit',
    'http-proxy-middleware',
    '@nestjs',
    '@modelcontextprotocol',
    'ws',
    '@photostructure',
    'supertest',
  ];
  const app = await appWith('express-types', tarball, borrowed);
  const files = Object.fromEntries(
    ['ambient.d.ts', 'express-types.ts', 'typed-handlers.ts'].map((name) => [
      name,
      read(`test/package/consumer/${name}`),
    ]),
  );
  for (const page of PAGES) {
    snippetsOf(page).forEach((code, i) => (files[`${page.replace(/\W/g, '-')}-${i}.mts`] = code));
  }
  expect(Object.keys(files).length).toBeGreaterThan(25);
  expect(await compile(app, files, true)).toBe('');
});

test('the testing guide passes, in an app that has installed the package', async () => {
  const app = await appWith('testing-guide', tarball, ['express', 'supertest']);
  const { code } = transformSync(snippetsOf('docs/testing.md')[0], { loader: 'ts' });
  fs.writeFileSync(join(app, 'guide.mjs'), code);
  expect(await run(app, process.execPath, '--test-reporter=tap', 'guide.mjs')).toMatch(
    /# pass 2\n# fail 0/,
  );
});

test('every error code in the source is in the docs', () => {
  const files = fs
    .readdirSync(join(ROOT, 'lib'), { recursive: true })
    .filter((file: any) => file.endsWith('.ts'));
  const code = files.map((file) => read(`lib/${file}`)).join('\n');
  const codes = [
    ...code.matchAll(/'(QUOTAGATE_\w+|\w+_too_\w+|\w+_exceeded)'|error:? =? ?'(\w+)'/g),
  ].map((match) => match[1] ?? match[2]);
  expect(new Set(codes).size).toBeGreaterThan(20);
  expect(codes.filter((name) => !read('docs/responses.md').includes(`\`${name}\``))).toEqual([]);
});

test.each([...PAGES, 'CHANGELOG.md'])(
  'the links in %s lead to something that is in the package',
  (page) => {
    const slug = (heading) =>
      heading
        .toLowerCase()
        .replace(/[^\w -]/g, '')
        .replaceAll(' ', '-');
    const broken = [...read(page).matchAll(/\]\((?!https?:)([^)#]*)#?([^)]*)\)/g)].filter(
      ([, path, anchor]) => {
        const target = path ? join(dirname(page), path) : page;
        const isPacked = /^(docs\/|README.md|CHANGELOG.md|LICENSE)/.test(target);
        if (!isPacked || !fs.existsSync(join(ROOT, target))) return true;
        return (
          anchor &&
          ![...read(target).matchAll(/^#+ (.*)$/gm)].some(([, heading]) => slug(heading) === anchor)
        );
      },
    );
    expect(broken.map(([link]) => link)).toEqual([]);
  },
);
