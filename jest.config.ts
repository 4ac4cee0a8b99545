import type { Config } from 'jest';

const config: Config = {
  roots: ['<rootDir>/test'],
  testMatch: ['**/*.test.ts'],
  // Tests import 'quotagate' by name, so they run the built package through its `exports`.
  transform: { '\\.ts$': ['ts-jest', { tsconfig: 'test/tsconfig.json' }] },
  globalSetup: '<rootDir>/test/support/find-servers.js',
  testTimeout: 30_000,
};

export default config;
