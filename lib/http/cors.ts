import onHeaders from 'on-headers';
import type { RequestState } from './state';

const ALLOW_ORIGIN = 'access-control-allow-origin';
const EXPOSE_HEADERS = 'Access-Control-Expose-Headers';

/** Starts noting the headers that are written, if the response may be read across origins. */
export function prepareToExpose(state: RequestState): void {
  const { req, res, exposed } = state;
  if (exposed) return;
  if ((req.headers.origin ?? res.getHeader(ALLOW_ORIGIN)) !== undefined) exposeAtLast(state);
}

function exposeAtLast(state: RequestState): void {
  const names = (state.exposed = new Set<string>());
  // This waits for the last moment, because CORS may be settled after the gate, on a route.
  const { res } = state;
  onHeaders(res, () => {
    if (!res.hasHeader(ALLOW_ORIGIN)) return;
    const listed = String(res.getHeader(EXPOSE_HEADERS) ?? '').match(/[^\s,]+/g) ?? [];
    const known = new Set(listed.map((name) => name.toLowerCase()));
    const added = [...names].filter((name) => !known.has(name.toLowerCase()));
    if (added.length > 0) res.setHeader(EXPOSE_HEADERS, [...listed, ...added].join(', '));
  });
}
