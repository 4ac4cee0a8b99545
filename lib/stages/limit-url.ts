import parseUrl from 'parseurl';
import { overSize } from '../http/body/reasons';
import type { FrameworkRequest, Middleware } from '../http/middleware';
import { Refuser } from '../http/refuse';
import { compileVoice, VOICE_FIELDS, type Voice } from '../http/voice';
import { checkFields } from '../support/options';
import { parseSize, type Size } from '../support/size';

export const DEFAULT_MAX_URL = '16kb';

/** Answers 414 when path and query together are longer than `max`. Default: `'16kb'`. */
export function limitUrl(max: Size = DEFAULT_MAX_URL, options: Voice = {}): Middleware {
  checkFields(options, VOICE_FIELDS, "limitUrl's options");
  return urlStage(parseSize(max, 'maxUrl'), Refuser.alone(compileVoice(options)));
}

export function urlStage(maxBytes: number, refuser: Refuser): Middleware {
  const tooLong = overSize(414, 'uri_too_long', 'The URL', maxBytes);
  return function limitUrl(req: FrameworkRequest, res, next) {
    // Node reads a URL as one character a byte. Only a long one is parsed, to discount any origin.
    const url = req.originalUrl ?? req.url ?? '';
    if (url.length <= maxBytes || (parseUrl.original(req)?.path ?? url).length <= maxBytes) next();
    else refuser.refuse(tooLong, req, res, next);
  };
}
