import express from 'express';
import { memoryStore, quotagate } from 'quotagate';
import { unreliableStore } from '../support/unreliable-store';
import { describeFullStores, figures } from '../support/full-stores';
import { frameworks, later, rawRequest, send, serve, tally, until } from '../support/http';
import { runRecipe } from '../support/recipes';

const key = (req) => req.id ?? 'acme';
const bucket = { limit: 20, per: 'second', algorithm: 'token-bucket', burst: 1, key };

describe('on fake timers', () => {
  const START_MS = Date.UTC(2027, 0, 1, 12);
  beforeEach(() => void jest.useFakeTimers({ now: START_MS }));
  afterEach(() => void jest.useRealTimers());

  /** Starts the charges together. Gives for each the ms at which it was admitted, or its refusal and ms. */
  async function timesOf(gate, optionsList, forMs = 10_000) {
    const charges = optionsList.map(async ({ id, ...options }) => {
      const { refusal } = await gate.charge({ id }, options);
      return refusal ? `${refusal.error} at ${Date.now() - START_MS}` : Date.now() - START_MS;
    });
    await jest.advanceTimersByTimeAsync(forMs);
    return Promise.all(charges);
  }
  const many = (count, options) => Array(count).fill(options);

  test('a charge that another limit will refuse does not wait behind the line', async () => {
    const gate = quotagate({ limits: { bucket, daily: { limit: 5, per: 'day', key } } } as any);
    const first = timesOf(gate, many(3, { maxWait: '1s' }), 10);
    await jest.advanceTimersByTimeAsync(0);
    const cost = { daily: 5 };
    const refusals = await timesOf(gate, [{ cost, maxWait: '1s' }, { cost }]);
    expect(refusals).toEqual(many(2, expect.stringMatching(/^daily_quota_exceeded at 1?0$/)));
    expect(await first).toEqual([0, 50, 100]);
  });

  test.each([
    ['an override', (gate) => gate.override('default', 'acme', { limit: 9 })],
    ['a reset', (gate) => gate.reset('default', 'acme')],
  ])('%s by this process serves the line at once', async (_name, change) => {
    const gate = quotagate({ limit: 1, per: 'minute', key, overrides: true });
    later(() => gate.close());
    setTimeout(() => change(gate), 100);
    expect(await timesOf(gate, many(2, { maxWait: '1m' }))).toEqual([0, 100]);
  });

  test('20 a second runs at 20 a second, with about one store call each', async () => {
    const store = memoryStore();
    const calls = jest.spyOn(store, 'charge');
    const times = await timesOf(
      quotagate({ ...bucket, store } as any),
      many(150, { maxWait: '10s' }),
    );
    expect(times).toEqual(times.map((_, i) => 50 * i));
    expect(calls.mock.calls.length).toBeLessThanOrEqual(155);
  });

  test.each([
    ['token-bucket', { burst: 1 }, [0, 250, 500, 750, 1000]],
    ['calendar', {}, [0, 0, 500, 500, 1000, 1000]],
  ])(
    'a %s limit refuses at once those whose room cannot come in time',
    async (algorithm, more, admitted) => {
      const gate = quotagate({ limit: 2, per: '500ms', key, algorithm, ...more } as any);
      const times = await timesOf(gate, many(9, { maxWait: 1000 }));
      expect(times.slice(0, admitted.length)).toEqual(admitted);
      expect(times.slice(admitted.length)).toEqual(many(9 - admitted.length, 'rate_limited at 0'));
    },
  );

  test('a sliding limit serves all that it lets wait', async () => {
    const gate = quotagate({ limit: 10, per: 1000, key, algorithm: 'sliding' });
    const times = await timesOf(gate, many(40, { maxWait: '5s' }));
    expect(times).toEqual(times.filter(Number.isFinite).sort((a: any, b: any) => a - b));
  });

  test('a small charge does not pass a large one, nor does one that may not wait; other keys go on', async () => {
    const gate = quotagate({ ...bucket, burst: 10 } as any);
    const wait = { maxWait: '2s' };
    const first = timesOf(gate, [{ cost: 8 }, { cost: 10, ...wait }], 1);
    await jest.advanceTimersByTimeAsync(0);
    const later = timesOf(gate, [{ cost: 1, ...wait }, { cost: 1 }, { id: 'other' }]);
    expect([...(await first), ...(await later)]).toEqual([
      0,
      400,
      450,
      expect.stringMatching(/^rate_limited at \d$/),
      expect.any(Number),
    ]);
  });

  test("a slot that another process holds is asked for a few times a second, until the wait's end", async () => {
    const store = memoryStore();
    const options = { name: 'api', store, concurrent: 1, key };
    const held = await quotagate(options).charge({});
    const calls = jest.spyOn(store, 'charge');
    const gate = quotagate(options);
    setTimeout(() => held.release(), 3000);
    const times = await timesOf(
      gate,
      [{ maxWait: '2s' }, { maxWait: '1s' }, { maxWait: '9s' }],
      4000,
    );
    expect(times.slice(0, 2)).toEqual([
      'too_many_concurrent at 2000',
      'too_many_concurrent at 1000',
    ]);
    expect(times[2]).toBeLessThanOrEqual(3250);
    expect(calls.mock.calls.length).toBeLessThan(20);
    await gate.close();
  });

  test('a spent quota is refused at once', async () => {
    const gate = quotagate({ limit: 1, per: 'day', key });
    expect(await timesOf(gate, many(2, { maxWait: '1h' }))).toEqual([
      0,
      'daily_quota_exceeded at 0',
    ]);
  });

  test('an abort rejects, close refuses, and neither is charged', async () => {
    const gate = quotagate({
      limits: { rate: { limit: 1, per: '1s', key }, daily: { limit: 9, per: 'day', key } },
    });
    const controller = new AbortController();
    const options = { maxWait: '9s', signal: controller.signal } as const;
    await gate.charge({});
    const aborted = many(20, 0).map(() =>
      gate.charge({}, { ...options, maxWait: '1m' }).catch((error) => error),
    );
    const closed = gate.charge({}, { maxWait: '1m' });
    await jest.advanceTimersByTimeAsync(500);
    controller.abort('enough');
    await jest.advanceTimersByTimeAsync(100);
    expect(await Promise.all(aborted)).toEqual(many(20, 'enough'));
    await expect(gate.charge({ id: 'new' }, options)).rejects.toBe('enough');
    await gate.close();
    expect([(await closed).refusal.error, (await figures(gate, {})).daily]).toEqual([
      'rate_limited',
      1,
    ]);
    expect(jest.getTimerCount()).toBe(0);
  });

  test('close also ends a charge whose first attempt is still with the store', async () => {
    const gate = quotagate({ name: 'api', store: unreliableStore(), limit: 1, per: 'minute', key });
    await gate.charge({});
    const charging = gate.charge({}, { maxWait: '2m' });
    await Promise.all([
      gate.close(),
      jest.advanceTimersByTimeAsync(0),
      charging.then(({ ok }) => expect(ok).toBe(false)),
    ]);
  });

  test('at most 10,000 wait in all', async () => {
    const gate = quotagate({ concurrent: 1, key });
    const charges = many(10_002, 0).map(() => gate.charge({}, { maxWait: '1m' }));
    expect((await charges[10_001]).ok).toBe(false);
    expect(
      await Promise.race([charges[10_000], jest.advanceTimersByTimeAsync(10)]),
    ).toBeUndefined();
    await gate.close();
  });
});

