import express from 'express';
import { quotaOf } from 'quotagate';
import { mapStore } from '../../docs/examples/map-store';
import { describeFullStores, figures, gateInMemory } from '../support/full-stores';
import { send, serve, tally } from '../support/http';

const key = () => 'acme';
const chain = (allowance, promo, credits): any => ({
  tokens: { limit: allowance, per: 'month', key, spillTo: 'promo' },
  promo: { limit: promo, per: 'lifetime', key, spillTo: 'credits' },
  credits: { limit: credits, per: 'lifetime', key },
});
const spent = async (gate) => Object.values(await figures(gate, {}));

describeFullStores((open) => {
  test('15 requests at once spend an allowance of 5 and then 10 credits', async () => {
    const { gate } = await open({ limits: chain(5, 0, 20) });
    const charges = await Promise.all(Array.from({ length: 15 }, () => gate.charge({})));
    expect([tally(charges.map(({ ok }) => ok)), await spent(gate)]).toEqual([
      { true: 15 },
      [5, 0, 10],
    ]);
  });

  test('a cost is split, a refund empties the last limit first, and a settle falls on the last', async () => {
    const { gate } = await open({ limits: chain(300, 100, 500) });
    const charge = await gate.charge({}, { cost: 600 });
    expect(await spent(gate)).toEqual([300, 100, 200]);
    await charge.settle({ tokens: 350 });
    expect(await spent(gate)).toEqual([300, 50, 0]);
    await charge.settle({ tokens: 2000 });
    expect(await spent(gate)).toEqual([300, 100, 1600]);
    await charge.refund();
    expect(await spent(gate)).toEqual([0, 0, 0]);
  });

  test('holds count against the whole chain, and no credit is spent while allowance is left', async () => {
    const { gate } = await open({ limits: chain(300, 0, 500) });
    const reserve = (tokens) => gate.charge({}, { reserve: { tokens } });
    const [first, second] = [await reserve(300), await reserve(400)];
    expect((await reserve(101)).refusal.error).toBe('quota_reserved');
    await second.settle({ tokens: 200 });
    await first.settle({ tokens: 150 });
    await Promise.all([first.release(), second.release()]);
    expect(await spent(gate)).toEqual([300, 0, 50]);
    expect(await figures(gate, {}, 'reserved')).toEqual({ tokens: 0, promo: 0, credits: 0 });
  });
});

test('a refusal is that of the limit that comes back first, or a 402 if waiting cannot help', async () => {
  const refusalOf = async (limits, ...costs) => {
    const { gate } = gateInMemory({ limits });
    let last;
    for (const cost of costs) last = await gate.charge({}, { cost });
    const { status, error, limit_name, retry_after_sec } = last.refusal;
    return [status, error, limit_name, retry_after_sec];
  };
  const month = 30.5 * 86_400;
  const noCredits = [402, 'credits_exhausted', 'credits', undefined];
  expect(await refusalOf(chain(5, 0, 5), 10, 1)).toEqual([
    429,
    'monthly_quota_exceeded',
    'tokens',
    month,
  ]);
  expect(await refusalOf(chain(5, 0, 5), 10, 6)).toEqual(noCredits);
  expect(await refusalOf(chain(0, 2, 5), 7, 1)).toEqual(noCredits);
  expect(await refusalOf(chain(5, 0, 5), 11)).toEqual(noCredits);
  const calendars = {
    monthly: { limit: 5, per: 'month', key, spillTo: 'daily' },
    daily: { limit: 2, per: 'day', key },
  };
  expect(await refusalOf(calendars, 7, 2)).toEqual([429, 'daily_quota_exceeded', 'daily', 43_200]);
  expect(await refusalOf(calendars, 7, 3)).toEqual([
    429,
    'monthly_quota_exceeded',
    'monthly',
    month,
  ]);
  expect(await refusalOf(calendars, 8)).toEqual([403, 'cost_exceeds_limit', 'monthly', undefined]);
});

test('the headers and quotaOf show the first limit that has room', async () => {
  const { gate } = gateInMemory({ limits: chain(2, 0, 7), cost: (req) => Number(req.query.cost) });
  const api = await serve(express, gate, (req, res) => send(res, 200, quotaOf(req)));
  const shown = async (cost) => {
    const { headers, body } = await api.get(`/?cost=${cost}`);
    return [headers['x-quota-limit'], headers['x-quota-used'], body.limit];
  };
  expect([await shown(1), await shown(1), await shown(3), await shown(4)]).toEqual([
    ['2', '1', 2],
    ['7', '0', 7],
    ['7', '3', 7],
    ['2', '2', 2],
  ]);
});

test('a bucket with the first limit has the whole chain, and one without it charges credits itself', async () => {
  const buckets = { chat: ['tokens'], all: ['credits', 'tokens'], images: ['credits'] };
  const { gate } = gateInMemory({ limits: chain(2, 1, 9), buckets, bucket: 'chat' });
  await gate.charge({}, { bucket: 'all' });
  expect(await spent(gate)).toEqual([1, 0, 0]);
  await gate.charge({}, { bucket: 'images', cost: { credits: 4 } });
  await gate.charge({}, { cost: 3 });
  expect(await spent(gate)).toEqual([2, 1, 5]);
});

test.each([
  [{ credits: { spillTo: 'tokens' } }, /in a loop/],
  [{ tokens: { spillTo: 'tokens' } }, /in a loop/],
  [{ promo: { spillTo: 'cash' } }, /spillTo must be one of/],
  [{ tokens: { overage: 5 } }, /overage belongs on the last limit/],
  [{ tokens: { algorithm: 'sliding' } }, /calendar or lifetime limit/],
  [{ credits: { shadow: true } }, /no shadow/],
  [{ tokens: { spillTo: 'credits' } }, /two limits that spill to 'credits'/],
])('a chain with %j throws at set-up', (changes, fix) => {
  const limits = chain(1, 1, 1);
  for (const [name, fields] of Object.entries(changes)) Object.assign(limits[name], fields);
  expect(() => gateInMemory({ limits })).toThrow(fix);
});

test('a store that has no chains says so at set-up', () => {
  const options = { name: 'api', store: mapStore(), limits: chain(1, 1, 1) };
  expect(() => gateInMemory(options)).toThrow(/spillTo needs a store that has every feature/);
});
