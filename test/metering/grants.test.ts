import express from 'express';
import fc from 'fast-check';
import { memoryStore, quotagate } from 'quotagate';
import { limitsPage } from 'quotagate/docs';
import { mapStore } from '../../docs/examples/map-store';
import { describeFullStores, figures, gateInMemory } from '../support/full-stores';
import { serve, tally } from '../support/http';

const key = (req) => req.id ?? 'acme';
const packs = { grants: (req) => req.packs, unit: 'tokens' };
const march = { id: 'march', amount: 100, expires: '2027-03-01T00:00:00Z' };
const june = { id: 'june', amount: 100, expires: new Date('2027-06-01T00:00:00Z') };
const spentOf = async (gate, caller) =>
  Object.fromEntries((await gate.usage(caller)).packs.grants.map(({ id, used }) => [id, used]));

describeFullStores((open) => {
  test('the grant that expires first is spent first, and takes nothing with it', async () => {
    const { gate, clock } = await open({ key, limits: { packs } }, '2027-02-10T00:00:00Z');
    const caller = { packs: [june, march] };
    expect((await gate.charge(caller, { cost: 80 })).usage.packs).toEqual({
      limit: 200,
      used: 80,
      remaining: 120,
      grants: [
        { id: 'march', limit: 100, used: 80, remaining: 20, expires: '2027-03-01T00:00:00Z' },
        { id: 'june', limit: 100, used: 0, remaining: 100, expires: '2027-06-01T00:00:00Z' },
      ],
    });
    clock.set('2027-03-01T00:00:00Z');
    expect(await figures(gate, caller, 'remaining')).toEqual({ packs: 100 });
    expect((await gate.charge(caller, { cost: 101 })).refusal).toMatchObject({
      status: 402,
      error: 'credits_exhausted',
    });
  });

  test('racing processes spend an allowance, grants and credits exactly', async () => {
    const { gate, another } = await open({
      key,
      limits: {
        tokens: { limit: 10, per: 'month', spillTo: 'packs' },
        packs: { ...packs, spillTo: 'credits' },
        credits: { limit: 9, per: 'lifetime' },
      },
    });
    const gates = [gate, await another()];
    const caller = { id: 'auth0|1', packs: ['a:b', 'é 1', 7].map((id) => ({ id, amount: 7 })) };
    const charges = await Promise.all(
      Array.from({ length: 20 }, (_, i) => gates[i % 2].charge(caller, { cost: 3 })),
    );
    expect(tally(charges.map(({ ok }) => ok))).toEqual({ true: 13, false: 7 });
    expect(await figures(gate, caller)).toEqual({ tokens: 10, packs: 21, credits: 8 });
    expect(await spentOf(gate, caller)).toEqual({ 'a:b': 7, 'é 1': 7, 7: 7 });
  });

  test('a request keeps the grants that it was admitted with', async () => {
    const { gate, clock } = await open({ key, limits: { packs } }, '2027-02-28T23:59:59Z');
    const caller = { packs: [march, june] };
    const charge = await gate.charge(caller, { reserve: { packs: 150 } });
    expect((await gate.charge(caller, { cost: 51 })).refusal.error).toBe('quota_reserved');
    clock.advance(2000);
    await charge.settle({ packs: 130 });
    expect(await spentOf(gate, caller)).toEqual({ june: 30 });
    await charge.settle({ packs: 110 });
    await charge.release();
    expect((await gate.usage(caller)).packs).toMatchObject({ used: 10, reserved: 0 });
  });

  test('a caller with no grants passes over them, and what is settled on none is no debt', async () => {
    const { gate } = await open({ key, limits: { packs } });
    expect((await gate.charge({ packs: [] })).refusal.status).toBe(402);
    const charge = await gate.charge({ packs: [] }, { cost: 0 });
    expect((await charge.settle({ packs: 5 })).packs).toMatchObject({ used: 5, grants: [] });
    expect(await figures(gate, { packs: [june] }, 'remaining')).toEqual({ packs: 100 });
  });
});

