import express from 'express';
import { memoryStore, quotagate } from 'quotagate';
import { figures, gateInMemory } from '../support/full-stores';
import { clockAt, later, listen, showError, statuses, until } from '../support/http';
import { runRecipe } from '../support/recipes';

// The guides open a SQLite file by its name, which Node 20 cannot do.
jest.mock('quotagate/sqlite', () => ({
  sqliteStore() {
    const { DatabaseSync } = jest.requireActual('@photostructure/sqlite');
    return jest.requireActual('quotagate/sqlite').sqliteStore(new DatabaseSync(':memory:'));
  },
}));

/** An app in which `X-Key: ann.1` is key 1 of the account ann. */
async function start() {
  const clock = clockAt('2027-02-10T12:00:00Z');
  jest.spyOn(Date, 'now').mockImplementation(clock.now);
  const customer = {
    id: 'ann',
    plan: 'pro',
    since: new Date('2027-01-20'),
    packs: [],
    creditsBought: 6,
  };
  const app = express().use(express.json(), (req: any, _res, next) => {
    const id = req.get('X-Key');
    Object.assign(req, { customer, apiKey: { id }, account: { id: id.split('.')[0] } });
    next();
  });
  const api = await listen(app);
  const post = (path, body = {}, key = 'ann.1') => api.post(path).set('X-Key', key).send(body);
  return { app, clock, customer, post };
}

describe('the metering guide', () => {
  async function startGuide() {
    const started = await start();
    const { app } = started;
    const authenticate = (_req, _res, next) => next();
    const run = (heading, scope, result?) => runRecipe('metering.md', heading, scope, result);
    const gate = await run('1. Define what is sold', { app, authenticate }, 'gate');
    later(() => gate.close());
    async function* generate(prompt) {
      if (prompt === 'fail') throw new Error('the model failed');
      yield* prompt;
    }
    await run('2. Reserve, then settle', { app, gate, generate });
    const tokens = async () => (await gate.usage({ customer: started.customer })).tokens;
    return { ...started, gate, run, tokens };
  }

  test('a chat pays for what it made, and a failed one for nothing', async () => {
    const { app, post, tokens } = await startGuide();
    app.use(showError);
    await post('/chat', { prompt: 'abc', max_tokens: 4000 }).expect(200);
    await post('/chat', { prompt: 'fail', max_tokens: 4000 }).expect(500);
    await until(async () => (await tokens()).remaining === 4_999_997);
    expect((await tokens()).used).toBe(3);
  });

  test('images spend the allowance, then grants, and then bought credits', async () => {
    const { app, post, customer } = await start();
    const gate = await runRecipe('metering.md', '5. Sell credits', { app }, 'gate');
    later(() => gate.close());
    customer.packs = [{ id: 'launch', amount: 1, expires: '2027-03-01T00:00:00Z' }];
    await statuses(3, () => post('/images'));
    expect(await figures(gate, { customer })).toEqual({ allowance: 10, packs: 1, bought: 1 });
    await post('/images').expect(200);
    expect((await post('/images').expect(429)).body.remaining).toBe(1);
  });

  test('overage is billed once, six hours after its period, whatever the plan is by then', async () => {
    const { gate, run, clock, customer } = await startGuide();
    await (
      await gate.charge({ customer }, { bucket: 'chat', cost: { tokens: 5_002_500 } })
    ).release();
    customer.plan = 'free';
    const billed = [];
    const addToInvoice = (...line) => billed.push([new Date(clock.ms).toISOString(), ...line]);
    const billOverage = await run('6. Invoice', { gate, addToInvoice }, 'billOverage');
    let lastRun;
    for (const time of ['02-20T05:59', '02-20T06:00', '02-20T06:01', '04-01T00:00']) {
      clock.set(`2027-${time}:00Z`);
      lastRun = await billOverage(lastRun);
    }
    expect(billed).toEqual([['2027-02-20T06:00:00.000Z', 'ann', '2027-02-20T00:00:00Z', 3]]);
  });

  test('an upgrade and a downgrade give the figures in the text', async () => {
    const tokens = { limit: (req) => req.limit, overage: Infinity, per: 'month' };
    const { gate } = gateInMemory({ key: (req) => req.id, limits: { tokens } });
    const overageAfter = async (id, limit, cost) =>
      (await gate.charge({ id, limit }, { cost })).usage.tokens.overage;
    expect(await overageAfter('up', 100, 150)).toBe(50);
    expect(await overageAfter('up', 1000, 900)).toBe(50);
    expect(await overageAfter('up', 1000, 1)).toBe(51);
    expect(await overageAfter('down', 1000, 400)).toBe(0);
    expect(await overageAfter('down', 100, 1)).toBe(1);
  });
});

test('a job that is delivered again after a crash is finished, and charged once', async () => {
  await start();
  const importRows = jest.fn().mockRejectedValueOnce(new Error('crash'));
  const scope = { importRows, retryIn: (seconds) => seconds };
  const [gate, deliver] = await runRecipe(
    'jobs.md',
    'A redelivered job',
    scope,
    '[gate, onDelivery]',
  );
  const [account, rows] = [{ id: 'ann' }, Array(7000)];
  await expect(deliver('job-1', account, rows)).rejects.toThrow('crash');
  await deliver('job-1', account, rows);
  expect(await deliver('job-2', account, rows)).toBe(43_200);
  expect(importRows).toHaveBeenCalledTimes(2);
  expect(await figures(gate, { account })).toEqual({ rows: 7000 });
});

