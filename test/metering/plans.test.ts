import express from 'express';
import { memoryStore, quotagate } from 'quotagate';
import { gateInMemory } from '../support/full-stores';
import { clockAt, serve } from '../support/http';

const key = (req) => req.account.id;
const account = { id: 'acme' };
const tokens = { limit: 1000, per: 'month', keep: '400d', key };

test('a copy of a request with another account has the plan of that account', async () => {
  const gate = quotagate({
    store: memoryStore(),
    plans: ['free', 'pro'],
    plan: (req) => req.account.plan,
    limits: { tokens: { ...tokens, limit: { free: 10, pro: 1000 } } },
    now: clockAt().now,
  });
  const asPro = (req, _res, next) => ((req.account = { id: 'admin', plan: 'pro' }), next());
  const api = await serve(express, asPro, gate, async (req, res) => {
    const other = { ...req, account: { ...account, plan: 'free' } };
    const { ok } = await gate.charge(other, { cost: 500 });
    res.json({ ok, limit: (await gate.usage(other)).tokens.limit });
  });
  await api.get('/').expect({ ok: false, limit: 10 });
});

test('a spend cap is named in the refusal and the usage, with no hint to upgrade', async () => {
  const plans = { plans: ['free', 'pro'], plan: () => 'free' };
  const limit = { limit: 10_000, overage: 2000, per: 'month', unit: 'tokens', key: () => 'acme' };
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
    key: () => 'acme',
  });
  expect((await gate.charge({ name: 'Acme' })).refusal.upgrade_hint).toBe('free for Acme');
});
