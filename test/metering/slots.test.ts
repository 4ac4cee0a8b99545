import { once } from 'node:events';
import * as http2 from 'node:http2';
import { setTimeout as sleep } from 'node:timers/promises';
import connect from 'connect';
import express from 'express';
import { memoryStore, quotagate, refund, refuse } from 'quotagate';
import { mapStore } from '../../docs/examples/map-store';
import { describeEveryStore } from '../support/every-store';
import {
  clockAt,
  frameworks,
  later,
  rawRequest,
  serve,
  statuses,
  tally,
  until,
} from '../support/http';

const key = () => 'acme';
const limits = { streams: { concurrent: 2, key }, daily: { limit: 100, per: 'day', key } };
const held = async (gate) => (await gate.usage({})).streams.used;

/** Serves a handler that only collects its responses, for the test to end. */
async function holding(framework, ...stages) {
  const open = [];
  const api = await serve(framework, ...stages, (_req, res) => open.push(res));
  const start = async (line = 'GET /') => {
    const count = open.length;
    const raw = await rawRequest(api, line);
    await until(() => open.length > count);
    return { raw, res: open[count] };
  };
  return { api, open, start };
}

describeEveryStore((storeOptions, kind) => {
  async function gateWith(more = {}) {
    const clock = clockAt();
    const gate = quotagate({ limits, now: clock.now, ...(await storeOptions()), ...more });
    later(() => gate.close());
    return { clock, gate };
  }

  test('racing jobs get no more slots than the cap, and the refused spend nothing', async () => {
    const { gate } = await gateWith();
    const charges = await Promise.all(
      Array.from({ length: 20 }, () => gate.charge({}, { cost: 5 })),
    );
    expect(tally(charges.map(({ ok }) => ok))).toEqual({ true: 2, false: 18 });
    expect(await gate.usage({})).toMatchObject({ streams: { used: 2 }, daily: { used: 10 } });
    const [one, other] = charges.filter(({ ok }) => ok);
    await Promise.all([one.release(), one.release(), one.settle({ daily: 6 })]);
    expect(await gate.usage({})).toMatchObject({ streams: { used: 1 }, daily: { used: 11 } });
    await other.refund();
    expect(await gate.usage({})).toMatchObject({ streams: { used: 0 }, daily: { used: 6 } });
  });

  test('a request holds a slot until its response ends', async () => {
    const { gate } = await gateWith();
    const { api, start } = await holding(frameworks[0][1], gate);
    const [first] = [await start(), await start()];
    const { body, headers } = await api
      .get('/')
      .expect(429)
      .expect('Retry-After', '1')
      .expect('X-Quota-Used', '2');
    expect(body).toMatchObject({ error: 'too_many_concurrent', limit_name: 'streams', limit: 2 });
    expect(headers).not.toHaveProperty('x-ratelimit-limit');
    first.res.end();
    await until(async () => (await held(gate)) === 1);
    await start();
  });

  test('work that runs for many leases keeps its slot', async () => {
    const { gate, clock } = await gateWith();
    await Promise.all([gate.charge({}), gate.charge({})]);
    for (let i = 0; i < 10; i++) {
      clock.advance(20_000);
      expect((await gate.charge({})).ok).toBe(false);
    }
  });

  test('a client that leaves early keeps its slot until the handler answers, or for one lease', async () => {
    const { gate, clock } = await gateWith();
    const { start } = await holding(frameworks[0][1], gate);
    const requests = [await start(), await start()];
    clock.advance(5000);
    for (const { raw } of requests) raw.socket.destroy();
    await until(() => requests.every(({ res }) => res.closed));
    expect(await held(gate)).toBe(2);
    requests[0].res.json({});
    await until(async () => (await held(gate)) === 1);
    clock.advance(29_999);
    await until(async () => (await held(gate)) === 1);
    clock.advance(1);
    expect(await held(gate)).toBe(0);
  });

  if (kind === 'memory') return;

  test('close frees the slots of its own gate', async () => {
    const options = { limits, now: clockAt().now, ...(await storeOptions()) };
    const [closing, other] = [quotagate(options), quotagate(options)];
    later(() => other.close());
    await Promise.all([closing.charge({}), other.charge({})]);
    await closing.close();
    expect(await held(other)).toBe(1);
  });
}, /^PostgreSQL$/);

