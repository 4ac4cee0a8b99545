import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { DatabaseSync } from '@photostructure/sqlite';
import { sqliteStore } from 'quotagate/sqlite';
import { createCompletionsApi } from '../../docs/examples/completions/completions-api';
import { sampleCustomers } from '../../docs/examples/completions/customers';
import { clockAt, later, listen } from '../support/http';

/** On 20 February. The month of `pro` ends on the 28th, and that of `free` on 15 March. */
async function start(file = ':memory:') {
  const clock = clockAt('2027-02-20T12:00:00Z');
  const { free, pro } = sampleCustomers(clock.ms);
  const customers = [free, pro];
  const database = new DatabaseSync(file);
  const { app, gate } = createCompletionsApi({
    store: sqliteStore(database),
    now: clock.now,
    customers,
  });
  later(() => gate.close().then(() => database.close()));
  const api = await listen(app);
  return {
    ...{ api, gate, clock, customers, free, pro },
    spend: (customer, tokens) => gate.charge({ customer }, { bucket: 'batch', cost: { tokens } }),
    changePlan(customer, plan) {
      customer.formerPlans.push({ plan: customer.plan, untilMs: clock.ms });
      customer.plan = plan;
    },
    /** The invoices of the run in that month, by customer. */
    async run(month) {
      clock.set(`${month}-01T06:00:00Z`);
      const { body } = await api.get('/invoices').expect(200);
      const invoices = Object.fromEntries(body.map((invoice) => [invoice.customer, invoice]));
      expect(Object.keys(invoices)).toHaveLength(body.length);
      return invoices;
    },
  };
}

test('each run bills every customer, with usage or without, for the month after the last', async () => {
  const { spend, run, pro } = await start();
  await spend(pro, 1_250_001);
  const march = await run('2027-03');
  expect(march.free).toMatchObject({ until: '2027-02-15T18:00:00Z', cents: 0 });
  expect(march.pro).toEqual({
    customer: 'pro',
    from: '2027-01-31T14:30:00Z',
    until: '2027-02-28T14:30:00Z',
    plan: 'pro',
    tokens: { used: 1_250_001, overage: 250_001 },
    cents: 2251,
  });
  let { until } = march.pro;
  for (const month of ['2027-04', '2027-05', '2027-06']) {
    const invoice = (await run(month)).pro;
    expect(invoice).toMatchObject({ from: until, tokens: { used: 0 }, cents: 2000 });
    until = invoice.until;
  }
});

test('a customer whose anchor has moved gets an invoice for each period', async () => {
  const { api, clock, spend, pro } = await start();
  await spend(pro, 5);
  pro.subscribedAt = '2027-01-25T00:00:00Z';
  await spend(pro, 7);
  clock.set('2027-03-01T06:00:00Z');
  const { body } = await api.get('/invoices').expect(200);
  expect(body.map(({ tokens }) => tokens.used).sort()).toEqual([0, 5, 7]);
});

test('an upgrade pays the higher fee, and gets its allowance for the whole month', async () => {
  const { spend, changePlan, run, free } = await start();
  await spend(free, 50_000);
  changePlan(free, 'pro');
  await spend(free, 960_000);
  expect((await run('2027-03')).free).toMatchObject({ plan: 'free', cents: 0 });
  const invoice = (await run('2027-04')).free;
  expect(invoice).toMatchObject({ plan: 'pro', tokens: { overage: 10_000 }, cents: 2010 });
});

test('a downgrade pays the fee of the plan that was used, and no overage', async () => {
  const { api, spend, changePlan, run, pro } = await start();
  await spend(pro, 900_000);
  changePlan(pro, 'free');
  const invoice = (await run('2027-03')).pro;
  expect(invoice).toMatchObject({
    plan: 'pro',
    tokens: { used: 900_000, overage: 0 },
    cents: 2000,
  });
  await api.get('/v1/invoice').set('X-Api-Key', 'pro-key').expect(invoice);
  expect((await run('2027-04')).pro).toMatchObject({ plan: 'free', cents: 0 });
});

