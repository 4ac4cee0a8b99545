import { memoryStore } from 'quotagate';
import { createCompletionsApi } from '../../docs/examples/completions/completions-api';
import { sampleCustomers } from '../../docs/examples/completions/customers';
import { remoteStore } from '../dashboard/operated-api';
import { clockAt, listen, rawRequest, statuses, tally, until } from '../support/http';

/** Says "la" as often as it may. After two, it waits while the prompt is "wait", or fails for "fail". */
function scriptedModel() {
  let resume;
  const resumed = new Promise((resolve) => (resume = resolve));
  async function* model({ prompt, max_tokens }) {
    for (let i = 0; i < (prompt === 'short' ? 2 : max_tokens); i++) {
      if (i === 2 && prompt === 'wait') await resumed;
      if (i === 2 && prompt === 'fail') throw new Error('the model failed');
      yield 'la';
    }
  }
  return { model, resume };
}

async function start(more = {}) {
  const clock = clockAt('2027-02-10T12:00:00Z');
  const customers = sampleCustomers(clock.ms);
  const { model, resume } = scriptedModel();
  const options = { now: clock.now, customers: Object.values(customers), model, ...more };
  const { app, gate, finishWork } = createCompletionsApi({ store: memoryStore(), ...options });
  const api = await listen(app);
  const get = (id, path) => api.get(path).set('X-Api-Key', `${id}-key`);
  const post = (id, path, body) => api.post(path).set('X-Api-Key', `${id}-key`).send(body);
  return {
    ...{ api, gate, clock, customers, resume, finishWork, get, post },
    complete: (id, prompt, max_tokens) => post(id, '/v1/completions', { prompt, max_tokens }),
    usage: (id) => gate.usage({ customer: customers[id] }),
    spend: (id, tokens) =>
      gate.charge({ customer: customers[id] }, { bucket: 'batch', cost: { tokens } }),
  };
}

test('a stream reserves its most, and pays for what it took', async () => {
  const { complete, usage } = await start({ model: undefined });
  await complete('nobody', 'one two', 500).expect(401);
  await complete('free', 'one two', 0).expect(422);
  await complete('free', 'one two', 500)
    .expect('X-RateLimit-Remaining', '59')
    .expect('X-RateLimit-Remaining-Tokens', '9498')
    .expect('X-Quota-Used-Tokens', '0')
    .expect('X-Quota-Reset-Tokens', '2027-02-15T18:00:00Z')
    .expect('data: {"token":"two"}\n\ndata: {"token":"one"}\n\ndata: {"tokens":4}\n\n');
  expect(await usage('free')).toMatchObject({ tokens: { used: 4 }, tokenRate: { used: 4 } });
});

test('a second stream is refused, and a cancelled one frees its slot and pays for what was sent', async () => {
  const { api, complete, usage, resume, finishWork } = await start();
  const body = JSON.stringify({ prompt: 'wait', max_tokens: 500 });
  const raw = await rawRequest(api, 'POST /v1/completions', {
    'X-Api-Key': 'free-key',
    'Content-Type': 'application/json',
    'Content-Length': body.length,
  });
  raw.socket.write(body);
  await until(() => raw.received.includes('"la"'));
  expect((await complete('free', 'short', 9).expect(429)).body.error).toBe('too_many_concurrent');
  raw.socket.destroy();
  await until(async () => (await usage('free')).streams.used === 0);
  setImmediate(resume);
  await finishWork();
  expect((await usage('free')).tokens.used).toBe(3);
});

test('when the model fails, a stream pays for what was sent, and a batch for nothing', async () => {
  jest.spyOn(console, 'error').mockImplementation(() => {});
  const { complete, post, get, usage, finishWork } = await start();
  await expect(complete('free', 'fail', 500)).rejects.toThrow();
  await post('free', '/v1/batch', [{ prompt: 'fail', max_tokens: 500 }]).expect(202);
  await finishWork();
  await get('free', '/v1/batch').expect({
    status: 'stopped',
    answers: [],
    error: 'internal_error',
  });
  expect(await usage('free')).toMatchObject({ tokens: { used: 3 }, streams: { used: 0 } });
});

test('tokens a minute come back evenly', async () => {
  const { complete, clock } = await start();
  await complete('free', 'long', 3999).expect(200);
  await complete('free', 'long', 3999).expect(200);
  const refused = await complete('free', 'long', 3999).expect(429).expect('Retry-After', '12');
  expect(refused.body.limit_name).toBe('tokenRate');
  clock.advance(12_000);
  await complete('free', 'long', 3999).expect(200);
});

