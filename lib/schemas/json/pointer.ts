import { isNested } from './kinds';

/** The steps of a JSON pointer, with or without a `#` before it. */
export function splitPointer(pointer: string): string[] {
  const steps = pointer.split('/').slice(1);
  if (!pointer.includes('~')) return steps;
  return steps.map((step) => step.replaceAll('~1', '/').replaceAll('~0', '~'));
}

export function joinPointer(pointer: string, step: string | number): string {
  const isPlain = typeof step === 'number' || !/[~/]/.test(step);
  return `${pointer}/${isPlain ? step : step.replaceAll('~', '~0').replaceAll('/', '~1')}`;
}

export function ownField(holder: unknown, name: string): unknown {
  if (!isNested(holder) || !Object.hasOwn(holder, name)) return undefined;
  return (holder as Record<string, unknown>)[name];
}

/** The error for something that cannot be checked. */
export function errorAt(place: string, message: string): Error {
  return new Error(`at ${place}, ${message}`);
}
