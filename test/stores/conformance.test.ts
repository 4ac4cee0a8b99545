import { counterId, memoryStore } from 'quotagate';
import { flexibleStore } from 'quotagate/flexible';
import { rowStore } from 'quotagate/row-store';
import { checkStore } from 'quotagate/testing';
import * as flexible from 'rate-limiter-flexible';
import { mapStore } from '../../docs/examples/map-store';
import { mapBackend } from '../support/map-backend';
import { connect, describeStores } from '../support/shared';
import { FULL_CHECKS } from '../support/stores';

const inMemory = () => new flexible.RateLimiterMemory({ points: 1, duration: 1 });
const rows = new Map();

test.each([
  ['memoryStore', memoryStore, FULL_CHECKS],
  ['rowStore on a Map', () => rowStore(mapBackend(rows)), FULL_CHECKS],
  ["the docs' custom store", mapStore, 10],
  ['flexibleStore in memory', () => flexibleStore(inMemory()), 11],
])('%s passes checkStore', async (_name, make, checks) => {
  expect(await checkStore(make)).toHaveLength(checks);
});

describeStores((kind, server) => {
  test('the store passes checkStore', async () => {
    const opened = [];
    for (let i = 0; i < 4; i++) opened.push(await connect(kind, server().port));
    let next = 0;
    expect(await checkStore(() => opened[next++ % 4].store)).toHaveLength(
      kind === 'PostgreSQL' ? 11 : FULL_CHECKS,
    );
  }, 90_000);
}, /./);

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
      'rounds large counts',
      'counts exactly up to its largest number',
      (good) => ({
        ...changing((c) => ({ ...c, cost: Math.fround(c.cost) }))(good),
        maxCount: 2 ** 40,
      }),
    ],
    [
      'counts slots without knowing their holders',
      'concurrent: admits holders up to the limit',
      () => ({ algorithms: ['concurrent'] }),
    ],
    [
      "offers the whole interface but keeps a counter's first expiry",
      "extends a counter's life",
      (good) => {
        const windows = new Map();
        const first = ({ window }) =>
          windows.get(window.id) ?? windows.set(window.id, window).get(window.id);
        return {
          ...changing((c) => ({ ...c, window: first(c) }))(good),
          algorithms: ['concurrent'],
        };
      },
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

test('checkStore races separate objects, whose queues hide a read before a write', async () => {
  const shared = inMemory();
  const add = async (key, points, options) => {
    const held = (await shared.get(key))?.consumedPoints ?? 0;
    await new Promise((resolve) => setTimeout(resolve, 1));
    return shared.set(key, held + points, options.customDuration);
  };
  const limiter = {
    penalty: add,
    reward: (key, points, options) => add(key, -points, options),
    get: (key) => shared.get(key),
    delete: (key) => shared.delete(key),
  };
  await expect(checkStore(() => flexibleStore(limiter))).rejects.toThrow(
    '- is atomic when charges race',
  );
});
