import type { Check, Problem } from './schema';

export const MAX_DEPTH = 64;

export const TOO_DEEP: Problem = {
  path: [],
  rule: 'maxDepth',
  limit: MAX_DEPTH,
  message: `must not be nested more than ${MAX_DEPTH} levels deep`,
};

/** Validators recurse, so a few kilobytes of brackets would overflow their stack. */
export function withinDepth(check: Check): Check {
  return (value) => (isTooDeep(value) ? { problem: TOO_DEEP } : check(value));
}

export function isTooDeep(value: unknown, room = MAX_DEPTH): boolean {
  if (typeof value !== 'object' || value === null) return false;
  if (room === 0) return true;
  if (Array.isArray(value)) {
    for (let i = 0; i < value.length; i++) {
      if (typeof value[i] === 'object' && isTooDeep(value[i], room - 1)) return true;
    }
    return false;
  }
  for (const name in value) {
    const inner = (value as Record<string, unknown>)[name];
    if (typeof inner === 'object' && isTooDeep(inner, room - 1)) return true;
  }
  return false;
}
