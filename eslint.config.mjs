import { existsSync, readFileSync } from 'node:fs';
import { relative, resolve } from 'node:path';
import js from '@eslint/js';
import { defineConfig } from 'eslint/config';
import globals from 'globals';
import tseslint from 'typescript-eslint';

/** Each folder of lib/ may import only from those after it. */
const layers = [
  ...['dashboard', 'openapi', 'reports', 'gate', 'operator', 'routes', 'stages', 'http'],
  ...[
    'charging',
    'addresses',
    'schemas',
    'lockout',
    'limiter',
    'access',
    'stores',
    'counters',
    'support',
  ],
];

/** These take plain data, and may not so much as name a request. */
const withoutRequests = ['lockout', 'limiter', 'access', 'stores', 'counters'];
const requestModules = {
  regex: '^((node:)?http[s2]?|express|connect)$|/support/(callback|middleware)$',
  message: 'Requests stay in lib/charging and above. Pass plain data.',
};

const forbidImports = (folder, ...patterns) => ({
  files: [`lib/${folder}/**`],
  rules: { 'no-restricted-imports': ['error', { patterns }] },
});

const layerRules = (folder, index) =>
  forbidImports(
    folder,
    { regex: `^(\\.\\./)+(${['testing', ...layers.slice(0, index)].join('|')})/` },
    ...(withoutRequests.includes(folder) ? [requestModules] : []),
  );

/** The files that a source file imports or requires, for their types too. */
const importsOf = (file) =>
  [...readFileSync(file, 'utf8').matchAll(/\b(?:from |import[ (]|require\()'(\.[^']*)'/g)]
    .flatMap(([, path]) => ['.ts', '/index.ts'].map((end) => resolve(file, '..', path) + end))
    .filter((path) => existsSync(path));

/** Reports the shortest way of imports from a file back to itself. */
const noImportCycle = {
  create: ({ filename, report }) => ({
    Program() {
      const ways = new Map([[filename, [filename]]]);
      for (const [file, way] of ways) {
        for (const next of importsOf(file)) {
          if (!ways.has(next)) ways.set(next, [...way, next]);
          if (next !== filename) continue;
          const names = [...way, next].map((path) => relative('lib', path)).join(' → ');
          return report({ loc: { line: 1, column: 0 }, message: `Circle of imports: ${names}` });
        }
      }
    },
  }),
};

export default defineConfig(
  { ignores: ['dist'] },
  js.configs.recommended,
  tseslint.configs.recommended,
  { languageOptions: { globals: globals.node }, rules: { curly: ['error', 'multi-line'] } },
  {
    files: ['lib/**'],
    languageOptions: { parserOptions: { projectService: true } },
    plugins: { local: { rules: { 'no-import-cycle': noImportCycle } } },
    rules: {
      'local/no-import-cycle': 'error',
      '@typescript-eslint/explicit-function-return-type': ['error', { allowExpressions: true }],
      '@typescript-eslint/no-floating-promises': 'error',
    },
  },
  layers.map(layerRules),
  forbidImports('client', { regex: '^(?!\\./)' }),
  {
    files: ['**/*.js', 'jest.config.ts'],
    rules: { '@typescript-eslint/no-require-imports': 'off' },
  },
  {
    files: ['test/**'],
    languageOptions: { globals: globals.jest },
    rules: { '@typescript-eslint/no-explicit-any': 'off' },
  },
);
