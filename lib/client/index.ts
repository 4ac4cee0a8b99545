import { asRefusal, contentOf, toldWaitMs } from './advice';
import { ApiError } from './api-error';
import { callOf, type CallInit } from './call';
import { settingsOf, type ClientOptions } from './options';
import { Sender } from './sender';

export { ApiError };
export type { CallInit, ClientOptions };
export type { Clock } from './clock';
export type { Wait } from './options';
export type { Grant } from './tokens';

export interface Client {
  /** `fetch`, paced and retried. Gives the last response, whatever its status. */
  fetch(path: string | URL, init?: CallInit): Promise<Response>;
  /** Gives a success's JSON, or `undefined` if it has no body. Otherwise throws an `ApiError`. */
  json<T = unknown>(path: string | URL, init?: CallInit): Promise<T>;
}

/** A client that lives within an API's limits. Share one among all requests on the same budget. */
export function createClient(options: ClientOptions): Client {
  const settings = settingsOf(options);
  const sender = new Sender(settings);
  return {
    fetch: async (path, init = {}) => sender.send(callOf(path, init, settings)),

    async json<T>(path: string | URL, init: CallInit = {}): Promise<T> {
      const call = callOf(path, init, settings);
      const { headers } = call;
      if (!headers.has('accept')) headers.set('accept', 'application/json');
      if (typeof init.body === 'string' && !headers.has('content-type')) {
        headers.set('content-type', 'application/json');
      }
      const response = await sender.send(call);
      if (response.ok) {
        const text = await response.text();
        return (text === '' ? undefined : JSON.parse(text)) as T;
      }
      const body = await contentOf(response);
      const waitMs = toldWaitMs(
        response,
        asRefusal(body),
        sender.skew.serverTime(settings.clock.now()),
      );
      throw new ApiError(response, body, waitMs && Math.ceil(waitMs / 1000));
    },
  };
}