test('a bonus that has ended leaves no overage', async () => {
  const { gate, spend, run, pro } = await start();
  await gate.override('tokens', 'pro', { add: 100_000, for: 'day' });
  await spend(pro, 1_090_000);
  expect((await run('2027-03')).pro).toMatchObject({ tokens: { overage: 0 }, cents: 2000 });
});

test('a dispute corrects the last invoice once, and leaves the running month alone', async () => {
  const { api, gate, spend, run, pro } = await start();
  await spend(pro, 1_250_000);
  expect((await run('2027-03')).pro.cents).toBe(2250);
  await spend(pro, 70_000);
  const correct = (id, waive) =>
    api.post(`/invoices/${id}/corrections`).send({ dispute: 'dispute-88', waive });
  await correct('pro', -5).expect(422);
  await correct('nobody', 5).expect(404);
  await correct('pro', 5).set('Host', 'elsewhere.test').expect(403);
  const { body } = await correct('pro', 50_000).expect(200);
  expect(body).toMatchObject({ tokens: { used: 1_200_000, overage: 200_000 }, cents: 2200 });
  await correct('pro', 50_000).expect(200, body);
  expect((await run('2027-03')).pro).toEqual(body);
  expect((await gate.usage({ customer: pro })).tokens.used).toBe(70_000);
});

test('a new customer gets no invoice for the time before they joined', async () => {
  const { api, spend, run, pro } = await start();
  pro.subscribedAt = '2027-02-15T09:00:00Z';
  await spend(pro, 5);
  await api.get('/v1/invoice').set('X-Api-Key', 'pro-key').expect(404, { error: 'no_invoice_yet' });
  expect(Object.keys(await run('2027-03'))).toEqual(['free']);
  const first = (await run('2027-04')).pro;
  expect(first).toMatchObject({ from: pro.subscribedAt, tokens: { used: 5 }, cents: 2000 });
});

test('usage of an unknown customer stops the run, and is not passed over', async () => {
  jest.spyOn(console, 'error').mockImplementation(() => {});
  const { spend, run, pro } = await start();
  await spend({ ...pro, id: 'unknown' }, 5);
  await expect(run('2027-03')).rejects.toThrow(/500/);
});

test("the operator's pages answer only under a loopback name", async () => {
  const { api } = await start();
  for (const path of ['/invoices', '/dashboard']) {
    await api.get(path).expect(200);
    await api.get(path).set('Host', 'elsewhere.test').expect(403);
  }
});

test('a process that is killed in a stream bills what it settled, not what it reserved', async () => {
  const folder = mkdtempSync(join(tmpdir(), 'quotagate-'));
  later(() => rmSync(folder, { recursive: true }));
  const file = join(folder, 'usage.db');
  const { gate, clock, run, pro } = await start(file);
  const program = require.resolve('./stalled-completions');
  const child = spawn(
    process.execPath,
    [require.resolve('ts-node/dist/bin'), '--project', 'docs/examples/tsconfig.json', program],
    { env: { SQLITE_FILE: file, NOW_MS: String(clock.ms) } },
  );
  later(() => child.kill('SIGKILL'));
  const [port] = await once(child.stdout, 'data');
  const { body } = await fetch(`http://127.0.0.1:${Number(String(port))}/v1/completions`, {
    method: 'POST',
    headers: { 'X-Api-Key': 'pro-key', 'Content-Type': 'application/json' },
    body: JSON.stringify({ prompt: 'go', max_tokens: 3999 }),
  });
  const reader = body.pipeThrough(new TextDecoderStream()).getReader();
  for (let text = ''; text.split('"la"').length <= 250;) text += (await reader.read()).value;
  child.kill('SIGKILL');
  await once(child, 'exit');

  const tokens = async () => (await gate.usage({ customer: pro })).tokens;
  expect(await tokens()).toMatchObject({ used: 200, reserved: 3800 });
  clock.advance(31_000);
  expect(await tokens()).toMatchObject({ used: 200, remaining: 999_800 });
  expect((await run('2027-03')).pro.tokens.used).toBe(200);
});
