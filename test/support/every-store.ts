import { memoryStore } from 'quotagate';
import { connect, describeStores, patient } from './shared';

/**
 * Declares `suite` for memory and for each shared store that `except` does not match. It gets a
 * function that gives a gate's store options, and the store's kind.
 */
export function describeEveryStore(suite, except = /^$/) {
  describe('in memory', () => suite(async () => ({ store: memoryStore() }), 'memory'));
  describe('through rowStore on a Map', () => {
    const rows = new Map();
    suite(async () => ({ ...patient(), store: (await connect('Map', rows)).store }), 'Map');
  });
  describeStores((kind, server) => {
    if (kind === 'libsql' || except.test(kind)) return; // One SQLite driver is enough here.
    suite(async () => ({ ...patient(), store: (await connect(kind, server().port)).store }), kind);
  }, /./);
}