describeFullStores((open) => {
  test('charges wait in order for a rate, a slot and a hold', async () => {
    const limits = {
      rate: { ...bucket, limit: 200 },
      streams: { concurrent: 2, key },
      tokens: { limit: 100, per: 'month', key },
    };
    const { gate } = await open({ limits, now: Date.now });
    const order = [];
    const work = async (_, i) => {
      const charge = await gate.charge(
        {},
        { maxWait: '20s', reserve: { tokens: i % 3 ? 30 : 75 } },
      );
      order.push(charge.ok ? i : charge.refusal.error);
      await charge.settle({ tokens: 1 });
      await charge.release();
    };
    await Promise.all(Array.from({ length: 20 }, work));
    expect(order.toSorted((a, b) => a - b)).toEqual([...Array(20).keys()]);
    expect(await figures(gate, {})).toMatchObject({ streams: 0, tokens: 20 });
  });
});

describe.each(frameworks)('on %s', (_name, framework) => {
  async function start() {
    const limits = { streams: { concurrent: 1, key }, daily: { limit: 999, per: 'day', key } };
    const gate = quotagate({ limits, maxWait: '20s' } as any);
    later(() => gate.close());
    const [arrived, served] = [[], []];
    const api = await serve(
      framework,
      (req, _res, next) => (next(), arrived.push(req.url)),
      gate,
      (req, res) => (served.push(req.url), send(res, 200, {})),
    );
    const held = await gate.charge({});
    return { api, gate, held, arrived, served };
  }

  test('requests are served in order, and one that hangs up is not charged', async () => {
    const { api, gate, held, arrived, served } = await start();
    const refused = jest.fn();
    gate.on('refused', refused);
    const raws = [];
    for (const path of ['/1', '/2', '/3']) {
      raws.push(await rawRequest(api, `GET ${path}`));
      await until(() => arrived.includes(path));
    }
    raws[1].socket.destroy();
    await until(() => refused.mock.calls.length === 1);
    await held.release();
    expect((await raws[2].answer()).status).toBe(200);
    expect([served, (await figures(gate, {})).daily]).toEqual([['/1', '/3'], 3]);
  });

  test('at most 100 wait for one key', async () => {
    const { api, held, arrived } = await start();
    const requests = Array.from({ length: 103 }, () => api.get('/').then(({ status }) => status));
    await until(() => arrived.length === 103);
    await held.release();
    expect(tally(await Promise.all(requests))).toEqual({ 200: 100, 429: 3 });
  });
});

