import { memoryStore, quotagate, refund, settle } from 'quotagate';
import { mapStore } from '../../docs/examples/map-store';
import { describeEveryStore } from '../support/every-store';
import { clockAt, frameworks, rawRequest, send, serve, until } from '../support/http';

const [[, express]] = frameworks;
const key = () => 'acme';
const limits = {
  rate: { limit: 10, per: 'minute', key },
  tokens: { limit: 1000, per: 'day', keep: '2d', key },
};
const reserve = (tokens) => ({ cost: { tokens } });
const used = async (gate, at?) => (await gate.usage({}, { at })).tokens.used;

describeEveryStore((storeOptions, kind) => {
  async function gateWith(more = {}) {
    const clock = clockAt('23:59:00');
    return {
      clock,
      gate: quotagate({ limits, now: clock.now, ...(await storeOptions()), ...more }),
    };
  }

  test('settling moves only the difference, may pass the limit, and then refuses others', async () => {
    const { gate } = await gateWith();
    const charge = await gate.charge({}, reserve(600));
    expect((await charge.settle({ tokens: 100 })).tokens.used).toBe(100);
    const other = await gate.charge({}, reserve(900));
    expect([other.ok, (await charge.settle({ tokens: 400 })).tokens]).toEqual([
      true,
      { limit: 1000, used: 1300, remaining: 0, reset: '2027-01-02T00:00:00Z' },
    ]);
    expect((await gate.charge({})).refusal).toMatchObject({ limit_name: 'tokens', used: 1300 });
    await other.settle({ tokens: 0 });
    expect(other.usage.rate.used).toBe(2);
    expect(await gate.usage({})).toMatchObject({ rate: { used: 2 }, tokens: { used: 400 } });
  });

  test('a decrease goes to the window that was charged, and an increase to the current one', async () => {
    const { gate, clock } = await gateWith();
    const yesterday = clock.ms;
    const [down, up] = [await gate.charge({}, reserve(300)), await gate.charge({}, reserve(200))];
    clock.advance(3_600_000);
    const both = async () => [await used(gate, yesterday), await used(gate)];
    await down.settle({ tokens: 100 });
    await up.settle({ tokens: 250 });
    expect(await both()).toEqual([300, 50]);
    await up.settle({ tokens: 220 });
    expect(await both()).toEqual([300, 20]);
    await up.refund();
    expect(await both()).toEqual([100, 0]);
  });

  test('calls that are not awaited take effect in their order', async () => {
    const { gate } = await gateWith();
    const charge = await gate.charge({}, reserve(500));
    const calls = Array.from({ length: 200 }, (_, i) => charge.settle({ tokens: (i * 37) % 900 }));
    await Promise.all([...calls, charge.refund(), charge.settle({ tokens: 7 })]);
    expect(await gate.usage({})).toMatchObject({ rate: { used: 0 }, tokens: { used: 7 } });
  });

  test('a handler settles before its answer, mid-stream, and after a hang-up', async () => {
    const { gate } = await gateWith(reserve(500));
    let isDone = false;
    const api = await serve(express, gate, async (req, res) => {
      await settle(req, { tokens: 10 });
      res.write('begun');
      await settle(req, { tokens: 20 });
      await until(() => res.closed);
      await settle(req, { tokens: 30 });
      isDone = true;
    });
    const raw = await rawRequest(api, 'GET /');
    await until(() => raw.received.includes('begun'));
    expect(raw.received).toContain('X-Quota-Used: 10\r\n');
    raw.socket.destroy();
    await until(() => isDone);
    expect(await used(gate)).toBe(30);
  });

  if (kind === 'PostgreSQL') return;

  test('a token bucket goes into debt, and gets back only what has not refilled', async () => {
    const tokens = { limit: 600, per: 'minute', algorithm: 'token-bucket', key };
    const { gate, clock } = await gateWith({ limits: { tokens } });
    const charge = await gate.charge({}, reserve(100));
    await charge.settle({ tokens: 900 });
    expect((await gate.charge({}, reserve(100))).refusal.retry_after_sec).toBe(40);
    clock.advance(85_000);
    await gate.charge({}, reserve(200));
    await charge.settle({ tokens: 0 });
    expect(await used(gate)).toBe(200);
  });

  test('counts go past 32 bits', async () => {
    const { gate } = await gateWith({ limits: { tokens: { limit: 5e9, per: 'month', key } } });
    await (await gate.charge({}, reserve(3e9))).settle({ tokens: 4_999_999_999 });
    expect([(await gate.charge({})).ok, (await gate.charge({})).ok]).toEqual([true, false]);
  });
});

