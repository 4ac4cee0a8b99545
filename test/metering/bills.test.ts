import { once } from 'node:events';
import express from 'express';
import { settle } from 'quotagate';
import { collect, describeFullStores, figures, gateInMemory } from '../support/full-stores';
import {
  catchWarnings,
  frameworks,
  rawRequest,
  send,
  serve,
  statuses,
  until,
} from '../support/http';

const key = () => 'acme';

describeFullStores((open) => {
  const tokens = {
    limit: (req) => req.allowance,
    overage: Infinity,
    per: 'month',
    keep: '400d',
    key,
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

test('an amount for one limit of a unit is that of the others too, unless they are named', async () => {
  const ofTokens = (limit, more?) => ({ limit, per: 'day', unit: 'tokens', key, ...more });
  const limits = {
    tokens: ofTokens(100_000),
    perKey: ofTokens(1000),
    tally: ofTokens(Infinity),
    calls: { limit: 9, per: 'day', key },
  };
  const { gate } = gateInMemory({ limits, cost: { tokens: 900 } });
  const api = await serve(express, gate);
  await api.get('/').expect('X-Quota-Used-Tokens', '900');
  expect((await api.get('/').expect(429)).body.limit_name).toBe('perKey');
  const charge = await gate.charge({}, { cost: { tokens: 50, perKey: 2 } });
  expect(await figures(gate, {})).toEqual({ tokens: 950, perKey: 902, tally: 950, calls: 2 });
  await charge.settle({ tally: 10 });
  expect(await figures(gate, {})).toEqual({ tokens: 910, perKey: 910, tally: 910, calls: 2 });
});

test('a spend cap is named in the refusal and the usage, with no hint to upgrade', async () => {
  const plans = { plans: ['free', 'pro'], plan: () => 'free' };
  const limit = { limit: 10_000, overage: 2000, per: 'month', unit: 'tokens', key };
  const { gate } = gateInMemory({ ...plans, ...limit });
  await gate.charge({}, { cost: 12_000 });
  const { refusal, usage } = await gate.charge({});
  expect(refusal).toMatchObject({ limit: 10_000, cap: 12_000, used: 12_000 });
  expect(refusal.message).toMatch(/cap on overage: 12000 of 12000 tokens used/);
  expect([refusal.upgrade_hint, usage.default.cap]).toEqual([undefined, 12_000]);
});

test('upgradeHint gets the request', async () => {
  const upgradeHint = (plan, req) => `${plan} for ${req.name}`;
  const { gate } = gateInMemory({
    plans: ['free'],
    plan: () => 'free',
    upgradeHint,
    limit: 0,
    per: 'day',
    key,
  });
  expect((await gate.charge({ name: 'Acme' })).refusal.upgrade_hint).toBe('free for Acme');
});

describe.each(frameworks)('refundWhen on %s', (_name, framework) => {
  async function start(refundWhen) {
    const limits = {
      rate: { limit: 99, per: 'minute', key },
      calls: { limit: 2, per: 'day', key, refundWhen, spillTo: 'credits' },
      credits: { limit: 50, per: 'lifetime', key },
    };
    const { gate } = gateInMemory({ limits });
    const api = await serve(framework, gate, async (req, res) => {
      if (req.url === '/hang') await once(res, 'close');
      send(res, req.url === '/' ? 200 : 500, {});
      if (req.url === '/late') await settle(req, { calls: 9 });
      api.handled++;
    });
    return { api, gate };
  }
  const failed = (_req, res) => res.statusCode >= 500;

  test.each([
    ['at once', failed],
    ['in a promise', async (req, res) => failed(req, res)],
  ])(
    "hands back its own chain's part, whatever is settled later, if it answers %s",
    async (_how, when) => {
      const { api, gate } = await start(when);
      const paths = ['/fail', '/', '/', '/fail', '/late', '/'];
      expect(await statuses(6, (i) => api.get(paths[i]))).toEqual([500, 200, 200, 500, 500, 200]);
      expect(await figures(gate, {})).toEqual({ rate: 6, calls: 2, credits: 1 });
    },
  );

  test('the headers show the refund', async () => {
    await (await start(failed)).api.get('/fail').expect('X-Quota-Used', '0');
  });

  test('a hang-up refunds nothing', async () => {
    const { api, gate } = await start(failed);
    const raw = await rawRequest(api, 'GET /hang');
    await until(async () => (await figures(gate, {})).calls === 1);
    raw.socket.destroy();
    await until(() => api.handled === 1);
    expect((await figures(gate, {})).calls).toBe(1);
  });

  test('one that throws refunds nothing, and warns', async () => {
    const warnings = catchWarnings();
    const { api, gate } = await start(() => JSON.parse('{'));
    await api.get('/fail').expect(500);
    expect([(await figures(gate, {})).calls, warnings]).toEqual([
      1,
      [expect.stringMatching(/refundWhen failed/)],
    ]);
  });
});