describe('the billing recipes', () => {
  const run = (heading, scope, result) => runRecipe('billing-recipes.md', heading, scope, result);

  test('a 5xx is free, but still counts against the rate', async () => {
    const { app, post } = await start();
    const gate = await run('A free 5xx', { app }, 'gate');
    app.post('/:status', (req, res) => res.sendStatus(Number(req.params.status)));
    for (const status of [200, 404, 500, 503]) await post(`/${status}`).expect(status);
    const usage = await gate.usage({ account: { id: 'ann' } });
    expect(usage).toMatchObject({ calls: { used: 2 }, rate: { used: 4 } });
  });

  test('a retry gets 409 while the first runs, then its answer, and runs again only after a 5xx', async () => {
    const { app, post } = await start();
    const answers = new Map();
    let finish;
    const placeOrder = jest
      .fn()
      .mockRejectedValueOnce(new Error('the database is down'))
      .mockImplementationOnce(() => new Promise((resolve) => (finish = resolve)))
      .mockResolvedValue({ order: 2 });
    const scope = {
      ...{ app, placeOrder },
      saveAnswer: (account, id, answer) => answers.set(`${account} ${id}`, answer),
      findAnswer: (account, id) => answers.get(`${account} ${id}`),
    };
    const gate = await run('One charge for a retried request', scope, 'gate');
    app.use(showError);
    const order = (key?) => post('/orders', {}, key).set('Idempotency-Key', 'a');
    await order().expect(500);
    const running = order().then(({ body }) => body);
    await until(() => finish);
    expect((await order().expect(409)).body.error).toBe('duplicate_request');
    finish({ order: 1 });
    await order().expect(200, await running);
    await order('bob.1').expect(200, { order: 2 });
    expect(await figures(gate, { account: { id: 'ann' } })).toEqual({ orders: 1 });
  });

  test('what is left of a month rolls over once, is spent after the next allowance, and expires', async () => {
    const { app, post, clock, customer } = await start();
    const gate = await runRecipe('metering.md', '5. Sell credits', { app }, 'gate');
    later(() => gate.close());
    function saveGrant(_customerId, grant) {
      if (!customer.packs.some(({ id }) => id === grant.id)) customer.packs.push(grant);
    }
    const rollOver = await run('Rollover', { gate, saveGrant }, 'rollOver');
    const left = () => figures(gate, { customer }, 'remaining');
    await post('/images');
    clock.set('2027-03-01T06:00:00Z');
    for (let i = 0; i < 2; i++) await rollOver(customer, new Date('2027-02-15'));
    await statuses(3, () => post('/images'));
    expect(await left()).toEqual({ allowance: 0, packs: 4, bought: 6 });
    clock.set('2027-05-01T06:00:00Z');
    await rollOver(customer, new Date('2027-03-15'));
    await rollOver(customer, new Date('2027-04-15'));
    expect(customer.packs.map(({ amount }) => amount)).toEqual([6, 10]);
    clock.set('2027-05-30T00:00:00Z');
    expect(await left()).toEqual({ allowance: 10, packs: 10, bought: 6 });
  });

  test("a key is held to its cap, and all keys to the account's limit", async () => {
    const { app, post } = await start();
    await run('A cap for each key inside an account', { app }, 'gate');
    app.use((_req, res) => res.json({}));
    const refusedBy = [];
    for (const key of [1, 1, 2, 3]) {
      refusedBy.push((await post('/jobs', { tokens: 350_000 }, `ann.${key}`)).body.limit_name);
    }
    expect(refusedBy).toEqual([undefined, 'perKey', undefined, 'tokens']);
  });

  test('a run that is repeated after a lost reply bills each day once', async () => {
    const { clock } = await start();
    const key = (req) => req.id;
    const gate = quotagate({
      name: 'api',
      store: memoryStore(),
      limits: {
        tokens: { limit: 1000, per: 'month', unit: 'tokens', key },
        daily: { limit: Infinity, per: 'day', keep: '35d', unit: 'tokens', key },
      },
    });
    for (const tokens of [10, 200]) {
      for (const id of ['ann', 'bob']) await gate.charge({ id } as any, { cost: { tokens } });
      clock.advance(86_400_000);
    }
    const billed = new Map();
    let calls = 0;
    async function sendUsage({ id, customer, tokens }) {
      if (!billed.has(id)) billed.set(id, `${customer} ${tokens}`);
      if (++calls === 1) throw new Error('the reply was lost');
    }
    const sendDays = await run(
      'Sending usage to a billing service',
      { gate, sendUsage },
      'sendDays',
    );
    const sendDay = (day) => sendDays(`2027-02-${day}T00:00:00Z`, `2027-02-${day + 1}T00:00:00Z`);
    await expect(sendDay(10)).rejects.toThrow('lost');
    for (const day of [10, 11, 11]) await sendDay(day);
    expect([...billed.values()].sort()).toEqual(['ann 10', 'ann 200', 'bob 10', 'bob 200']);
  });

  test("an account's calls are tallied by day and by route", async () => {
    const { app, post, clock } = await start();
    const createPage = (_req, res) => res.end();
    const scope = { app, createPage };
    const [gate, callsOn] = await run('Usage by day and by endpoint', scope, '[gate, callsOn]');
    later(() => gate.close());
    app.post('/search', gate, createPage);
    for (const path of ['/pages/1', '/pages/2', '/search']) await post(path).expect(200);
    await post('/search', {}, 'anna.1').expect(200);
    clock.advance(86_400_000);
    await post('/search');
    expect(await callsOn('2027-02-10', 'ann')).toEqual({ 'POST /pages/:id': 2, 'POST /search': 1 });
    expect(await callsOn('2027-02-11', 'ann')).toEqual({ 'POST /search': 1 });
  });
});
