import { isDeepStrictEqual } from 'node:util';
import type { FrameworkRequest } from '../../support/middleware';
import type { RefusalReason } from '../../support/refusal';
import { decode } from './charsets';
import { declaredBytes, hasPlainLength } from './facts';
import { holdsPairs, nest, pairsIn, withLists } from './form';

/** How the bytes of a body become a value. */
export interface BodyFormat {
  /** Throws if the body is malformed. Gives nothing for a charset that the format does not take. */
  parse(bytes: Buffer, charset: string): unknown;
  /** Whether a parser makes `value` of these bytes, by their charset or by ignoring it. */
  isParsed(value: unknown, bytes: Buffer, charset: string): boolean;
  /** The refusal of a malformed body. */
  invalid(cause: string): RefusalReason;
  /** Whether a string in `req.body` is the body's text, and not its parsed value. */
  isText(body: string, req: FrameworkRequest): boolean;
}

export const JSON_FORMAT: BodyFormat = {
  parse: (bytes, charset) => JSON.parse(decode(bytes, charset)),
  isParsed: (value, bytes, charset) =>
    isDeepStrictEqual(value, JSON_FORMAT.parse(bytes, charset)) ||
    (!charset.startsWith('utf') && isDeepStrictEqual(value, JSON.parse(bytes.toString()))),
  invalid: (cause) => malformed('invalid_json', `valid JSON: ${cause}`),
  // A string that was itself parsed from JSON has lost its quotes, and is shorter than the body.
  isText: (body, req) =>
    /^\s*[{[]/.test(body) &&
    (!hasPlainLength(req) || declaredBytes(req) === Buffer.byteLength(body)),
};

export const formFormat = (makesLists: boolean): BodyFormat => ({
  parse(bytes, charset) {
    if (charset.includes('16')) return undefined; // Read as UTF-8, it could be any fields at all.
    const form = nest(pairsIn(bytes, charset));
    return makesLists ? withLists(form) : form;
  },
  isParsed: (value, bytes, charset) =>
    holdsPairs(value, pairsIn(bytes, charset)) ||
    holdsPairs(value, [...new URLSearchParams(bytes.toString())]),
  invalid: (cause) => malformed('invalid_form', `a valid form: ${cause}`),
  isText: () => true,
});

function malformed(error: string, expected: string): RefusalReason {
  return { status: 400, error, message: `The body is not ${expected}` };
}
