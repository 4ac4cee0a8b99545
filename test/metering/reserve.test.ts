import { once } from 'node:events';
import express from 'express';
import { quotagate, refund, settle } from 'quotagate';
import { mapStore } from '../../docs/examples/map-store';
import { describeFullStores, figures, gateInMemory } from '../support/full-stores';
import { catchWarnings, frameworks, rawRequest, send, serve, until } from '../support/http';

const key = () => 'acme';
const tokens = { limit: 1000, per: 'month', unit: 'tokens', keep: '40d', key };
const reserving = (amount) => ({ reserve: { tokens: amount } });
const standing = async (gate) => {
  const { used, reserved, remaining } = (await gate.usage({})).tokens;
  return [used, reserved, remaining];
};

describeFullStores((open) => {
  test('a hold takes room and is no usage; settling moves it into usage', async () => {
    const { gate } = await open({ limits: { tokens } });
    const charge = await gate.charge({}, reserving(600));
    expect(charge.usage.tokens).toMatchObject({ used: 0, reserved: 600, remaining: 400 });
    await charge.settle({ tokens: 100 });
    expect(await standing(gate)).toEqual([100, 500, 400]);
    await charge.settle({ tokens: 70 });
    expect(await standing(gate)).toEqual([70, 500, 430]);
    await charge.release();
    expect([await standing(gate), charge.usage.tokens.reserved]).toEqual([[70, 0, 930], 0]);
    await charge.settle({ tokens: 2000 });
    expect(await standing(gate)).toEqual([2000, 0, 0]);
  });

  test("only others' holds give quota_reserved, also in a process that never reserves", async () => {
    const { gate, another } = await open({ limits: { tokens } });
    const plain = await another();
    const held = await gate.charge({}, { ...reserving(700), cost: { tokens: 100 } });
    expect((await plain.charge({}, { cost: 201 })).refusal).toMatchObject({
      status: 429,
      error: 'quota_reserved',
      retry_after_sec: 1,
    });
    expect((await gate.charge({}, reserving(901))).refusal.error).toBe('monthly_quota_exceeded');
    expect((await gate.charge({}, reserving(1001))).refusal.error).toBe('cost_exceeds_limit');
    await held.refund();
    expect((await plain.charge({}, { cost: 1000 })).ok).toBe(true);
  });

  test('a hold is renewed while its process lives, and outlasts the end of a period', async () => {
    const { gate, clock, another } = await open({ limits: { tokens } }, '2027-01-31T23:59:30Z');
    const watcher = await another();
    const charge = await gate.charge({}, reserving(900));
    for (let i = 0; i < 4; i++) {
      clock.advance(20_000);
      expect((await gate.charge({}, reserving(101))).ok).toBe(false);
    }
    await charge.settle({ tokens: 5 });
    expect(await standing(watcher)).toEqual([5, 895, 100]);
    await gate.close();
    expect((await watcher.usage({})).tokens).toMatchObject({ used: 5, remaining: 995 });
  });

  test('a reserve reaches a token bucket of the same unit', async () => {
    const perMinute = { limit: 500, per: 'minute', algorithm: 'token-bucket', unit: 'tokens', key };
    const { gate } = await open({
      limits: { tokens, perMinute, calls: { limit: 9, per: 'day', key } },
    });
    const charge = await gate.charge({}, reserving(400));
    expect((await gate.charge({}, reserving(400))).refusal).toMatchObject({
      error: 'quota_reserved',
      limit_name: 'perMinute',
    });
    await charge.settle({ tokens: 30 });
    await charge.release();
    expect(await figures(gate, {})).toEqual({ tokens: 30, perMinute: 30, calls: 1 });
  });
});

describe.each(frameworks)('on %s', (_name, framework) => {
  async function start(handler, options = {}) {
    const warnings = catchWarnings();
    const { gate, clock } = gateInMemory({ limits: { tokens }, ...options });
    const decided = [];
    gate.on('decided', ({ key, cost, outcome }) => decided.push([key, cost, outcome]));
    const route = gate.route(reserving(400));
    const api = await serve(
      framework,
      route,
      (req, res, next) => void handler(req, res).catch(next),
    );
    return { api, gate, clock, warnings, decided };
  }

  test('a handler that throws bills only what it settled, with no warning', async () => {
    const { api, gate, warnings, decided } = await start(async (req) => {
      if (req.url === '/some') await settle(req, { tokens: 7 });
      throw new Error('failed');
    });
    await api.get('/').expect(500).expect('X-Quota-Used-Tokens', '0');
    await api.get('/some').expect(500);
    expect([await standing(gate), warnings]).toEqual([[7, 0, 993], []]);
    expect(decided).toEqual([
      ['acme', 0, 'admitted'],
      ['acme', 7, 'admitted'],
    ]);
  });

  test('a success that never settles warns once, unless it was refunded', async () => {
    const { api, warnings } = await start(async (req, res) => {
      if (req.url === '/free') await refund(req);
      send(res, 200, {});
    });
    await api.get('/free');
    expect(warnings).toEqual([]);
    for (let i = 0; i < 2; i++) await api.get('/');
    expect(warnings).toEqual([expect.stringMatching(/'tokens'.*no call to settle/)]);
  });

  test('after a hang-up the hold ends, and a later settle counts and is reported', async () => {
    const { api, gate, decided } = await start(async (req, res) => {
      res.write('begun');
      await once(res, 'close');
      await until(async () => (await standing(gate))[1] === 0);
      await settle(req, { tokens: 12 });
      res.end();
    });
    const raw = await rawRequest(api, 'GET /');
    await until(() => raw.received.includes('begun'));
    expect(await standing(gate)).toEqual([0, 400, 600]);
    raw.socket.destroy();
    await until(() => decided.length > 0);
    expect([await standing(gate), decided]).toEqual([[12, 0, 988], [['acme', 12, 'admitted']]]);
  });
});

