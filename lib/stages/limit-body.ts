import { BODY_FIELDS, bodyContextOf, type BodyOptions } from '../http/body/body-options';
import { parseCap, type CapOptions } from '../http/body/cap';
import { capStage } from '../http/body/cap-stage';
import { optionError } from '../support/errors';
import type { Middleware } from '../support/middleware';
import { checkFields } from '../support/options';

/** Holds a request's body to `maxBody` or `maxUpload`, and leaves all of it for the app's parser. */
export function limitBody(options: CapOptions & BodyOptions): Middleware {
  checkFields(options, ['maxBody', 'maxUpload', ...BODY_FIELDS], "limitBody's options");
  const cap = parseCap(options, '');
  if (cap === undefined) throw optionError('limitBody needs maxBody or maxUpload');
  return capStage(cap, bodyContextOf(options));
}
