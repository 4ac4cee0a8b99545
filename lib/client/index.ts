import { ApiError } from './api-error';
import { contentOf, type Answer } from './attempt';
import { callOf, type Call, type CallInit, type CallInput } from './call';
import { CallSender } from './call-sender';
import { settingsOf, type ClientOptions } from './client-options';
import { followRedirects } from './redirects';

export { ApiError };
export type { CallInit, CallInput, ClientOptions };
export type { Wait } from './client-options';
export type { Clock } from './clock';
export type { Grant } from './token-cache';

export interface Client {
  /** `fetch`, paced and retried. Gives the last response, whatever its status. */
  fetch(input: CallInput, init?: CallInit): Promise<Response>;
  /** Gives a success's JSON, or `undefined` if it has no body. Otherwise throws an `ApiError`. */
  json<T = unknown>(input: CallInput, init?: CallInit): Promise<T>;
}

/**
 * What each body's abort signal comes from. Node links signals weakly, so a `Request` or an
 * `AbortSignal.timeout()` that nothing holds is garbage-collected, and then never aborts.
 */
const signalSources = new WeakMap<object, unknown>();

/** A client that lives within an API's limits. Share one among all requests on the same budget. */
export function createClient(options: ClientOptions): Client {
  const settings = settingsOf(options);
  const sender = new CallSender(settings);

  async function send(input: CallInput, call: Call): Promise<Answer> {
    signalSources.set(call, input);
    const answer = await followRedirects(call, (step) => sender.send(step));
    // `json` reports a failure as an `ApiError`, which says more.
    if (!answer.isIntact && (answer.response.ok || !call.readsBody)) {
      throw new TypeError("quotagate: the answer's body does not match integrity");
    }
    if (answer.response.body) signalSources.set(answer.response.body, call);
    return answer;
  }

  return {
    async fetch(input, init) {
      return (await send(input, await callOf(input, init, settings))).response;
    },

    async json<T>(input: CallInput, init?: CallInit): Promise<T> {
      const call = await callOf(input, init, settings);
      const { headers } = call;
      if (!headers.has('accept')) headers.set('accept', 'application/json');
      if (typeof init?.body === 'string' && !headers.has('content-type')) {
        headers.set('content-type', 'application/json');
      }
      return jsonOf(await send(input, { ...call, readsBody: true }), settings.maxJsonBytes) as T;
    },
  };
}

function jsonOf(answer: Answer, maxBytes: number): unknown {
  const { response, body, retryAfterMs } = answer;
  if (!response.ok) {
    throw new ApiError(response, contentOf(answer), retryAfterMs && Math.ceil(retryAfterMs / 1000));
  }
  if (body?.ending === 'too_large') {
    throw new RangeError(`quotagate: the answer is larger than maxJsonBytes, ${maxBytes}`);
  }
  if (body?.ending !== 'complete') throw body?.error;
  return body.text === '' ? undefined : JSON.parse(body.text);
}