test("the guide's outgoing calls leave at 20 a second", async () => {
  jest.useFakeTimers();
  later(() => void jest.useRealTimers());
  const [startMs, sentMs] = [Date.now(), []];
  const scope = {
    redis: undefined,
    require: () => ({ quotagate, redisStore: () => memoryStore() }),
    fetch: () => sentMs.push(Date.now() - startMs),
  };
  const callVendor = await runRecipe(
    'waiting.md',
    'Pacing your own outgoing calls',
    scope,
    'callVendor',
  );
  const calls = Promise.all(Array.from({ length: 5 }, () => callVendor('/')));
  await jest.advanceTimersByTimeAsync(1000);
  await calls;
  expect(sentMs).toEqual([0, 0, 50, 100, 150]);
});

test('maxWait on a route that comes after the gate is an error, not a silent refusal', async () => {
  const gate = quotagate({ limit: 9, per: 'minute' });
  const api = await serve(express, gate, gate.route({ maxWait: '1s' }));
  expect((await api.get('/').expect(500)).body.fault).toBe('QUOTAGATE_TOO_LATE');
});

test.each(['soon', -1, 1.5, '2d'])('maxWait: %p throws at set-up', (maxWait) => {
  expect(() => quotagate({ limit: 1, per: 'second', maxWait } as any)).toThrow(/maxWait must be/);
});

test("'ietf-6' gives every policy, and the figures of the limit with the least room", async () => {
  const limits = { rate: { limit: 9, per: 60_000 }, daily: { limit: 3, per: 'day' } };
  const options: any = { limits, now: () => Date.UTC(2027, 0, 1, 12) };
  const { headers } = await (
    await serve(express, quotagate({ ...options, headers: 'ietf-6' }))
  ).get('/');
  expect(Object.entries(headers).filter(([name]) => /limit|quota/.test(name))).toEqual([
    ['ratelimit-limit', '3'],
    ['ratelimit-remaining', '2'],
    ['ratelimit-reset', '43200'],
    ['ratelimit-policy', '9;w=60, 3;w=86400'],
  ]);
  expect(() => quotagate({ ...options, headers: ['ietf-6', 'ietf-10'] })).toThrow(
    /cannot have both/,
  );
});

test("a later route's cost waits as the gate's would, and is charged once", async () => {
  const limits = { rate: { ...bucket, burst: 3 }, daily: { limit: 99, per: 'day', key } };
  const gate = quotagate({ limits, maxWait: '5s' } as any);
  const api = await serve(express, gate, gate.route({ cost: 3 }));
  const answers = await Promise.all(Array.from({ length: 4 }, () => api.get('/')));
  expect(tally(answers.map(({ status }) => status))).toEqual({ 200: 4 });
  expect((await figures(gate, {})).daily).toBe(12);
});

test('a signal that aborts during the first call to the store leaves nothing charged', async () => {
  const store = unreliableStore();
  const gate = quotagate({ name: 'api', store, limit: 5, per: 'day', key, storeTimeoutMs: 20_000 });
  const controller = new AbortController();
  store.mode = 'silent';
  const charging = gate.charge({}, { maxWait: '1s', signal: controller.signal });
  await until(() => store.parked.length > 0);
  controller.abort(new Error('gone'));
  store.mend();
  await expect(charging).rejects.toThrow('gone');
  expect(await figures(gate, {})).toEqual({ default: 0 });
});
