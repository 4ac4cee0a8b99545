import type { Store } from '../stores/store';
import { asError, type MaybePromise } from '../support/async';
import { calendarChecks } from './calendar-checks';
import { smoothChecks } from './smooth-checks';
import { Trial } from './trial';

/**
 * Proves that a store does all that the gate relies on, under any test runner or none. Resolves to
 * the names of the checks that ran, or rejects with every one that failed. It takes a few seconds,
 * and touches only counters of its own.
 *
 * @param store The store, or a function that makes one for each check.
 */
export async function checkStore(store: Store | (() => MaybePromise<Store>)): Promise<string[]> {
  const open = async (): Promise<Store> => (typeof store === 'function' ? store() : store);
  const checks = Object.entries(calendarChecks);
  for (const algorithm of (await open()).algorithms ?? []) {
    if (algorithm === 'calendar') continue;
    for (const [name, check] of Object.entries(smoothChecks[algorithm])) {
      checks.push([`${algorithm}: ${name}`, check]);
    }
  }

  const failures: Error[] = [];
  for (const [name, check] of checks) {
    try {
      await check(new Trial(await open()));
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
