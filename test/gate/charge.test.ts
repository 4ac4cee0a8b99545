import { once } from 'node:events';
import { quotagate } from 'quotagate';
import { WebSocket } from 'ws';
import { describeEveryStore } from '../support/every-store';
import { clockAt, frameworks, later, listen, serve, tally, until } from '../support/http';
import { runRecipe } from '../support/recipes';
import { redisServer } from '../support/servers';
import { connect, describeRedis } from '../support/shared';

const { now } = clockAt('12:00:30');
const account = { id: 'acme', plan: 'free' };
const options = {
  plans: ['free', 'pro'],
  plan: (req) => req.account.plan,
  limits: {
    rate: { limit: 3, per: 'minute', key: (req) => req.account.id },
    daily: { limit: { free: 100, pro: 1000 }, per: 'day', key: (req) => req.account.id },
  },
  buckets: { api: ['rate', 'daily'], jobs: ['daily'] },
  bucket: 'api',
  requestId: () => 'id',
  now,
};
const job = (daily) => ({ bucket: 'jobs', cost: { daily } });
const authenticate = (req, _res, next) => ((req.account = account), next());

describeEveryStore((storeOptions) => {
  test('a job spends the counters of HTTP, and gets the refusal that HTTP would', async () => {
    const gate = quotagate({ ...options, ...(await storeOptions()) });
    const api = await serve(frameworks[0][1], authenticate, gate.route({ cost: { daily: 60 } }));
    await api.get('/').expect('X-Quota-Used', '60');
    const charge = await gate.charge({ account }, job(40));
    expect([charge.ok, charge.refusal, charge.usage]).toEqual([
      true,
      undefined,
      { daily: { limit: 100, used: 100, remaining: 0, reset: '2027-01-02T00:00:00Z' } },
    ]);

    const { body } = await api.get('/').expect(429);
    const refused = await gate.charge({ account }, job(60));
    expect([refused.ok, { ...refused.refusal }]).toEqual([false, { status: 429, ...body }]);
    await Promise.all([charge.refund(), charge.refund(), refused.refund()]);
    expect(await gate.usage({ account })).toMatchObject({ rate: { used: 1 }, daily: { used: 60 } });
  });

  test('racing jobs take no more than the quota', async () => {
    const gate = quotagate({ ...options, ...(await storeOptions()) });
    const charges = await Promise.all(
      Array.from({ length: 60 }, () => gate.charge({ account }, job(5))),
    );
    expect(tally(charges.map(({ ok }) => ok))).toEqual({ true: 20, false: 40 });
    expect((await gate.usage({ account })).daily.used).toBe(100);
  });
});

test("bucket and cost default to the gate's, and skip is for requests alone", async () => {
  const gate = quotagate({ ...options, cost: { daily: (req) => req.body.n }, skip: () => true });
  const { usage } = await gate.charge({ account, body: { n: 7 } });
  expect(usage).toMatchObject({ rate: { used: 1 }, daily: { used: 7 } });
});

test('events and message get the object as req', async () => {
  const gate = quotagate({ ...options, message: (_refusal, req) => `Sorry, ${req.account.id}` });
  const events = [];
  const caller = { account };
  for (const name of ['threshold', 'refused', 'decided']) {
    gate.on(name, ({ req, percent, outcome, limit }) =>
      events.push([name, req === caller, limit, percent ?? outcome]),
    );
  }
  await gate.charge(caller, job(90));
  expect((await gate.charge(caller, job(90))).refusal.message).toBe('Sorry, acme');
  expect(events).toEqual([
    ['threshold', true, 'daily', 80],
    ['decided', true, 'daily', 'admitted'],
    ['decided', true, 'daily', 'refused'],
    ['refused', true, 'daily', undefined],
  ]);
});

