import type { IncomingMessage } from 'node:http';
import getRawBody from 'raw-body';
import type { FrameworkRequest } from '../support/middleware';

/** Nothing if the browser says that a request comes from a page of this origin. */
export function originProblem({ headers }: IncomingMessage): string | undefined {
  const problem = 'The request did not come from this site.';
  const site = headers['sec-fetch-site'];
  if (site !== undefined) return site === 'same-origin' ? undefined : problem;
  // Over plain HTTP, browsers send only `Origin`. A page of another site cannot set these headers.
  const { origin = '', host, 'x-forwarded-host': forwarded } = headers;
  const hosts = [host, forwarded && String(forwarded).split(',')[0].trim()];
  if (URL.canParse(origin) && hosts.includes(new URL(origin).host)) return undefined;
  return (
    `${problem} Its Origin is “${origin}”, and its Host is “${host}”. Behind a proxy, pass the ` +
    'host and port that the browser used in X-Forwarded-Host. In nginx: ' +
    'proxy_set_header X-Forwarded-Host $http_host;'
  );
}

/** The posted fields, from the request or from the parser that has already read it. */
export async function readForm(req: FrameworkRequest): Promise<URLSearchParams> {
  const body = req.readableEnded ? req.body : await getRawBody(req, { limit: '16kb' });
  return new URLSearchParams(Buffer.isBuffer(body) ? String(body) : (body as string | undefined));
}