describe.each(frameworks)('settle on %s', (_name, framework) => {
  const { now } = clockAt();

  test('a cached answer is free of tokens, and still counts against the rate', async () => {
    const gate = quotagate({
      store: memoryStore(),
      limits: { ...limits, rate: { ...limits.rate, limit: 2 } },
      ...reserve(50),
      now,
    });
    const api = await serve(framework, gate, async (req, res) =>
      send(res, 200, await settle(req, { tokens: 0 })),
    );
    await api.get('/').expect('X-Quota-Used', '0').expect('X-RateLimit-Remaining', '1');
    await api.get('/').expect(200);
    await api.get('/').expect(429);
  });

  test.each([
    { tokens: -1 },
    { tokens: 1.5 },
    { tokens: NaN },
    { tokens: '7' },
    { tokens: undefined },
    { tokens: 1, tokns: 1 },
    7,
  ])('%p is an error, and the estimate stands', async (costs) => {
    const gate = quotagate({ store: memoryStore(), limits, ...reserve(50), now });
    const api = await serve(framework, gate, (req, _res, next) =>
      settle(req, costs).then(() => next(), next),
    );
    expect((await api.get('/').expect(500)).body.fault).toBe('QUOTAGATE_BAD_COST');
    expect(await used(gate)).toBe(50);
  });

  test('it reaches each gate that has the limit, charges after a refund, and leaves a skipped request alone', async () => {
    const gates = [false, false, true].map((skip) =>
      quotagate({ store: memoryStore(), limits, skip, now }),
    );
    const api = await serve(framework, ...gates, async (req, _res, next) => {
      await refund(req);
      await settle(req, { tokens: 9 });
      next();
    });
    await api.get('/').expect('X-Quota-Used', '9');
    expect(await Promise.all(gates.map((gate) => used(gate)))).toEqual([9, 9, 0]);
  });

  test('a charge that stands after a late cost was refused can still be settled', async () => {
    const gate = quotagate({ store: memoryStore(), limits, now });
    const api = await serve(
      framework,
      gate,
      (_req, res, next) => (res.write('begun'), next()),
      gate.route(reserve(() => 5000)),
      (_error, req, res, next) => settle(req, { tokens: 30 }).then(() => res.end(), next),
    );
    await api.get('/').expect(200);
    expect(await used(gate)).toBe(30);
  });

  test('a request that met no gate is an error, since its usage would be lost', async () => {
    const api = await serve(framework, (req, _res, next) => settle(req, { tokens: 1 }).catch(next));
    expect((await api.get('/').expect(500)).body.message).toContain('met no gate');
  });
});

test('a session that is settled in thousands of windows ends with the right counts', async () => {
  const clock = clockAt();
  const spike = { limit: 5, per: 'second', key };
  const gate = quotagate({ store: memoryStore(), limits: { ...limits, spike }, now: clock.now });
  const charge = await gate.charge({});
  for (let spent = 1; spent <= 20_000; spent++) {
    clock.advance(1000);
    await charge.settle({ tokens: spent, spike: 2 * spent });
  }
  expect(charge.usage).toMatchObject({ tokens: { used: 20_000 }, spike: { used: 2 } });
  await charge.refund();
  expect(await gate.usage({})).toMatchObject({ tokens: { used: 0 }, spike: { used: 0 } });
});

test('reserving and settling are two calls, on a store with four methods', async () => {
  const store = mapStore();
  const gate = quotagate({ limits, name: 'api', store, now: clockAt().now });
  const calls = [];
  gate.on('storeCall', ({ operation }) => calls.push(operation));
  await (await gate.charge({}, reserve(50))).settle({ tokens: 20 });
  await (await gate.charge({}, reserve(50))).settle({ tokens: 70 });
  expect([[...calls], await used(gate)]).toEqual([['charge', 'refund', 'charge', 'charge'], 90]);
});

test('settling crosses thresholds once, and moves nothing for a refused charge or a shadow that would refuse', async () => {
  const trial = { ...limits.tokens, limit: 100, shadow: true };
  const gate = quotagate({
    store: memoryStore(),
    limits: { ...limits, trial },
    now: clockAt().now,
  });
  const percents = [];
  gate.on('threshold', ({ percent }) => percents.push(percent));
  const charge = await gate.charge({}, { cost: { tokens: 10, trial: 10 } });
  const shadowed = await gate.charge({}, { cost: { tokens: 0, trial: 95 } });
  for (const tokens of [850, 900, 1200]) await charge.settle({ tokens, trial: 20 });
  await shadowed.settle({ rate: 2 });
  await shadowed.settle({ trial: 50 });
  await (await gate.charge({})).settle({ tokens: 5 });
  expect(percents).toEqual([80, 100]);
  expect(await gate.usage({})).toMatchObject({ tokens: { used: 1200 }, trial: { used: 20 } });
});
