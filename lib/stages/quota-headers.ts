import { compileFormat, type HeaderOptions } from '../charging/header-options';
import { writeHeaders } from '../http/headers';
import { stateOf } from '../http/state';
import type { Middleware } from '../support/middleware';
import { checkFields } from '../support/options';

/**
 * Writes the usage headers of every `meter` that the request has passed. Given `headers`, it
 * replaces the choice of the meter before it, or of one that comes next.
 */
export function quotaHeaders(options: HeaderOptions = {}): Middleware {
  checkFields(options, ['headers'], "quotaHeaders' options");
  const format = options.headers === undefined ? undefined : compileFormat(options);
  return function quotaHeaders(req, res, next) {
    const state = stateOf(req, res);
    if (format) {
      const gate = state.gates.findLast(({ config }) => config.kind !== 'ceiling');
      state.format = format;
      if (gate) gate.format = format;
    }
    writeHeaders(state);
    next();
  };
}
