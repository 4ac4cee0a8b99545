import { createWorkspaceApi } from '../../docs/examples/workspace/workspace-api';
import { clockAt, listen, statuses, tally } from '../support/http';

async function start() {
  const clock = clockAt();
  const { app, assistantToken } = createWorkspaceApi({ now: clock.now });
  const api = await listen(app);
  const exchange = (id, secret = `${id}-secret`) =>
    api.post('/v1/token').send({ key_id: id, key_secret: secret });
  const bearer = (token) => (method, path) =>
    api[method](path).set('Authorization', `Bearer ${token}`);
  const as = async (id) => bearer((await exchange(id).expect(200)).body.token);
  return { api, clock, exchange, as, bearer, assistant: (id) => bearer(assistantToken(id)) };
}

test('a token lasts 15 minutes, and only exchanges that succeed are counted, by address', async () => {
  const { as, clock, exchange } = await start();
  const sync = await as('acme-sync');
  await exchange('lale-sync')
    .expect('X-RateLimit-Bucket', 'token')
    .expect('X-RateLimit-Remaining', '18');
  await exchange('lale-sync', 'wrong').expect(401).expect('X-RateLimit-Remaining', '18');
  expect(tally(await statuses(19, () => exchange('oren-sync')))).toEqual({ 200: 18, 429: 1 });
  clock.advance(899_999);
  await sync('get', '/v1/pages?page=1').expect(200);
  clock.advance(1);
  await sync('get', '/v1/pages').expect(401);
});

test("600 a minute are shared by a workspace's keys and assistants, and by no one else", async () => {
  const { as, assistant, clock } = await start();
  const callers = [await as('acme-sync'), await as('acme-reader'), assistant('acme')];
  expect(tally(await statuses(603, (i) => callers[i % 3]('get', '/v1/pages')))).toEqual({
    200: 600,
    429: 3,
  });
  await (
    await as('lale-sync')
  )('get', '/v1/pages')
    .expect('X-RateLimit-Remaining', '599')
    .expect('X-RateLimit-Bucket', 'user');
  clock.set('12:01:00');
  await callers[0]('get', '/v1/pages').expect(200);
});

test('two routes are counted by person and by connection', async () => {
  const { as } = await start();
  const callers = [await as('acme-sync'), await as('acme-import'), await as('acme-reader')];
  async function remaining(path) {
    const seen = [];
    for (const call of callers) {
      seen.push((await call('post', path).expect(200)).headers['x-ratelimit-remaining']);
    }
    return seen;
  }
  expect(await remaining('/v1/exports')).toEqual(['4', '3', '4']);
  expect(await remaining('/v1/sync')).toEqual(['29', '29', '29']);
  await callers[0]('get', '/v1/pages').expect('X-RateLimit-Remaining', '599');
});

test('refusals are free, but a missing feature counts', async () => {
  const { as, bearer } = await start();
  const [sync, reader] = [await as('acme-sync'), await as('acme-reader')];
  await bearer('forged.token')('get', '/v1/pages').expect(401);
  for (const [request, status, error] of [
    [reader('post', '/v1/pages').send({ title: 'a' }), 403, 'insufficient_scope'],
    [sync('post', '/v1/pages').type('json').send('{'), 400, 'invalid_json'],
    [sync('delete', '/v1/pages/1').send({ force: true }), 400, 'body_not_allowed'],
    [
      sync('post', '/v1/pages').send({ title: 'a', content: 'x'.repeat(65_536) }),
      413,
      'request_too_large',
    ],
    [sync('post', '/v1/media').send(Buffer.alloc(10 * 2 ** 20 + 1)), 413, 'payload_too_large'],
    [sync('get', `/v1/pages?q=${'x'.repeat(16_384)}`), 414, 'uri_too_long'],
    [sync('post', '/v1/pages').send({}), 422, 'validation_failed'],
  ] as any) {
    expect((await request.expect(status).expect('X-RateLimit-Remaining', '600')).body.error).toBe(
      error,
    );
  }
  await (
    await as('lale-sync')
  )('get', '/v1/analytics')
    .expect(403, { error: 'feature_not_available' })
    .expect('X-RateLimit-Remaining', '599');
});