describe.each(frameworks)('slots on %s', (_name, framework) => {
  const options = { limits, now: clockAt().now };

  test('one is freed when the client leaves a response that has begun', async () => {
    const gate = quotagate(options);
    const { raw, res } = await (await holding(framework, gate)).start();
    res.write('begun');
    raw.socket.destroy();
    await until(async () => (await held(gate)) === 0);
  });

  test('pipelined requests whose client leaves leak none', async () => {
    const gate = quotagate(options);
    const { start, open } = await holding(framework, gate);
    const { raw } = await start();
    raw.socket.write('GET / HTTP/1.1\r\nHost: test\r\n\r\n');
    await until(() => open.length === 2);
    for (const res of open) res.write('begun');
    raw.socket.destroy();
    await until(async () => (await held(gate)) === 0);
  });

  test('a client that left before the charge leaks none', async () => {
    const gate = quotagate(options);
    const arrived = [];
    const api = await serve(
      framework,
      (_req, res, next) => (arrived.push(res), res.on('close', () => next())),
      gate,
    );
    const raw = await rawRequest(api, 'GET /');
    await until(() => arrived.length === 1);
    raw.socket.destroy();
    await until(() => api.handled === 1);
    expect(await gate.usage({})).toMatchObject({ streams: { used: 0 }, daily: { used: 1 } });
  });

  test('a refund keeps the slot while the handler works; a refusal and an error free it', async () => {
    const gate = quotagate(options);
    const { api, start } = await holding(framework, gate, (req, res, next) => {
      if (req.url === '/refuse') {
        refuse(req, res, next, { status: 403, error: 'no', message: 'No.' });
      } else if (req.url === '/fail') next(new Error('broken'));
      else refund(req).then(() => next());
    });
    await start();
    await api.get('/refuse').expect(403);
    await api.get('/fail').expect(500);
    expect(await gate.usage({})).toEqual({
      streams: { limit: 2, used: 1, remaining: 1 },
      daily: expect.objectContaining({ used: 1 }),
    });
  });

  test('a late cost takes no second slot, and a ceiling can cap requests at once', async () => {
    const gate = quotagate(options);
    const ceiling = gate.ceiling({ name: 'all', concurrent: 1 });
    const { api, start } = await holding(framework, ceiling, gate, gate.route({ cost: 5 }));
    const { res } = await start();
    expect(await gate.usage({})).toMatchObject({ streams: { used: 1 }, daily: { used: 5 } });
    expect((await api.get('/').expect(429)).body.limit_name).toBe('all');
    res.end();
    await until(() => res.closed);
    await start();
  });
});

test.each(['GET', 'HEAD'])('on HTTP/2, a %s whose client leaves frees its slot', async (method) => {
  const gate = quotagate({ limits, now: clockAt().now });
  const app: any = connect()
    .use(gate)
    .use((_req, res) => res.write('begun'));
  const server = http2.createServer(app).listen(0, '127.0.0.1');
  later(() => server.close());
  await once(server, 'listening');
  const session = http2.connect(`http://127.0.0.1:${(server.address() as any).port}`);
  await once(
    session.request({ ':method': method }).on('error', () => {}),
    'response',
  );
  session.destroy();
  await until(async () => (await held(gate)) === 0);
  expect((await gate.usage({})).daily.used).toBe(1);
});

test('the timer renews a slot, so that another gate does not take it', async () => {
  const clock = clockAt();
  const options = {
    name: 'api',
    store: memoryStore(),
    concurrent: 1,
    lease: '1s',
    key,
    now: clock.now,
  };
  const [owner, other] = [quotagate(options), quotagate(options)];
  jest.useFakeTimers({ doNotFake: ['nextTick', 'setImmediate'] });
  later(() => jest.useRealTimers());
  const charge = await owner.charge({});
  for (let i = 0; i < 50; i++) {
    clock.advance(100);
    jest.advanceTimersByTime(100);
    expect((await other.charge({})).ok).toBe(false);
  }
  await charge.release();
  jest.advanceTimersByTime(1000);
  expect(jest.getTimerCount()).toBe(0);
});

test('slots follow plans, and a shadow cap reports whom it would refuse', async () => {
  const gate = quotagate({
    plans: ['free', 'pro'],
    plan: (req) => req.plan,
    limits: {
      streams: { concurrent: { free: 1, pro: 3 }, key },
      trial: { concurrent: 1, key, shadow: true },
    },
  });
  const shadowed = [];
  gate.on('shadowRefused', ({ limit }) => shadowed.push(limit));
  const admitted = [];
  for (const plan of ['free', 'free', 'pro', 'pro', 'pro']) {
    admitted.push((await gate.charge({ plan })).ok);
  }
  expect([admitted, shadowed]).toEqual([
    [true, false, true, true, false],
    ['trial', 'trial'],
  ]);
  await gate.close();
  expect(await gate.usage({})).toMatchObject({ streams: { used: 0 }, trial: { used: 0 } });
});

test('a slot has no cost, and needs a store that can hold it', async () => {
  expect(() => quotagate({ limits, cost: { streams: 2 } })).toThrow(/unknown name 'streams'/);
  expect(() => quotagate({ limits, name: 'api', store: mapStore() })).toThrow(/lacks 'concurrent'/);
  const charge = await quotagate({ limits }).charge({});
  await expect(charge.settle({ streams: 2 })).rejects.toMatchObject({ code: 'QUOTAGATE_BAD_COST' });
  await charge.release();
});

/** The options of a gate with one slot, whose store takes a while to free it. */
function slowToFree() {
  const inner = memoryStore();
  const store = {
    algorithms: inner.algorithms,
    charge: async (...call) => inner.charge(...call),
    read: async (...call) => inner.read(...call),
    reset: async (...call) => inner.reset(...call),
    refund: (...call) => sleep(30).then(() => inner.refund(...call)),
  };
  return { name: 'api', store, storeTimeoutMs: 20_000, concurrent: 1 };
}

test('a client that waits for each answer always finds its one slot free', async () => {
  const options = slowToFree();
  const apis = [await serve(express, quotagate(options)), await serve(express, quotagate(options))];
  expect(await statuses(4, (i) => apis[i % 2].get('/'))).toEqual([200, 200, 200, 200]);
});

test('a response that waits for its slot to be freed has ended, as its handler sees it', async () => {
  const api = await serve(express, quotagate(slowToFree()), (_req, res) => {
    res.write('answer');
    res.end();
    if (!res.writableEnded) res.write(' and a heartbeat');
  });
  await api.get('/').expect('answer');
});
