import type { IncomingMessage } from 'node:http';
import { isJsonType } from '../../schemas/media-types';
import { contentType } from '../../support/libraries';
import { mediaTypeOf } from './facts';

/**
 * Gives a function that finds the entry for a request's `Content-Type`: the most exact one whose
 * parameters, such as `version=2`, the request has.
 *
 * @param checksJson If so, a range such as `application/*` takes no JSON, which would pass unchecked.
 */
export function byMediaType<T>(
  entries: readonly [type: string, value: T][],
  checksJson: boolean,
): (req: IncomingMessage) => T | undefined {
  const choices = entries
    .map(([written, value]) => {
      const { type, parameters } = contentType().parse(written.toLowerCase());
      return { type, parameters: Object.entries(parameters), value };
    })
    .sort((a, b) => b.parameters.length - a.parameters.length);

  return (req) => {
    const type = mediaTypeOf(req) || 'application/octet-stream';
    // Parsers differ over which type of a list counts.
    if (/[\s,]/.test(type)) return undefined;
    const [kind] = type.split('/');
    const isSent = ([name, value]: [string, string]): boolean =>
      contentType()
        .parse(req.headers['content-type'] ?? '')
        .parameters[name]?.toLowerCase() === value;
    const names = type.endsWith('+json') ? [type, `${kind}/*+json`] : [type];
    if (!checksJson || !isJsonType(type)) names.push(`${kind}/*`, '*/*');
    for (const name of names) {
      const found = choices.find((it) => it.type === name && it.parameters.every(isSent));
      if (found) return found.value;
    }
    return undefined;
  };
}
