import express from 'express';
import fc from 'fast-check';
import { memoryStore, quotagate, refund } from 'quotagate';
import { byKey, catchWarnings, clockAt, listen, serve, statuses, tally } from '../support/http';
import { connect, describeStores, patient } from '../support/shared';

const cost = (req) => Number(req.headers['x-cost'] ?? 1);

test.each([
  [{ algorithm: 'calendar' }, 100, 100],
  [{ algorithm: 'sliding' }, 51, 100],
  [{ algorithm: 'token-bucket' }, 50, 99],
  [{ algorithm: 'token-bucket', burst: 1 }, 1, 50],
])('of 50 a second, %p admits at most %i at once and %i in a second', async (options, ...most) => {
  const seen = [0, 0];
  // A caller who takes all that there is each millisecond, from each of these points in a window.
  for (const offsetMs of [0, 500, 980, 999]) {
    const clock = clockAt();
    clock.advance(offsetMs);
    const gate = quotagate({ limit: 50, per: 'second', key: () => 1, now: clock.now, ...options });
    const admitted = [];
    for (let ms = 0; ms < 2000; ms++, clock.advance(1)) {
      while ((await gate.charge({})).ok) admitted.push(ms);
    }
    [2, 1000].forEach((spanMs, i) => {
      const counts = admitted.map(
        (from) => admitted.filter((ms) => ms >= from && ms < from + spanMs).length,
      );
      seen[i] = Math.max(seen[i], ...counts);
    });
  }
  expect(seen).toEqual(most);
});

describe('a sliding limit', () => {
  test('does not let twice the limit across a boundary', async () => {
    const clock = clockAt('12:00:59');
    const api = await serve(
      express,
      quotagate({ limit: 10, per: 'minute', algorithm: 'sliding', cost, now: clock.now }),
    );
    await api
      .get('/')
      .set('X-Cost', '10')
      .expect(200)
      .expect('X-RateLimit-Reset', `${Date.UTC(2027, 0, 1, 12, 1, 54) / 1000}`);
    clock.set('12:01:01');
    await api.get('/').expect(200);
    await api.get('/').expect(429).expect('Retry-After', '5');
    clock.set('12:01:30');
    await api.get('/').expect(200).expect('X-RateLimit-Remaining', '4');
  });

  test('knows that months differ in length', async () => {
    const clock = clockAt('2027-01-31T00:00:00Z');
    const api = await serve(
      express,
      quotagate({ limit: 2, per: 'month', algorithm: 'sliding', cost, now: clock.now }),
    );
    await statuses(2, () => api.get('/'));
    await api
      .get('/')
      .set('X-Cost', '2')
      .expect(429)
      .expect('Retry-After', `${15 * 86_400}`);
  });

  test.each([
    [3, 21],
    [3, 20],
    [1, 61],
    [1, 60],
    [60, 1],
  ])('of %i a minute never refuses one request every %i s', async (limit, gapSec) => {
    const clock = clockAt();
    const api = await serve(
      express,
      quotagate({ limit, per: 'minute', algorithm: 'sliding', now: clock.now }),
    );
    const paced = () => api.get('/').then((response) => (clock.advance(gapSec * 1000), response));
    expect(tally(await statuses(130, paced))).toEqual({ 200: 130 });
  });
});

describe('a token bucket', () => {
  const bucket = { limit: 60, per: 'minute', algorithm: 'token-bucket', burst: 3, cost };

  test('gives its burst, then its rate', async () => {
    const clock = clockAt();
    const api = await serve(
      express,
      quotagate({ ...bucket, headers: ['x-ratelimit', 'ietf-10'], now: clock.now }),
    );
    expect(await statuses(3, () => api.get('/'))).toEqual([200, 200, 200]);
    await api
      .get('/')
      .expect(429)
      .expect('Retry-After', '1')
      .expect('X-RateLimit-Limit', '3')
      .expect('RateLimit-Policy', '"default";q=3;w=3')
      .expect('RateLimit', '"default";r=0;t=1');
    await api.get('/').set('X-Cost', '4').expect(403);
    clock.advance(2000);
    expect(await statuses(3, () => api.get('/'))).toEqual([200, 200, 429]);
  });

  test('does not hand back a token that has already come back', async () => {
    const clock = clockAt();
    let first;
    const api = await serve(
      express,
      quotagate({ ...bucket, now: clock.now }),
      (req, _res, next) => ((first ??= req), next()),
    );
    await api.get('/');
    clock.advance(1000);
    await api.get('/').set('X-Cost', '3').expect(200);
    await refund(first);
    await api.get('/').expect(429);
  });

  test.each([5000, 3_600_000])('goes on refilling when the clock steps back %i ms', async (ms) => {
    const clock = clockAt();
    const api = await serve(express, quotagate({ ...bucket, now: clock.now }));
    await api.get('/').set('X-Cost', '3').expect(200);
    clock.advance(-ms);
    await api.get('/').expect(429).expect('Retry-After', '1');
    clock.advance(1000);
    expect(await statuses(2, () => api.get('/'))).toEqual([200, 429]);
  });

  test('follows a change of plan, to unlimited and to nothing', async () => {
    const clock = clockAt();
    const limit = { none: 0, free: 1, pro: 60, all: Infinity };
    const api = await serve(
      express,
      quotagate({
        ...bucket,
        limit,
        plans: Object.keys(limit),
        plan: (req) => req.url.slice(1),
        now: clock.now,
      }),
    );
    await api.get('/free').set('X-Cost', '3').expect(200);
    await api.get('/free').expect('Retry-After', '60');
    await api.get('/pro').expect('Retry-After', '1');
    await api.get('/all').set('X-Cost', '99').expect(200);
    await api.get('/none').expect(403);
  });

  test('gives up its place in a full memory store once it has refilled', async () => {
    catchWarnings();
    const clock = clockAt();
    const api = await serve(
      express,
      quotagate({
        ...bucket,
        key: byKey,
        store: memoryStore({ maxKeys: 1, whenFull: 'deny' }),
        now: clock.now,
      }),
    );
    expect(await statuses(2, (i) => api.get('/').set('X-Key', `${i}`))).toEqual([200, 503]);
    clock.advance(1000);
    await api.get('/').set('X-Key', '1').expect(200);
  });
});

