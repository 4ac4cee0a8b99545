// CommonJS, as the package is: newer Nodes run this file themselves, and warn about `export`.
const { availableParallelism } = require('node:os') as typeof import('node:os');

module.exports = {
  roots: ['<rootDir>/test'],
  testMatch: ['**/*.test.ts'],
  // Tests import 'quotagate' by name, so they run the built package through its `exports`.
  transform: { '\\.ts$': ['ts-jest', { tsconfig: 'test/tsconfig.json' }] },
  globalSetup: '<rootDir>/test/support/global-setup.js',
  testTimeout: 30_000,
  // The long suites mostly wait for servers, so even two cores have room for four.
  maxWorkers: Math.max(4, availableParallelism() - 1),
} satisfies import('jest').Config;
