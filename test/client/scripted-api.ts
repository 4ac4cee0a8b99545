import { text } from 'node:stream/consumers';
import { createClient } from 'quotagate/client';
import { send } from '../support/http';
import { virtualTime } from '../support/virtual-time';

/** A client of a server that gives `script`'s answers, `[status, headers, body]`, and then 200s. */
export async function scripted(script, options = {}) {
  const time = virtualTime('12:00:00');
  const requests = [];
  const waits = [];
  const { url } = await time.listen(async (req, res) => {
    requests.push({
      method: req.method,
      url: req.url,
      headers: req.headers,
      body: await text(req),
    });
    const [status, headers = {}, body = {}] = (typeof script === 'function'
      ? script(req)
      : script.shift()) ?? [200];
    if (status === 'drop') return req.socket.destroy();
    for (const [name, value] of Object.entries(headers)) res.setHeader(name, value);
    send(res, status, body);
  });
  const api = createClient({
    baseUrl: url,
    ...time.client(),
    onWait: (wait) => waits.push(wait),
    ...options,
  });
  return { api, url, requests, waits, time };
}

export const always = (answer) => () => answer;

/** Starts `count` calls at once. */
export const times = (count, call) => Promise.all(Array.from({ length: count }, (_, i) => call(i)));
