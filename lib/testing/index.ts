import type { InternalStore, Store } from '../stores/store';
import { asError, type MaybePromise } from '../support/async';
import { billingChecks } from './billing-checks';
import { calendarChecks, largeCountChecks, longLifeChecks } from './calendar-checks';
import { Fixture, type Checks } from './fixture';
import { listChecks, overrideChecks } from './operator-checks';
import { recordChecks } from './record-checks';
import { slotChecks } from './slot-checks';
import { smoothChecks } from './smooth-checks';

/**
 * Proves that a store does all that the gate relies on, under any test runner or none. Resolves to
 * the names of the checks that ran, or rejects with every one that failed. It takes a few seconds,
 * and touches only counters of its own.
 *
 * @param store A function that makes a store object, or one such object. Only with a function can
 * separate objects be raced against each other, as separate processes would be.
 */
export async function checkStore(store: Store | (() => MaybePromise<Store>)): Promise<string[]> {
  const open = async (): Promise<InternalStore> => (typeof store === 'function' ? store() : store);
  const checks = checksFor(await open());

  const failures: Error[] = [];
  for (const [name, check] of checks) {
    try {
      await check(new Fixture(await open(), open));
    } catch (cause) {
      failures.push(new Error(`${name}: ${asError(cause).message}`, { cause }));
    }
  }
  if (failures.length === 0) return checks.map(([name]) => name);
  const list = failures.map(({ message }) => `\n- ${message}`).join('');
  throw new AggregateError(
    failures,
    `The store failed ${failures.length} of ${checks.length} checks:${list}`,
  );
}

function checksFor(store: InternalStore): [string, Checks[string]][] {
  const { algorithms = [], maxCount } = store;
  const isComplete = algorithms.includes('concurrent');
  const checks = Object.entries({
    ...calendarChecks,
    ...((isComplete || maxCount !== undefined) && largeCountChecks),
    ...(isComplete && longLifeChecks),
    ...(store.inspect && { ...billingChecks, ...recordChecks }),
    ...(store.list && listChecks),
    ...(store.writeOverride && overrideChecks),
  });
  const byAlgorithm = { calendar: {}, ...smoothChecks, concurrent: slotChecks };
  for (const algorithm of algorithms) {
    for (const [name, check] of Object.entries<Checks[string]>(byAlgorithm[algorithm])) {
      checks.push([`${algorithm}: ${name}`, check]);
    }
  }
  return checks;
}
