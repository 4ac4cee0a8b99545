import { setTimeout as sleep } from 'node:timers/promises';
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { createClient } from 'quotagate/client';
import { listen, until } from '../support/http';
import { scripted } from './scripted-api';

setFlagsFromString('--expose-gc');
const gc = runInNewContext('gc');
async function collectGarbage() {
  for (let i = 0; i < 3; i++) await sleep(5).then(gc);
}

test("a Request keeps its method and headers, and gains the client's", async () => {
  const { api, url, requests } = await scripted([], {
    token: () => ({ token: 't' }),
    headers: { 'X-App': 'a', 'X-Both': 'client' },
  });
  const { fetch } = api;
  await fetch(new Request(`${url}/a?b=1`, { method: 'DELETE', headers: { 'X-Both': 'request' } }));
  expect(requests).toMatchObject([
    {
      method: 'DELETE',
      url: '/a?b=1',
      headers: { authorization: 'Bearer t', 'x-app': 'a', 'x-both': 'request' },
    },
  ]);
});

const form = new FormData();
form.set('name', 'é');

test.each([['é'], [Buffer.from('é')], [new Blob(['é'])], [new URLSearchParams('a=é')], [form]])(
  'a Request with the body %p is sent as fetch sends it, and again after a 429',
  async (body) => {
    const { api, url, requests } = await scripted([[200], [429]]);
    const request = new Request(url, { method: 'POST', body });
    await fetch(request.clone());
    await api.fetch(request);
    const sent = requests.map(({ body, headers }) => [
      body,
      headers['content-type'],
      headers['content-length'],
    ]);
    expect(sent).toEqual([sent[0], sent[0], sent[0]]);
    await expect(api.fetch(request)).rejects.toThrow(/already been read/);
  },
);

test('a Request with a stream is sent as it flows, and once', async () => {
  let source;
  let calls = 0;
  const { url } = await listen((req, res) => {
    calls++;
    req.once('data', () => source.close()).on('end', () => res.writeHead(429).end());
  });
  const body = new ReadableStream({ start: (controller) => void (source = controller) });
  source.enqueue(Buffer.from('a'));
  const request = new Request(url, { method: 'PUT', body, duplex: 'half' });
  expect([(await createClient({ baseUrl: url }).fetch(request)).status, calls]).toEqual([429, 1]);
});

test('options beside a Request replace its own, unless they are undefined', async () => {
  const { api, url, requests } = await scripted([]);
  const request = () => new Request(url, { method: 'PUT', body: 'a', headers: { 'X-A': 'a' } });
  await api.fetch(request(), { method: 'PATCH', json: 1, headers: { 'X-B': 'b' } });
  await api.fetch(request(), { method: undefined, body: undefined, headers: undefined });
  expect(
    requests.map(({ method, body, headers }) => [method, body, headers['x-a'], headers['x-b']]),
  ).toEqual([
    ['PATCH', '1', undefined, 'b'],
    ['PUT', 'a', 'a', undefined],
  ]);
});

test.each([[{ body: 'a' }], [{ method: 'no good' }], [{ timeoutMs: -1 }]])(
  'the bad option %p is an error at once',
  async (init) => {
    const { api, waits, requests } = await scripted([]);
    await expect(api.fetch('/', init)).rejects.toMatchObject({ name: 'TypeError' });
    expect([waits, requests]).toEqual([[], []]);
  },
);

describe('after garbage collection', () => {
  test.each([
    ['the wait for an answer', false],
    ['the body', true],
  ])("a Request's signal still ends %s", async (_what, answers) => {
    let hasArrived = false;
    const { url } = await listen((_req, res) => {
      hasArrived = true;
      if (answers) res.write('a');
    });
    const controller = new AbortController();
    const reading = createClient({ baseUrl: url })
      .fetch(new Request(url, { signal: controller.signal }))
      .then((response) => response.text());
    await until(() => hasArrived);
    await collectGarbage();
    controller.abort();
    await expect(reading).rejects.toMatchObject({ name: 'AbortError' });
  });

  test.each([200, 429])('the body of a %d can still be read', async (status) => {
    const { url } = await listen((_req, res) =>
      res.writeHead(status, { 'Content-Length': 1 }).end('a'),
    );
    const response = await createClient({ baseUrl: url, retries: 0 }).fetch('/');
    await collectGarbage();
    expect(await response.text()).toBe('a');
  });
});
