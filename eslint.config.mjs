import js from '@eslint/js';
import { defineConfig } from 'eslint/config';
import globals from 'globals';
import tseslint from 'typescript-eslint';

/** Each folder of lib/ may import only from those after it. */
const layers = ['reports', 'gate', 'stages', 'schemas', 'http', 'limits', 'lockout', 'stores', 'counters'];

const forbidImports = (folder, regex) => ({
  files: [`lib/${folder}/**`],
  rules: { 'no-restricted-imports': ['error', { patterns: [{ regex }] }] },
});

export default defineConfig(
  { ignores: ['dist'] },
  js.configs.recommended,
  tseslint.configs.recommended,
  { languageOptions: { globals: globals.node }, rules: { curly: ['error', 'multi-line'] } },
  {
    files: ['lib/**'],
    languageOptions: { parserOptions: { projectService: true } },
    rules: {
      '@typescript-eslint/explicit-function-return-type': ['error', { allowExpressions: true }],
      '@typescript-eslint/no-floating-promises': 'error',
    },
  },
  layers
    .slice(1)
    .map((folder, index) =>
      forbidImports(folder, `^(\\.\\./)+(${layers.slice(0, index + 1).join('|')})/`),
    ),
  forbidImports('client', '^(?!\\./)'),
  { files: ['**/*.js'], rules: { '@typescript-eslint/no-require-imports': 'off' } },
  {
    files: ['test/**'],
    languageOptions: { globals: globals.jest },
    rules: { '@typescript-eslint/no-explicit-any': 'off' },
  },
);