test.each([
  [{ account: { plan: 'free' } }, undefined, 'QUOTAGATE_NO_KEY'],
  [{ account: { id: 'a', plan: 'gold' } }, undefined, 'QUOTAGATE_UNKNOWN_PLAN'],
  [{ account }, { cost: () => 0.5 }, 'QUOTAGATE_BAD_COST'],
  [{ account }, { cost: { dayly: 1 } }, 'QUOTAGATE_BAD_OPTION'],
  [{ account }, { bucket: 'job' }, 'QUOTAGATE_BAD_OPTION'],
  [{ account }, { costs: 1 }, 'QUOTAGATE_BAD_OPTION'],
  ['acme', undefined, 'QUOTAGATE_BAD_OPTION'],
])('charging %j with %p rejects, and charges nothing', async (caller, settings, code) => {
  const gate = quotagate(options);
  await expect(gate.charge(caller, settings)).rejects.toMatchObject({ code });
  expect((await gate.usage({ account })).daily.used).toBe(0);
});

test('a limit by address takes ip, and is left out of the usage of a caller without one', async () => {
  const gate = quotagate({
    ...options,
    limits: { ...options.limits, rate: { limit: 3, per: 'minute' } },
  });
  await expect(gate.charge({ account })).rejects.toMatchObject({ code: 'QUOTAGATE_NO_ADDRESS' });
  await gate.charge({ account, ip: '::ffff:203.0.113.7' });
  expect(Object.keys(await gate.usage({ account }))).toEqual(['daily']);
  expect((await gate.usage({ account, ip: '203.0.113.7' })).rate.used).toBe(1);
});

test("the guide's job settles what it did, is refunded if it fails, and frees its slot", async () => {
  jest.spyOn(Date, 'now').mockImplementation(now);
  const importRows = async ([first]) => (first === 'bad' ? JSON.parse('{') : 6000);
  const scope = { importRows, retryIn: (seconds) => seconds };
  const [gate, runImport] = await runRecipe('jobs.md', 'A job', scope, '[gate, runImport]');
  await expect(runImport(account, ['bad'])).rejects.toThrow(/JSON/);
  await runImport(account, Array(7000));
  expect(await runImport(account, Array(7000))).toBe(43_170);
  expect(await gate.usage({ account })).toMatchObject({
    rows: { used: 6000 },
    imports: { used: 0 },
  });
});

test("a socket's messages are charged one by one", async () => {
  const gate = quotagate(options);
  const api = await listen(() => {});
  await runRecipe('jobs.md', 'A WebSocket', {
    gate,
    server: api.server,
    accountOf: () => account,
    answer: () => '{}',
  });
  const client = new WebSocket(api.url.replace('http', 'ws'));
  later(() => client.terminate());
  await once(client, 'open');
  const answers = [];
  client.on('message', (text) => answers.push(JSON.parse(text).error ?? 'served'));
  for (let i = 0; i < 4; i++) client.send('hello');
  await until(() => answers.length === 4);
  expect(tally(answers)).toEqual({ served: 3, rate_limited: 1 });
});

describeRedis('through an outage', () => {
  test.each([
    ['local', [true, false], 90],
    ['allow', [true, true], 50],
    ['deny', [false, false], 50],
  ])("jobs follow whenStoreFails: '%s'", async (whenStoreFails, admitted, stored) => {
    const server = await (await redisServer()).start();
    later(() => server.stop());
    const { store } = await connect('ioredis', server.port);
    const gate = quotagate({ ...options, name: 'api', store, whenStoreFails }).on(
      'storeDown',
      () => {},
    );
    await gate.charge({ account }, job(50));
    const undone = await gate.charge({ account }, job(30));

    server.freeze();
    await undone.refund();
    const charges = [
      await gate.charge({ account }, job(40)),
      await gate.charge({ account }, job(40)),
    ];
    expect([gate.isStoreDown, ...charges.map(({ ok }) => ok)]).toEqual([true, ...admitted]);
    if (whenStoreFails === 'deny') {
      expect(charges[0].refusal).toMatchObject({ status: 503, retry_after_sec: 1 });
    }
    server.thaw();
    await until(() => !gate.isStoreDown);
    const other = quotagate({ ...options, name: 'api', store, storeTimeoutMs: 20_000 });
    await until(async () => (await other.usage({ account })).daily.used === stored);
  });
});