test('a reserve on a route after app.use(gate) replaces the cost, and can be refused for free', async () => {
  const { gate } = gateInMemory({ limits: { tokens, calls: { limit: 9, per: 'day', key } } });
  const route = gate.route({ reserve: { tokens: (req) => Number(req.query.max) } });
  const api = await serve(express, gate, route, (req, _res, next) => {
    void settle(req, { tokens: 300 }).then(() => next());
  });
  const { body } = await api.get('/?max=800').expect(200);
  expect(body.usage.tokens).toMatchObject({ used: 300, reserved: 500 });
  await api.get('/?max=800').expect(429);
  expect((await api.get('/?max=x').expect(500)).body.message).toMatch(/reserve gave NaN/);
  expect([await standing(gate), (await figures(gate, {})).calls]).toEqual([[300, 0, 700], 1]);
});

test('thresholds follow what is settled, and can be chosen', async () => {
  const { gate } = gateInMemory({ limits: { tokens: { ...tokens, thresholds: [90, 50] } } });
  const seen = [];
  gate.on('threshold', ({ percent, usage }) => seen.push([percent, usage.used]));
  for (let i = 0; i < 61; i++) {
    const charge = await gate.charge({}, reserving(400));
    await charge.settle({ tokens: 10 });
    await charge.release();
  }
  expect(seen).toEqual([[50, 500]]);
  await gate.charge({}, { cost: 390 });
  expect(seen.at(-1)).toEqual([90, 1000]);
});

test("a job's decided event comes at its release, with the settled cost", async () => {
  const { gate } = gateInMemory({ limits: { tokens } });
  const costs = [];
  gate.on('decided', ({ cost }) => costs.push(cost));
  const charge = await gate.charge({}, reserving(400));
  await charge.settle({ tokens: 33 });
  await charge.release();
  await charge.release();
  expect(costs).toEqual([33]);
});

test('a shadow limit reports a reserve that it would refuse, and holds none of it', async () => {
  const { gate } = gateInMemory({ limits: { tokens: { ...tokens, shadow: true } } });
  const refused = jest.fn();
  gate.on('shadowRefused', refused);
  for (let i = 0; i < 2; i++) expect((await gate.charge({}, reserving(600))).ok).toBe(true);
  expect([refused.mock.calls.length, await standing(gate)]).toEqual([1, [0, 600, 400]]);
});

test.each([
  [{ reserve: 5 }, /reserve must be amounts by limit name/],
  [{ reserve: { token: 5 } }, /unknown name 'token' in reserve/],
  [{ reserve: { tokens: -1 } }, /reserve.tokens must be a whole number/],
  [
    { ...reserving(5), name: 'api', store: mapStore() },
    /reserve needs a store that has every feature/,
  ],
])('%p throws at set-up', (options, fix) => {
  expect(() => gateInMemory({ limits: { tokens }, ...options })).toThrow(fix);
});

test('a store with only the four methods still bills by cost and settle', async () => {
  const gate = quotagate({ name: 'api', store: mapStore(), limits: { tokens } } as any);
  await (await gate.charge({}, { cost: 400 })).settle({ tokens: 30 });
  expect((await gate.usage({})).tokens.used).toBe(30);
});

test.each([
  [{}, { reserve: { daily: 3 } }],
  [{ reserve: { daily: 3 } }, { reserve: { daily: 0 }, cost: 3 }],
])(
  "a route's amounts replace the gate's %j, and may take the whole limit",
  async (first, later) => {
    const gate = quotagate({ limits: { daily: { limit: 3, per: 'day' } }, ...first });
    catchWarnings();
    await (await serve(express, gate, gate.route(later))).get('/').expect(200);
  },
);
