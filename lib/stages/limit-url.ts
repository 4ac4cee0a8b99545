import parseUrl from 'parseurl';
import { REFUSAL_FIELDS, refusalOptionsOf, type RefusalOptions } from '../charging/build-refusal';
import { overSize } from '../http/body/reasons';
import { refuse } from '../http/refuse';
import type { FrameworkRequest, Middleware } from '../support/middleware';
import { checkFields } from '../support/options';
import type { RefusalReason } from '../support/refusal';
import { parseSize, type Size } from '../support/size';

export const DEFAULT_MAX_URL = '16kb';

/** Answers 414 when path and query together are longer than `max`. Default: `'16kb'`. */
export function limitUrl(max: Size = DEFAULT_MAX_URL, options: RefusalOptions = {}): Middleware {
  checkFields(options, REFUSAL_FIELDS, "limitUrl's options");
  const checkUrl = urlCheck(parseSize(max, 'maxUrl'));
  const own = refusalOptionsOf(options);
  return function limitUrl(req, res, next) {
    const tooLong = checkUrl(req);
    if (tooLong) refuse(req, res, next, tooLong, own);
    else next();
  };
}

/** Gives a function that gives the refusal of a request whose URL is over `maxBytes`. */
export function urlCheck(maxBytes: number): (req: FrameworkRequest) => RefusalReason | undefined {
  const tooLong = overSize(414, 'uri_too_long', 'The URL', maxBytes);
  return (req) => {
    // Node reads a URL as one character a byte. Only a long one is parsed, to discount any origin.
    const url = Reflect.get(req, 'originalUrl') ?? req.url ?? '';
    if (url.length <= maxBytes) return undefined;
    return (parseUrl.original(req)?.path ?? url).length > maxBytes ? tooLong : undefined;
  };
}
