import { optionError, show, showAll } from './errors';
import { suggestName } from './suggest-name';

export function isRecord(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

export function hasEntries(value: unknown): boolean {
  return isRecord(value) && Object.keys(value).length > 0;
}

/** Whether `value` is a list of one or more different texts. */
export function areNames(value: unknown): value is string[] {
  const areTexts = Array.isArray(value) && value.every((name) => typeof name === 'string');
  return areTexts && value.length > 0 && new Set(value).size === value.length;
}

export function isWhole(value: unknown, least = 0): value is number {
  return Number.isSafeInteger(value) && (value as number) >= least;
}

/** Throws unless `ok`, saying what `option` must be. */
export function assertOption(
  ok: boolean,
  option: string,
  expected: string,
  given: unknown,
): asserts ok {
  if (!ok) throw optionError(`${option} must be ${expected}, not ${show(given)}`);
}

/** Throws unless `options` is an object whose fields are all `known`. */
export function checkFields(options: unknown, known: readonly string[], where: string): void {
  assertOption(isRecord(options), where, 'an object', options);
  for (const field of Object.keys(options)) {
    if (known.includes(field)) continue;
    throw optionError(`unknown name ${show(field)} in ${where}; ${suggestName(field, known)}`);
  }
}

export function checkChoice(value: unknown, choices: readonly string[], option: string): void {
  if (choices.includes(value as string)) return;
  throw optionError(`${option} must be one of ${showAll(choices)}, not ${show(value)}`);
}

/** What `choices` holds under `name`, which must be one of them. */
export function chosenFrom<T>(choices: ReadonlyMap<string, T>, name: unknown, option: string): T {
  checkChoice(name, [...choices.keys()], option);
  return choices.get(name as string) as T;
}

export function checkPositive(value: unknown, option: string): void {
  assertOption(isWhole(value, 1), option, 'a whole number from 1', value);
}

/** Throws unless each of `callbacks` is a function or is not given. */
export function checkCallbacks(callbacks: Record<string, unknown>, prefix = ''): void {
  for (const [name, value] of Object.entries(callbacks)) {
    assertOption(
      value === undefined || typeof value === 'function',
      prefix + name,
      'a function',
      value,
    );
  }
}

/** Names go into headers and store keys. */
export function checkName(name: unknown, option: string): asserts name is string {
  const ok = typeof name === 'string' && /^[ -~]{1,64}$/.test(name);
  assertOption(ok, option, '1 to 64 printable ASCII characters', name);
}