test('any run of charges, refunds and changing grants equals a unit-by-unit ledger', async () => {
  const anyGrant = fc.record({ id: fc.nat(5), days: fc.option(fc.nat(6)) });
  const anyStep = fc.record({
    grants: fc.uniqueArray(anyGrant, { selector: ({ id }) => id }),
    cost: fc.nat(25),
    settled: fc.nat(25),
    hours: fc.nat(12),
  });
  const check = async (steps) => {
    const { gate, clock } = gateInMemory({ key, limits: { packs } });
    const startMs = clock.ms;
    const spent = {};
    for (const { grants, cost, settled, hours } of steps) {
      clock.advance(hours * 3_600_000);
      const given = grants.map(({ id, days }) => ({
        id,
        amount: 10 + id,
        expires: days === null ? null : startMs + days * 86_400_000,
      }));
      const live = given
        .filter(({ expires }) => (expires ?? 9e15) > clock.ms)
        .sort((a, b) => (a.expires ?? 9e15) - (b.expires ?? 9e15));
      const room = live.reduce((sum, { id, amount }) => sum + amount - (spent[id] ?? 0), 0);
      const charge = await gate.charge({ packs: given }, { cost });
      expect(charge.ok).toBe(cost <= room);
      const trueCost = charge.ok ? Math.min(cost, settled) : 0;
      await charge.settle({ packs: trueCost });
      for (let unit = 0; unit < trueCost; unit++) {
        const { id } = live.find((grant) => (spent[grant.id] ?? 0) < grant.amount);
        spent[id] = (spent[id] ?? 0) + 1;
      }
      const { grants: shown } = (await gate.usage({ packs: given })).packs;
      expect(shown.map(({ id, used }) => [+id, used])).toEqual(
        live.map(({ id }) => [id, spent[id] ?? 0]),
      );
    }
  };
  await fc.assert(fc.asyncProperty(fc.array(anyStep, { minLength: 15, maxLength: 25 }), check), {
    seed: 27,
    numRuns: 60,
  });
});

test.each([
  [undefined, /gave undefined, not a list/],
  [[{ amount: 5 }], /without an id/],
  [[null], /without an id/],
  [[{ id: 'x'.repeat(101), amount: 5 }], /without an id of 1 to 100/],
  [[1, '1'].map((id) => ({ id, amount: 5 })), /two grants with the id '1'/],
  [[{ id: 'a', amount: 1.5 }], /'a' an amount of 1.5/],
  [[{ id: 'a', amount: '5' }], /'a' an amount of '5'/],
  [[{ id: 'a', amount: 5, expires: 1_800_000_000 }], /expires of 1800000000, not a Date/],
  [[{ id: 'a', amount: 1, expires_at: new Date(0) }], /'expires_at'; name it 'expires'/],
  [Array.from({ length: 51 }, (_, id) => ({ id, amount: 1 })), /51 live grants; the most is 50/],
])('bad grants are an error that names the cause, and charge nothing: %#', async (bad, message) => {
  const { gate } = gateInMemory({ key, limits: { rate: { limit: 5, per: 'minute' }, packs } });
  await expect(gate.charge({ packs: bad })).rejects.toMatchObject({
    code: 'QUOTAGATE_BAD_GRANT',
    message: expect.stringMatching(message),
  });
  expect(await figures(gate, { packs: [] })).toEqual({ rate: 0, packs: 0 });
});

test('grants that have expired do not count towards the 50', async () => {
  const { gate } = gateInMemory({ key, limits: { packs } });
  const grants = Array.from({ length: 80 }, (_, id) => ({
    id,
    amount: 1,
    expires: id < 30 ? '2026-01-01T00:00:00Z' : undefined,
  }));
  expect((await gate.charge({ packs: grants }, { cost: 50 })).ok).toBe(true);
});

test('headers, thresholds and events give the sum of the grants', async () => {
  const { gate } = gateInMemory({
    key,
    limits: { packs: { grants: () => [march, june], unit: 'tokens' } },
    cost: 170,
  });
  const events = [];
  gate.on('threshold', ({ percent }) => events.push(percent));
  gate.on('decided', ({ limit, cost }) => events.push([limit, cost]));
  const api = await serve(express, gate);
  const { headers } = await api.get('/');
  expect(headers).toMatchObject({ 'x-quota-limit-tokens': '200', 'x-quota-used-tokens': '170' });
  expect(events).toEqual([80, ['packs', 170]]);
  expect((await api.get('/')).body).toMatchObject({ limit: 200, used: 170, remaining: 30 });
  expect(limitsPage(gate)).toContain('until each grant expires');
});

test.each([
  [{ ...packs, per: 'month' }, memoryStore(), /per cannot stand beside grants/],
  [{ ...packs, overage: 5 }, memoryStore(), /overage cannot stand beside grants/],
  [{ grants: [june] }, memoryStore(), /grants must be a function/],
  [packs, undefined, /is billed/],
  [packs, mapStore(), /grants needs a store that has every feature/],
])('a wrong set-up throws: %#', (limit: any, store, message) => {
  expect(() => quotagate({ name: 'api', store, limits: { limit } })).toThrow(message);
});
