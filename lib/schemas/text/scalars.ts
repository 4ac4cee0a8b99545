import { FRACTION, KIND } from '../json/kinds';

const DECIMAL = /^[+-]?(?:\d+(?:\.\d*)?|\.\d+)(?:e[+-]?\d+)?$/i;
/** A float keeps any 15 digits. */
const SHORT_NUMBER = /^(?:\d{1,15}|\d{1,8}\.\d{1,7})$/;
/** The most that `toPrecision` gives. */
const MAX_DIGITS = 100;

const BOOLEANS = new Map([
  ['true', true],
  ['false', false],
  ['on', true], // A checkbox with no `value`.
  ['1', true],
  ['0', false],
]);

/** Each value of one of `kinds` that `text` spells, the text itself first. */
export function scalarsIn(text: string, kinds: number): unknown[] {
  const values: unknown[] = kinds & KIND.string ? [text] : [];
  if (kinds & KIND.number) {
    const number = numberIn(text);
    if (number !== undefined && (kinds & FRACTION || Number.isSafeInteger(number))) {
      values.push(number);
    }
  }
  if (kinds & KIND.boolean) {
    const flag = BOOLEANS.get(text) ?? BOOLEANS.get(text.toLowerCase());
    if (flag !== undefined) values.push(flag);
  }
  if (kinds & KIND.null && (text === '' || text === 'null')) values.push(null);
  return values;
}

/** The number that `text` spells in decimal, unless a float would lose one of its digits. */
function numberIn(text: string): number | undefined {
  if (SHORT_NUMBER.test(text)) return Number(text);
  if (!DECIMAL.test(text)) return undefined;
  const number = Number(text) + 0; // Makes -0 plain 0.
  const digits = significantDigits(text);
  if (!Number.isFinite(number) || digits.length > MAX_DIGITS) return undefined;
  const isKept =
    significantDigits(String(number)) === digits ||
    significantDigits(number.toPrecision(digits.length || 1)) === digits;
  return isKept ? number : undefined;
}

function significantDigits(text: string): string {
  return /[1-9](?:\d*[1-9])?/.exec(text.split(/e/i)[0].replace('.', ''))?.[0] ?? '';
}
