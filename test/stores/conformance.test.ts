import { counterId, memoryStore, quotagate } from 'quotagate';
import { flexibleStore } from 'quotagate/flexible';
import { checkStore } from 'quotagate/testing';
import * as flexible from 'rate-limiter-flexible';
import { mapStore } from '../../docs/examples/map-store';
import { connect, describeStores } from '../support/shared';

const inMemory = (more = {}) => new flexible.RateLimiterMemory({ points: 1, duration: 1, ...more });

test.each([
  ['memoryStore', memoryStore, 24],
  ["the docs' custom store", mapStore, 10],
  ['flexibleStore in memory', () => flexibleStore(inMemory()), 11],
])('%s passes checkStore', async (_name, make, checks) => {
  expect(await checkStore(make)).toHaveLength(checks);
});

describeStores((kind, server) => {
  test('the store passes checkStore', async () => {
    const { store } = await connect(kind, server().port);
    expect(await checkStore(store)).toHaveLength(kind === 'PostgreSQL' ? 11 : 24);
  });
});

describe('checkStore fails a store that', () => {
  const open = (counters) => counters.map((counter) => ({ ...counter, limit: Infinity }));
  const changing = (change) => (good) =>
    Object.fromEntries(
      ['charge', 'refund', 'read', 'reset'].map((method) => [
        method,
        (counters, nowMs) => good[method](counters.map(change), nowMs),
      ]),
    );

  test.concurrent.each([
    [
      'is not atomic',
      'is atomic when charges race',
      (good) => ({
        async charge(counters, nowMs) {
          const used = await good.read(counters, nowMs);
          const fits = counters.every((counter, i) => used[i] + counter.cost <= counter.limit);
          return fits ? good.charge(open(counters), nowMs) : { charged: false, used };
        },
      }),
    ],
    [
      'charges refusals',
      'does not charge a refusal',
      (good) => ({
        charge(counters, nowMs) {
          const result = good.charge(counters, nowMs);
          if (!result.charged) good.charge(open(counters), nowMs);
          return result;
        },
      }),
    ],
    [
      'refunds below zero',
      'refunds, but not below zero',
      (good) => {
        const debts = new Map();
        return {
          refund(counters, nowMs) {
            for (const c of counters) {
              debts.set(counterId(c), Math.max(0, c.cost - good.read([c], nowMs)[0]));
            }
            good.refund(counters, nowMs);
          },
          charge: (counters, nowMs) =>
            good.charge(
              counters.map((c) => ({ ...c, cost: c.cost - (debts.get(counterId(c)) ?? 0) })),
              nowMs,
            ),
        };
      },
    ],
    [
      'never expires',
      'expires a counter',
      changing((c) => ({ ...c, window: { ...c.window, expiresMs: Infinity } })),
    ],
    [
      'ignores the case of keys',
      'keeps strange keys apart',
      changing((c) => ({ ...c, key: c.key.toLowerCase() })),
    ],
    [
      'claims an algorithm that it lacks',
      'sliding: agrees with the reference',
      () => ({ algorithms: ['sliding'] }),
    ],
  ])('%s', async (_fault, check, breaks) => {
    const good = mapStore();
    await expect(checkStore({ ...good, ...breaks(good) })).rejects.toThrow(`- ${check}`);
  });
});

describe('flexibleStore refuses at set-up', () => {
  const options = { storeClient: {}, points: 1, duration: 1 };

  test.each([
    [() => new flexible.RateLimiterMemcache(options), /cannot hand a charge back/],
    [() => new flexible.RateLimiterRedisNonAtomic(options), /loses counts/],
    [() => new flexible.RateLimiterEtcd(options), /expired counter/],
    [() => new flexible.RLWrapperBlackAndWhite({ limiter: inMemory() }), /without counting/],
    [
      () => new flexible.RateLimiterRedis({ ...options, insuranceLimiter: inMemory() }),
      /whenStoreFails/,
    ],
    [() => new flexible.RateLimiterUnion(inMemory(), inMemory()), /a single rate-limiter-flexible/],
  ])('%s', (make, reason) => {
    expect(() => flexibleStore(make())).toThrow(reason);
  });

  test('a window that its backend cannot hold', () => {
    const gate = quotagate({ name: 'api', store: flexibleStore(inMemory()), limit: 1, per: '24d' });
    expect(() => gate.ceiling({ name: 'long', limit: 1, per: 'month' })).toThrow(
      /cannot keep a counter that long/,
    );
  });
});
