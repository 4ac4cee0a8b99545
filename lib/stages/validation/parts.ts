import { parse as parseQuery } from 'node:querystring';
import parseUrl from 'parseurl';
import { keepChecked } from '../../http/body/keep-checked';
import type { RequestState } from '../../http/state';
import type { RequestPart } from '../../schemas/schema';
import type { FrameworkRequest } from '../../support/middleware';

export const TEXT_PARTS = ['params', 'query', 'headers'] as const;

/** Each gives a part's values, and the text that they were decoded from. */
export const READ: Record<
  (typeof TEXT_PARTS)[number],
  (req: FrameworkRequest) => [values: object, sent: string | undefined]
> = {
  params: (req) => [req.params ?? {}, (req.originalUrl ?? req.url)?.split('?', 1)[0]],
  query(req) {
    const sent = String(parseUrl(req)?.query ?? '');
    return [req.query ?? parseQuery(sent), sent];
  },
  headers: (req) => [req.headers, undefined],
};

/** Node, Express and their middleware read these, and rely on their being text. */
const HTTP_HEADER =
  /^(accept|content-|if-|x-forwarded-|(authorization|connection|cookie|forwarded|host|origin|range|transfer-encoding)$)/;

/** Each puts a checked part where the handler looks for it. */
export const WRITE: Record<RequestPart, (state: RequestState, value: object) => void> = {
  params: ({ req }, value) => Reflect.set(req, 'params', value),
  // Express 5's `req.query` is a getter, so it cannot simply be assigned.
  query: ({ req }, value) =>
    Object.defineProperty(req, 'query', {
      value,
      writable: true,
      enumerable: true,
      configurable: true,
    }),
  headers({ req: { headers } }, checked) {
    for (const [name, value] of Object.entries(checked)) {
      if (value !== headers[name] && !HTTP_HEADER.test(name)) headers[name] = value;
    }
  },
  body: keepChecked,
};