const PERIOD_MS = 20_000;
const PLANS = { small: 7, large: 15 };

/** Each algorithm in the plainest terms, with nothing taken from lib/. `held` is in 1/PERIOD_MS. */
const models = {
  sliding() {
    const counts = new Map();
    const countAt = (ms) => counts.get(Math.floor(ms / PERIOD_MS)) ?? 0;
    return {
      // The last window's units leave one by one, evenly, and the first as this window begins.
      held(ms) {
        const previous = countAt(ms - PERIOD_MS);
        const leavingMs = Array.from({ length: previous }, (_, i) => (i * PERIOD_MS) / previous);
        return (countAt(ms) + leavingMs.filter((at) => at > ms % PERIOD_MS).length) * PERIOD_MS;
      },
      add: (ms, amount) => counts.set(Math.floor(ms / PERIOD_MS), countAt(ms) + amount),
    };
  },
  'token-bucket'() {
    let last = { level: 0, rate: 0, ms: 0 };
    const held = (ms, limit) =>
      Math.max(0, last.level - (ms - last.ms) * Math.max(last.rate, limit));
    return {
      held,
      add: (ms, amount, limit) =>
        (last = { level: held(ms, limit) + amount * PERIOD_MS, rate: limit, ms }),
    };
  },
};

const request = fc.record({
  afterMs: fc.oneof(
    fc.constant(0),
    fc.integer({ min: 1, max: 3000 }),
    fc.integer({ min: 1, max: 45_000 }),
  ),
  cost: fc.integer({ min: 1, max: 7 }),
  plan: fc.constantFrom('small', 'small', 'large'),
  isRefunded: fc.nat(4).map((n) => n === 0),
});

function agreesWithTheModel(openStore) {
  test('an empty bucket refills after the clock has stepped back an hour', async () => {
    const clock = clockAt();
    const bucket = { algorithm: 'token-bucket', limit: 10, per: 'second', cost, now: clock.now };
    const api = await serve(
      express,
      quotagate({ ...patient(), ...bucket, store: await openStore() }),
    );
    await api.get('/').set('X-Cost', '10').expect(200);
    clock.advance(-3_600_000);
    await api.get('/').expect(429).expect('Retry-After', '1');
    expect(tally(await statuses(20, () => (clock.advance(200), api.get('/'))))).toEqual({
      200: 20,
    });
  });

  test.each(Object.keys(models))(
    '%s agrees with a plain model, and Retry-After is exact',
    async (algorithm) => {
      const store = await openStore();
      let gate;
      const app = express().use(
        (req, res, next) => gate(req, res, next),
        async (req, res) => {
          if (req.headers['x-refund']) await refund(req);
          res.end();
        },
      );
      const { url } = await listen(app);
      let waits = 0;

      const property = fc.asyncProperty(
        fc.array(request, { minLength: 20, maxLength: 25 }),
        async (requests) => {
          const clock = clockAt();
          const limits = {
            smooth: { algorithm, limit: PLANS, per: '20s' },
            calendar: { limit: 1000, per: 'day', key: byKey },
          };
          gate = quotagate({
            ...patient(),
            store,
            limits,
            plans: Object.keys(PLANS),
            plan: (req) => req.headers['x-plan'],
            cost,
            now: clock.now,
          });
          const model = models[algorithm]();
          let total = 0;

          async function send({ cost, plan, isRefunded }) {
            const limit = PLANS[plan];
            const fits = model.held(clock.ms, limit) + cost * PERIOD_MS <= limit * PERIOD_MS;
            if (fits) model.add(clock.ms, isRefunded ? 0 : cost, limit);
            if (fits && !isRefunded) total += cost;
            const response = await fetch(url, {
              headers: { 'X-Cost': cost, 'X-Plan': plan, 'X-Refund': isRefunded ? '1' : '' },
            });
            await response.text();
            const remaining = Math.max(
              0,
              Math.floor(limit - model.held(clock.ms, limit) / PERIOD_MS),
            );
            expect([
              response.status,
              response.headers.get('x-ratelimit-remaining'),
              response.headers.get('x-quota-used'),
            ]).toEqual([fits ? 200 : 429, `${remaining}`, `${total}`]);
            return Number(response.headers.get('retry-after'));
          }

          for (const one of requests) {
            clock.advance(one.afterMs);
            const waitSec = await send(one);
            if (waitSec === 0) continue;
            waits++;
            clock.advance((waitSec - 1) * 1000);
            expect(await send(one)).toBe(1);
            clock.advance(1000);
            expect(await send(one)).toBe(0);
          }
        },
      );
      await fc.assert(property, { seed: 42, numRuns: 15 });
      expect(waits).toBeGreaterThan(40);
    },
  );
}

describe('in memory', () => agreesWithTheModel(memoryStore));
describeStores(
  (kind, server) => agreesWithTheModel(async () => (await connect(kind, server().port)).store),
  /Redis/,
);
