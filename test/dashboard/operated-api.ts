import express from 'express';
import { memoryStore, quotagate } from 'quotagate';
import { dashboard } from 'quotagate/dashboard';
import { byKey, clockAt, later, listen, showError } from '../support/http';

/** A memory store that looks remote. While `isDown`, every call fails. */
export function remoteStore() {
  const inner: any = memoryStore();
  const store: any = { isDown: false, algorithms: inner.algorithms };
  const check = () => {
    if (store.isDown) throw new Error('down');
  };
  const methods = ['charge', 'refund', 'read', 'reset', 'inspect'];
  for (const method of [...methods, 'readOverrides', 'writeOverride']) {
    store[method] = async (...args) => (check(), inner[method](...args));
  }
  store.list = async function* (...args) {
    check();
    yield* inner.list(...args);
  };
  return store;
}

export const callerOf = (key) => ({ headers: { 'x-key': encodeURIComponent(key) } });

/** A gate in front of `/api`, and its dashboard at `/admin`. The role is in a cookie. */
export async function start({
  framework = express,
  before = [],
  mount = '/admin',
  caller = undefined,
  clock = clockAt('2027-03-10T12:00:00Z'),
  ...more
}: any = {}) {
  jest.spyOn(Date, 'now').mockImplementation(clock.now);
  const key = byKey;
  const gate: any = quotagate({
    name: 'shop',
    store: memoryStore(),
    now: clock.now,
    overrides: true,
    limits: {
      rate: { limit: 5, per: 'minute', key },
      tokens: { limit: 1000, overage: 500, per: 'month', keep: '400d', unit: 'tokens', key },
    },
    buckets: { api: ['rate', 'tokens'], job: ['tokens'] },
    bucket: 'api',
    ...more,
  });
  later(() => gate.close({ timeoutMs: 1 }).catch(() => {}));
  const authorize = async (req) => /role=(\w+)/.exec(req.headers.cookie)?.[1] as any;
  const app = framework();
  app.set?.('trust proxy', 1);
  for (const middleware of before) app.use(middleware);
  app.use(mount, dashboard(gate, { authorize, caller }));
  app.use('/api', gate.ceiling({ name: 'flood', limit: 1000, per: 'minute' }));
  app.use('/api', gate);
  app.use('/api', (_req, res) => res.end());
  app.use(showError);
  const api = await listen(app);

  const urlOf = (query) => `${mount}?${new URLSearchParams(query)}`;
  const get = (query = {}, role = 'write') => api.get(urlOf(query)).set('Cookie', `role=${role}`);
  const post = (query, fields = {}, headers: object = { 'Sec-Fetch-Site': 'same-origin' }) =>
    api
      .post(urlOf(query))
      .set({ Cookie: 'role=write', ...headers })
      .type('form')
      .send({ id: `${clock.ms}-${Math.random()}`, seen: '[]', ...fields });
  /** Sends a form as a browser does, and gives the words of the page that follows. */
  async function send({ query, fields }, typed = {}) {
    const response = await post(query, { ...fields, ...typed });
    if (response.status !== 303) return textOf(response);
    const cookie = response.headers['set-cookie'][0].split(';')[0];
    return textOf(await get(response.headers.location.slice(1), `write; ${cookie}`));
  }
  const form = async (query) => formIn(await get(query));
  return {
    ...{ api, gate, clock, get, post, form, send },
    submit: async (query, typed = {}) => send(await form(query), typed),
    call: (key) => api.get('/api').set(callerOf(key).headers),
    spend: (key, tokens) => gate.charge(callerOf(key), { bucket: 'job', cost: { tokens } }),
    usage: (key) => gate.usage(callerOf(key)),
    read: async (query = {}) => textOf(await get(query)),
  };
}

const unescaped = (text) => text.replace(/&#(\d+);/g, (_, code) => String.fromCharCode(code));

/** The words of a page, with single spaces between them. */
export function textOf({ text }) {
  const words = text.replace(/<\/?bdi[^>]*>/g, '').replace(/<head>[^]*<\/head>|<[^>]*>/g, ' ');
  return unescaped(words).replace(/\s+/g, ' ');
}

/** The first form of a page that changes something: its address, and the values that it holds. */
function formIn({ text }) {
  const [markup, action] = /<form method="post" action="\?([^"]*)"[^]*?<\/form>/.exec(text);
  const inputs = markup.matchAll(/<input[^>]*name="(\w+)"[^>]*value="([^"]*)"/g);
  const selects = markup.matchAll(
    /<select[^>]*name="(\w+)"(?:(?!<\/select)[^])*?value="([^"]*)" selected/g,
  );
  const fields = [...inputs, ...selects].map(([, name, value]) => [name, unescaped(value)]);
  return { query: unescaped(action), fields: Object.fromEntries(fields) };
}
