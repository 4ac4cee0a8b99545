import type { ServerResponse } from 'node:http';
import onHeaders from 'on-headers';
import { isThenable, type MaybePromise } from '../support/async';

/**
 * Calls `hook` once, when the status is known and headers can still be set. If it gives a promise,
 * the response does not end before that has settled, so the client's next request sees its effect.
 */
export function beforeAnswer(res: ServerResponse, hook: () => MaybePromise<unknown>): void {
  let hasRun = false;
  let result: MaybePromise<unknown>;
  const run = (): void => {
    if (hasRun) return;
    hasRun = true;
    result = hook();
  };
  onHeaders(res, run);

  const end = res.end.bind(res) as (...args: unknown[]) => ServerResponse;
  res.end = ((...args: unknown[]) => {
    run();
    if (!isThenable(result)) return end(...args);
    // Fixing the head now lets other code see, as it would have, that the request is answered.
    if (!res.headersSent) res.writeHead(res.statusCode);
    const finish = (): unknown => end(...args);
    result.then(finish, finish).then(undefined, (error: Error) => res.destroy(error));
    return res;
  }) as ServerResponse['end'];
}
