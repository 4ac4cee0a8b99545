import type { Problem } from '../schema';
import { isNested } from './kinds';
import type { Test } from './node';

/** A step is one subschema tried on one value, or this many characters read. */
const CHARACTERS_PER_STEP = 16;
const BASE_STEPS = 500_000;
const STEPS_PER_VALUE = 50;
/** A result that took fewer steps is cheaper to work out again than to keep. */
const WORTH_KEEPING = 12;

/** Ends a check at once. */
export class Stop {
  constructor(readonly problem: Problem) {}
}

// The check under way. A check is synchronous, so there is only ever one.
let subject: unknown;
let steps = 0;
let allowed = BASE_STEPS;
/** The steps that went into kept results, and so cannot be needed again. */
let saved = 0;
let results: Map<Test, Map<unknown, Problem | undefined>> | undefined;

/** Runs `test` as one check, with an allowance of work that follows the value's size. */
export function withinWork(test: Test, value: unknown): Problem | undefined {
  subject = value;
  steps = saved = 0;
  allowed = BASE_STEPS;
  try {
    return test(value);
  } catch (thrown) {
    if (thrown instanceof Stop) return thrown.problem;
    throw thrown;
  } finally {
    subject = results = undefined;
  }
}

export function spend(count: number): void {
  if ((steps += count) <= allowed) return;
  if (allowed === BASE_STEPS) allowed += STEPS_PER_VALUE * sizeOf(subject);
  if (steps <= allowed) return;
  const message = 'takes too much work to check; send less at a time';
  throw new Stop({ path: [], rule: 'maxWork', message });
}

/** Pays for going through a value's own characters, items or field names. */
export function spendOnReading(value: unknown): undefined {
  if (typeof value === 'string') spend(Math.floor(value.length / CHARACTERS_PER_STEP));
  else if (Array.isArray(value)) spend(value.length);
  else if (isNested(value)) spend(Object.keys(value).length);
}

/**
 * `test`, with its costly results kept until the check ends. Branches that share a recursive part
 * would otherwise each check it again, at every level, in exponential time.
 */
export function remembering(test: Test): Test {
  return (value) => {
    const before = steps - saved;
    spend(1);
    const kept = results?.get(test);
    if (kept?.has(value)) return kept.get(value);
    const problem = test(value);
    const cost = steps - saved - before;
    if (cost >= WORTH_KEEPING) {
      saved += cost - 1;
      results ??= new Map();
      results.set(test, (results.get(test) ?? new Map()).set(value, problem));
    }
    return problem;
  };
}

function sizeOf(root: unknown): number {
  let size = 0;
  const rest = [root];
  while (rest.length > 0) {
    const value = rest.pop();
    size += typeof value === 'string' ? 1 + value.length / CHARACTERS_PER_STEP : 1;
    if (isNested(value)) for (const inner of Object.values(value)) rest.push(inner);
  }
  return size;
}
