import { memoryStore, quotagate } from 'quotagate';
import { mapStore } from '../../docs/examples/map-store';
import { collect, describeFullStores } from '../support/full-stores';
import { clockAt, until } from '../support/http';

const key = (req) => req.account.id;
const account = { id: 'acme' };
const tokens = { limit: 1000, per: 'month', keep: '400d', key };

/** Spends 70 of each limit on 1 January, and gives the usage of that day as read on 2 February. */
async function readAMonthLater(limits, spender, reader = spender) {
  const clock = clockAt();
  const gate = quotagate({ limits, store: memoryStore(), now: clock.now });
  const at = clock.ms;
  await gate.charge({ account: spender }, { cost: 70 });
  clock.set('2027-02-02T00:00:00Z');
  return gate.usage({ account: reader }, { at });
}

test("a limit that keeps a short history does not hide another's long one", async () => {
  const daily = { limit: 100, per: 'day', keep: '7d', key };
  expect(await readAMonthLater({ tokens, daily }, account)).toEqual({
    tokens: expect.objectContaining({ used: 70 }),
  });
});

test('reading the past asks nothing of the limits that have none', async () => {
  const credits = { limit: (req) => req.account.creditsBought, per: 'lifetime', key };
  const spender = { ...account, creditsBought: 500 };
  expect((await readAMonthLater({ tokens, credits }, spender, account)).tokens.used).toBe(70);
});

test('the past is not guessed for a partition that comes back while another is being read', async () => {
  const inner = mapStore();
  const partitionOf = ({ window }) => window.id.includes('tokens');
  let isBack = false;
  const read = async (counters, nowMs) => {
    if (partitionOf(counters[0])) throw new Error('down');
    await until(() => isBack);
    return inner.read(counters, nowMs);
  };
  const { now } = clockAt();
  const options = { name: 'api', limits: { tokens, images: tokens }, storeTimeoutMs: 20_000, now };
  await quotagate({ ...options, store: inner }).charge({ account }, { cost: 70 });
  const gate = quotagate({ ...options, store: { ...inner, read, partitionOf } });
  gate.on('storeDown', () => {}).on('storeUp', () => (isBack = true));
  await expect(gate.usage({ account }, { at: now() })).rejects.toMatchObject({
    code: 'QUOTAGATE_STORE_DOWN',
  });
});

describeFullStores((open) => {
  const tokens = {
    limit: (req) => req.allowance,
    overage: Infinity,
    per: 'month',
    keep: '400d',
    key: () => 'acme',
  };

  test('a downgrade makes overage only of what is used after it, and the past reads the same for all', async () => {
    const { gate, clock } = await open({ limits: { tokens } });
    const at = clock.ms;
    await gate.charge({ allowance: 50_000 }, { cost: 100 });
    await gate.charge({ allowance: 1_000_000 }, { cost: 899_900 });
    const downgraded = await gate.charge({ allowance: 50_000 }, { cost: 1 });
    expect(downgraded.usage.tokens).toMatchObject({ limit: 50_000, used: 900_001, overage: 1 });
    await gate.charge({ allowance: 50_000 }, { cost: 100_006 });
    clock.set('2027-02-10T00:00:00Z');
    const bill = {
      limit: 900_000,
      used: 1_000_007,
      overage: 100_007,
      reset: '2027-02-01T00:00:00Z',
    };
    for (const allowance of [0, 50_000, 9e9]) {
      expect((await gate.usage({ allowance }, { at })).tokens).toEqual({ ...bill, remaining: 0 });
    }
    expect(await collect(gate.list('tokens', { at }))).toEqual([
      { key: 'acme', start: '2027-01-01T00:00:00Z', ...bill },
    ]);
  });

  test('a past period keeps the end that it had in the zone of its time', async () => {
    const { gate, clock } = await open({
      limits: { tokens: { ...tokens, timeZone: (req) => req.zone } },
    });
    await gate.charge({ allowance: 5, zone: 'Asia/Tokyo' });
    clock.set('2027-03-01T00:00:00Z');
    const usage = await gate.usage({ allowance: 5, zone: 'UTC' }, { at: '2027-01-15T00:00:00Z' });
    expect(usage.tokens.reset).toBe('2027-01-31T15:00:00Z');
  });
});
