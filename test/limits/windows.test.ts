import express from 'express';
import { quotagate } from 'quotagate';
import { clockAt, serve } from '../support/http';

test.each([
  ['second', '2027-01-01T12:00:00.250Z', '2027-01-01T12:00:01Z', 'rate_limited'],
  ['10s', '2027-01-01T12:00:13Z', '2027-01-01T12:00:20Z', 'rate_limited'],
  ['minute', '2027-01-01T12:00:23Z', '2027-01-01T12:01:00Z', 'rate_limited'],
  ['15m', '2027-01-01T12:20:00Z', '2027-01-01T12:30:00Z', 'rate_limited'],
  ['hour', '2027-01-01T12:20:00Z', '2027-01-01T13:00:00Z', 'rate_limited'],
  ['day', '2027-01-01T12:00:00Z', '2027-01-02T00:00:00Z', 'daily_quota_exceeded'],
  ['24h', '2027-01-01T12:00:00Z', '2027-01-02T00:00:00Z', 'daily_quota_exceeded'],
  ['7d', '2027-01-01T12:00:00Z', '2027-01-07T00:00:00Z', 'quota_exceeded'],
  ['month', '2027-01-01T00:00:00Z', '2027-02-01T00:00:00Z', 'monthly_quota_exceeded'],
  ['month', '2028-02-10T00:00:00Z', '2028-03-01T00:00:00Z', 'monthly_quota_exceeded'],
  ['month', '2027-12-31T00:00:00Z', '2028-01-01T00:00:00Z', 'monthly_quota_exceeded'],
])('1 per %s, used at %s, is back at %s', async (per, used, reset, error) => {
  const clock = clockAt(used);
  const api = await serve(express, quotagate({ limit: 1, per, now: clock.now }));
  expect((await api.get('/')).body.usage.default.reset).toBe(reset);
  clock.ms = Date.parse(reset) - 1;
  expect((await api.get('/').expect(429)).body.error).toBe(error);
  clock.advance(1);
  await api.get('/').expect(200);
});

test('Retry-After is whole seconds, rounded up', async () => {
  const clock = clockAt('12:00:23');
  const api = await serve(express, quotagate({ limit: 1, per: 'minute', now: clock.now }));
  await api.get('/');
  await api.get('/').expect('Retry-After', '37');
  clock.set('12:00:59.900');
  await api.get('/').expect('Retry-After', '1');
});

test('a clock that steps back reopens nothing', async () => {
  const clock = clockAt('12:00:59');
  const api = await serve(express, quotagate({ limit: 1, per: 'minute', now: clock.now }));
  await api.get('/').expect(200);
  clock.set('12:01:30');
  await api.get('/').expect(200);
  clock.set('12:00:58');
  await api.get('/').expect(429);
});

test.each([[['rate', 'daily']], [['daily', 'rate']]])(
  'the longest wait is reported, of %p',
  async (order) => {
    const limits = { rate: { limit: 1, per: 'minute' }, daily: { limit: 1, per: 'day' } };
    const api = await serve(
      express,
      quotagate({ limits, buckets: { all: order }, now: clockAt().now }),
    );
    await api.get('/');
    expect((await api.get('/').expect('Retry-After', '43200')).body.error).toBe(
      'daily_quota_exceeded',
    );
  },
);
