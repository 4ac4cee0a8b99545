import type { Answer } from './attempt';
import { canResend, isRepeatable, type Call } from './call';
import { discardBody } from './read-body';

const MAX_REDIRECTS = 20;
const REDIRECT_STATUSES = [301, 302, 303, 307, 308];

/** Any header may hold a credential, so only these, which describe the content, change origin. */
const PUBLIC_HEADER =
  /^(accept(-encoding|-language)?|content-(type|length|encoding|language)|cache-control|range|if-(match|none-match|modified-since|unmodified-since|range)|user-agent)$/;

/**
 * Follows redirects as `fetch` does, except that `fetch` hands an API key to any origin. Each step
 * is a call of its own, so that retrying a later one never repeats an earlier one.
 */
export async function followRedirects(
  first: Call,
  send: (call: Call) => Promise<Answer>,
): Promise<Answer> {
  if (first.init.redirect === 'manual') return send(first);
  let call: Call = { ...first, init: { ...first.init, redirect: 'manual' } };
  for (let count = 0; ; count++) {
    const answer = await send(call);
    const { response } = answer;
    const isHidden = response.type === 'opaqueredirect';
    const location = REDIRECT_STATUSES.includes(response.status)
      ? response.headers.get('location')
      : null;
    if (location === null && !isHidden) {
      if (count > 0) Object.defineProperty(response, 'redirected', { value: true });
      return answer;
    }
    discardBody(response);
    if (first.init.redirect === 'error') throw cannotFollow(call, "redirect is 'error'");
    if (count === MAX_REDIRECTS) throw cannotFollow(call, `${MAX_REDIRECTS} came before it`);
    call = location === null ? leftToBrowser(call) : redirected(call, response.status, location);
  }
}

function redirected(call: Call, status: number, location: string): Call {
  // A header arrives as Latin-1, and servers write UTF-8 in this one.
  const escaped = location.replace(
    /[\x80-\xff]/g,
    (byte) => `%${byte.charCodeAt(0).toString(16).toUpperCase()}`,
  );
  const url = new URL(escaped, call.url);
  if (!/^https?:$/.test(url.protocol) || url.username || url.password) {
    throw cannotFollow(call, 'it does not lead to a plain HTTP address');
  }
  const becomesGet =
    status === 303 ? call.method !== 'HEAD' : status < 303 && call.method === 'POST';
  if (!becomesGet && !canResend(call)) throw cannotFollow(call, 'a stream can be sent only once');
  const isSameOrigin = url.origin === call.url.origin;
  const headers = [...call.headers]
    .filter(([name]) => isSameOrigin || PUBLIC_HEADER.test(name))
    .filter(([name]) => !(becomesGet && name.startsWith('content-')));
  return {
    ...call,
    ...(becomesGet && { method: 'GET', init: { ...call.init, body: null } }),
    url,
    headers: new Headers(headers),
    isTrusted: call.isTrusted && isSameOrigin,
  };
}

/** A browser hides where a redirect leads, and of the app's headers guards only `Authorization`. */
function leftToBrowser(call: Call): Call {
  const names = [...call.headers.keys()];
  const exposed = names.find((name) => name !== 'authorization' && !PUBLIC_HEADER.test(name));
  if (exposed) throw cannotFollow(call, `a browser would send ${exposed} wherever it leads`);
  if (!isRepeatable(call)) throw cannotFollow(call, 'a browser would have to repeat the request');
  return { ...call, init: { ...call.init, redirect: 'follow' } };
}

function cannotFollow({ url }: Call, reason: string): TypeError {
  const from = url.origin + url.pathname;
  return new TypeError(`quotagate: cannot follow the redirect from ${from}: ${reason}`);
}