test('pages are created and deleted, and uploads arrive whole', async () => {
  const sync = await (await start()).as('acme-sync');
  for (const body of [undefined, {}]) {
    const { id } = (await sync('post', '/v1/pages').send({ title: 'a' }).expect(201)).body;
    await sync('delete', `/v1/pages/${id}`).send(body).expect(204);
  }
  const { body } = await sync('post', '/v1/media')
    .send(Buffer.alloc(2 ** 20))
    .expect(201);
  expect(body.sha256).toBe('30e14955ebf1352266dc2ff8067e68104607e750abb9d3b36582b8af909fcb58');
});

test.each([
  ['acme-sync', 'body.title: is required'],
  ['lale-sync', 'Geçersiz alan: title.'],
  ['oren-sync', 'שדה לא תקין: title.'],
])('%s is answered in its language', async (id, message) => {
  const call = await (await start()).as(id);
  expect((await call('post', '/v1/pages').send({})).body.message).toBe(message);
});

test('five wrong secrets lock the key, however the path is spelt', async () => {
  const { api, exchange, clock } = await start();
  await api
    .post('/v1/token')
    .send({ key_id: ['acme-sync'], key_secret: 'a' })
    .expect(422);
  await statuses(5, () =>
    api.post('/V1/Token/').send({ key_id: 'acme-sync', key_secret: 'wrong' }).expect(401),
  );
  expect((await exchange('acme-sync').expect(429)).body).toMatchObject({
    error: 'api_key_locked',
    details: { retry_after_sec: 900 },
  });
  await exchange('acme-reader').expect(200);
  clock.advance(900_000);
  await exchange('acme-sync').expect(200);
});

test('twenty wrong secrets lock the address, though they are free', async () => {
  const { exchange } = await start();
  expect(tally(await statuses(20, (i) => exchange(`guess-${i}`)))).toEqual({ 401: 20 });
  const { body } = await exchange('acme-sync').expect(429).expect('X-RateLimit-Remaining', '20');
  expect(body.error).toBe('api_key_locked');
});

test('lists come as { items }, a page at a time', async () => {
  const sync = await (await start()).as('acme-sync');
  await statuses(51, (i) => sync('post', '/v1/pages').send({ title: `${i}` }));
  const bodyOf = async (method, path) => (await sync(method, path).expect(200)).body;
  const { items } = await bodyOf('post', '/v1/exports');
  expect(items).toHaveLength(51);
  expect(await bodyOf('get', '/v1/pages')).toEqual({ items: items.slice(0, 50) });
  expect(await bodyOf('get', '/v1/pages?page=2')).toEqual({ items: items.slice(50) });
  expect(await bodyOf('post', '/v1/sync')).toEqual({ items: items.map(({ id }) => id) });
  expect(await bodyOf('post', '/v1/sync?page=2')).toEqual({ items: [] });
});

test('every text has a maximum', async () => {
  const { as, exchange } = await start();
  const sync = await as('acme-sync');
  for (const [field, limit, request] of [
    ['key_id', 64, (text) => exchange(text, 'a')],
    ['key_secret', 256, (text) => exchange('a', text)],
    ['title', 80, (title) => sync('post', '/v1/pages').send({ title })],
    ['content', 60_000, (content) => sync('post', '/v1/pages').send({ title: 'a', content })],
    ['id', 64, (id) => sync('delete', `/v1/pages/${id}`)],
  ] as any) {
    expect((await request('x'.repeat(limit))).status).not.toBe(422);
    const { body } = await request('x'.repeat(limit + 1)).expect(422);
    expect(body.details).toMatchObject({ field, rule: 'maxLength', limit });
  }
});

test.each([
  ['get', '/limits', 200],
  ['get', '/v1/pages', 200],
  ['get', '/v1/analytics', 200],
  ['post', '/v1/exports', 200],
  ['post', '/v1/sync', 200],
  ['delete', '/v1/pages/1', 404],
])('%s %s takes only nothing or {}', async (method, path, status) => {
  const sync = await (await start()).as('acme-sync');
  await sync(method, path).expect(status);
  await sync(method, path).send({}).expect(status);
  for (const body of [{ a: 1 }, [], 'text']) {
    expect((await sync(method, path).send(body).expect(400)).body.error).toBe('body_not_allowed');
  }
});

test('it publishes its limits', async () => {
  await (
    await start()
  ).api
    .get('/limits')
    .expect('Content-Type', /markdown/)
    .expect(/`workspace` \| minute \| 600[^]*5 within 15 minutes/);
});