test("a batch spends the month's quota, and stops where that ends", async () => {
  const { post, get, complete, spend, resume, finishWork, clock } = await start();
  await get('free', '/v1/batch').expect(404);
  await spend('free', 49_900);
  const batch = ['wait', 'short', 'long'].map((prompt, i) => ({ prompt, max_tokens: 3 + 45 * i }));
  await post('free', '/v1/batch', batch).expect(202);
  await post('free', '/v1/batch', batch).expect(409);
  resume();
  await finishWork();
  await get('free', '/v1/batch').expect({
    status: 'stopped',
    answers: ['la la la', 'la la'],
    error: 'monthly_quota_exceeded',
  });
  expect((await complete('free', 'long', 93).expect(429)).body).toMatchObject({ used: 49_907 });
  clock.set('2027-02-15T18:00:00Z');
  await complete('free', 'long', 93).expect(200);
});

test("images spend the month's credits, and then bought ones, which only buying brings back", async () => {
  const { post, usage, customers, clock } = await start();
  customers.free.promotions = [];
  const draw = () => post('free', '/v1/images', { prompt: 'a cat' });
  expect(tally(await statuses(3, draw))).toEqual({ 200: 2, 429: 1 });
  expect(await usage('free')).toMatchObject({ credits: { used: 6 }, boughtCredits: { used: 2 } });
  clock.set('2029-01-01T00:00:00Z');
  expect(await statuses(3, draw)).toEqual([200, 200, 429]);
  customers.free.creditsBought += 4;
  await draw().expect(200);
  expect(await usage('free')).toMatchObject({ boughtCredits: { used: 8 }, tokens: { used: 0 } });
});

test('a promotion is spent before bought credits, and takes none of them when it expires', async () => {
  const { post, usage, clock } = await start();
  const draw = () => post('free', '/v1/images', { prompt: 'a cat' });
  const left = async () => {
    const { credits, promotions, boughtCredits } = await usage('free');
    return [credits, promotions, boughtCredits].map(({ remaining }) => remaining);
  };
  await statuses(2, draw);
  expect(await left()).toEqual([0, 2, 4]);
  clock.set('2027-03-01T00:00:00Z');
  expect(await left()).toEqual([6, 0, 4]);
  expect(await statuses(3, draw)).toEqual([200, 200, 429]);
});

test('a request that is retried with its Idempotency-Key is run and charged once', async () => {
  const { complete, post, usage } = await start();
  const retry = (id) => complete(id, 'short', 9).set('Idempotency-Key', 'a');
  expect(await statuses(3, (i) => retry(['pro', 'pro', 'free'][i]))).toEqual([200, 409, 200]);
  const draw = () => post('pro', '/v1/images', { prompt: 'a cat' }).set('Idempotency-Key', 'b');
  expect(await statuses(2, draw)).toEqual([200, 409]);
  expect(await usage('pro')).toMatchObject({ tokens: { used: 3 }, credits: { used: 4 } });
});

test("the invoice has last month's overage on last month's plan, on any day of this one", async () => {
  const { spend, complete, get, customers, clock } = await start();
  await spend('pro', 1_250_000);
  await complete('pro', 'short', 500).expect(200);
  clock.set('2027-02-28T14:30:00Z');
  await spend('pro', 777);
  customers.pro.formerPlans.push({ plan: 'pro', untilMs: clock.ms });
  customers.pro.plan = 'free';
  for (const time of ['2027-02-28T14:30:00Z', '2027-03-30T00:00:00Z', '2027-03-31T14:29:59Z']) {
    clock.set(time);
    expect((await get('pro', '/v1/invoice')).body).toMatchObject({
      plan: 'pro',
      until: '2027-02-28T14:30:00Z',
      tokens: { used: 1_250_003, overage: 250_003 },
      cents: 2251,
    });
  }
  clock.advance(1000);
  const { body } = await get('pro', '/v1/invoice');
  expect(body).toMatchObject({ plan: 'free', tokens: { used: 777, overage: 0 }, cents: 0 });
});

test('there is no invoice while the store is down', async () => {
  const store = Object.assign(remoteStore(), { isDown: true });
  const { api, get, gate } = await start({ store });
  gate.on('storeDown', () => {});
  await get('pro', '/v1/invoice').expect(503, { error: 'usage_unavailable' });
  await api.get('/invoices').expect(503, { error: 'usage_unavailable' });
});

test('it publishes its limits', async () => {
  const { api } = await start();
  await api.get('/limits').expect(/`streams`[^]*`credits`[^]*POST \/v1\/completions/);
});
