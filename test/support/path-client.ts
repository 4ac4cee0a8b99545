import { once } from 'node:events';
import { Agent, request } from 'node:http';
import { text } from 'node:stream/consumers';
import { later, listen } from './http';

/** Gives a function that sends a path, byte for byte, to any app. All apps share one server. */
export async function pathClient() {
  const agent = new Agent({ keepAlive: true });
  later(() => agent.destroy());
  let current;
  const { port } = await listen((req, res) => current(req, res));
  return async (app, path, method = 'GET') => {
    current = app;
    const sent = request({ host: '127.0.0.1', port, path, method, agent }).end();
    const [res] = await once(sent, 'response');
    return { status: res.statusCode, headers: res.headers, body: await text(res) };
  };
}
